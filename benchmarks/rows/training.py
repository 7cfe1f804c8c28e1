"""Training through the real job: against the peers' bare loops, against its own, and in memory."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from multiprocessing import get_context
from typing import Any
from unittest import mock

import torch

from rows import job
from rows.batches import loader_of, padded_step
from rows.environments import KEEP_MEMORY, serving
from rows.race import US, Result, Setting, result, seconds
from tolmach.config import Config, Precision
from tolmach.core.cpu import environment
from tolmach.core.loop import Learner
from tolmach.core.model import Model
from tolmach.loader import Loader
from tolmach.presets import PRESETS

PEERS = {"fairseq": "fairseq_model", "Transformers": "transformers_model"}
_STEP_FRAMES = 10_000  # the paper's 320,000 would take a peer minutes
_STEPS = {"tiny": range(100, 400), "s": range(8, 16), "m": range(4, 8)}  # those timed, between two of a job's reports
_PEER_PASS_FRAMES = 6000  # as fast as 12,000, and faster than 3,000


class _Task:
    """One preset on the real clips, as flags for the job and as the same batches for a bare loop."""

    def __init__(self, setting: Setting, preset: str, precision: Precision, frames: int = _STEP_FRAMES) -> None:
        own: dict[str, Any] = {"batch_frames": frames, "steps": 30_000, "checkpoint_every": 1000, "ctc_weight": 0.0}
        self.config = replace(PRESETS[preset], precision=precision, st=replace(PRESETS[preset].st, **own))
        self.work, self.loader = setting.work, loader_of(setting.covost, setting.work / "bare", self.config)
        self._flags = ["--corpus", setting.covost, "--preset", preset, "--precision", precision]
        self._flags += [f"--st.{name.replace('_', '-')}={value}" for name, value in own.items()]

    def until(self, step: int) -> job.Run:
        return job.until(step, self.work, self._flags)

    def frames(self, steps: range) -> int:
        return sum(int(batch.frames.sum()) for step in steps for batch in self.loader.batches(step))

    def rate(self, run: job.Run, steps: range) -> float:
        return 1000 * self.frames(steps) / (run.at(steps.stop).time - run.at(steps.start).time)

    @contextlib.contextmanager
    def peer(self, name: str, steps: int, most: int, variables: Mapping[str, str]) -> Iterator[Callable[..., Any]]:
        torch.save([padded_step(self.loader.batches(n), most) for n in range(steps)], path := self.work / "steps.pt")
        with serving(PEERS[name], variables) as call:
            call("build", self.config.preset, len(self.loader.vocabulary), self.config.st.dropout)
            call("read", path)
            yield call


def training(setting: Setting, preset: str, precision: Precision) -> Iterator[Result]:
    task, steps, bf16 = _Task(setting, preset, precision), _STEPS[preset], precision == "bf16"

    def rate(call: Callable[..., Any]) -> float:
        return task.frames(steps) / call("train", list(steps), bf16)["seconds"]

    runners = {US: lambda: task.rate(task.until(steps.stop), steps)}
    with contextlib.ExitStack() as stack:
        for name in PEERS:
            call = stack.enter_context(task.peer(name, steps.stop, _PEER_PASS_FRAMES, KEEP_MEMORY))
            call("train", [0], bf16)
            runners[name] = functools.partial(rate, call)
        yield result(f"Training, preset {preset}, {precision}", "frames/s", setting.race(runners), 2)


def memory(setting: Setting) -> Iterator[Result]:
    """One of the recipe's batches in a step. fairseq keeps glibc's defaults, with which it needs least."""
    task = _Task(setting, "s", "auto", PRESETS["s"].st.bucket_frames)
    bf16 = Learner(Model(task.config.model, 8), task.config.st, "auto", 1).bf16

    def theirs() -> float:
        with task.peer("fairseq", 2, 2 * task.config.st.batch_frames, {}) as call:
            return call("train", [0, 1], bf16)["megabytes"]

    samples = setting.race({US: lambda: task.until(2).megabytes, "fairseq": theirs})
    yield result("Peak memory in training, preset s", "MB", samples, 1)


def _bare_seconds(config: Config, loader: Loader, steps: range) -> float:
    model, ready = Model(config.model, len(loader.vocabulary)), list(map(loader.batches, steps))
    learner = Learner(model, replace(config.st, freeze_encoder=0), "auto", 1)
    for step in range(steps.start):
        learner.learn(loader.batches(step))
    return seconds(lambda: list(map(learner.learn, ready)))


def cost_of_ray(setting: Setting, preset: str) -> Iterator[Result]:
    task = _Task(setting, preset, "auto", min(_STEP_FRAMES, PRESETS[preset].st.batch_frames))
    steps, starts = _STEPS[preset], []
    task.until(1)  # fills the cache

    def ours() -> float:
        run = task.until(steps.stop)
        starts.append(run.at(1).time / 1000 - run.began)
        return task.rate(run, steps)

    def bare() -> float:
        with mock.patch.dict(os.environ, environment(task.config.model.width)), get_context("spawn").Pool(1) as pool:
            return task.frames(steps) / pool.apply(_bare_seconds, (task.config, task.loader, steps))

    yield result(f"The job on Ray, preset {preset}", "frames/s", setting.race({US: ours, "bare loop": bare}), 0.95)
    yield result(f"First step on a warm cache, preset {preset}", "s", {US: starts, "the limit": [15]}, 1)
