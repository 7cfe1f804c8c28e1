"""Train one stage from its latest checkpoint to its final model."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import torch

from tolmach import copies
from tolmach.config import Precision, Training
from tolmach.core import checkpoint
from tolmach.core.batch import Batch
from tolmach.core.loop import LAVISH, Learner, Thrift, learning_rate
from tolmach.errors import InputError
from tolmach.loader import Loader
from tolmach.modelcard import ModelCard
from tolmach.saved import load_weights, new_model
from tolmach.storage import Location, Place
from tolmach.vocab import Tokens
from tolmach.workers.checkpoints import Checkpoints
from tolmach.workers.decode import Decode
from tolmach.workers.meter import Meter
from tolmach.workers.origin import Origin, save
from tolmach.workers.pulse import Pulse
from tolmach.workers.seat import Seat
from tolmach.workers.translate import Translator

MODEL_FOLDER = "model"
_DEV_STEPS = 4  # unless it chooses the checkpoint, the dev loss is measured on a fixed sample of this many steps' rows
_EARLY_REPORTS = (1, 2, 4, 8, 16, 32, 64)  # so that a slow job soon knows how long it will take
_LONGEST_SKIP = 8  # so many steps in a row without a finite gradient end the job


@dataclass(frozen=True)
class Fit:
    folder: Place
    start: int  # the step to go on from: 0, or that of a checkpoint
    card: ModelCard
    vocabulary: Tokens
    settings: Training
    precision: Precision
    seed: int
    encoder: Place | None = None  # a model whose encoder this one starts from
    takes_ctc: bool = False  # from that model too
    origin: Origin | None = None  # or a model that it starts from as a whole
    dev: Loader | None = None
    sample: Decode | None = None  # dev rows to translate at each checkpoint
    tasks: Sequence[str] = ()  # their names
    merges: bool = False  # a GPU may join a step's batches into larger passes
    thrift: Thrift = LAVISH
    checkpoint_seconds: float = 120

    def __call__(self, seat: Seat, steps: Iterable[Sequence[Batch]]) -> bool:
        """Learn from this worker's batches for each step from `start` on. False if the seat had to stop first.

        The first worker does all the writing, and reports: the steps done, the means since its last report, and any
        hypotheses for the `sample`.
        """
        settings, first = self.settings, seat.rank == 0
        with Checkpoints(self.folder, settings) as saved:
            learner = self.learner(seat)
            if self.start:
                checkpoint.restore(learner, saved.load(self.start))
            most = math.inf if settings.keep == "best" else _DEV_STEPS * settings.batch_frames
            dev = self.dev.sample(seat.rank, seat.workers, most) if self.dev else []
            meter, pulse, most_frames = Meter(self.tasks), Pulse(seat, saved, self.checkpoint_seconds), math.inf
            for batches in steps:
                meter.fetched(batches)
                meter.learnt(learner.learn(batches))
                if learner.most_frames < most_frames:
                    most_frames = learner.most_frames
                    seat.say(f"worker {seat.rank} ran out of memory: passes now hold {most_frames:,.0f} frames")
                step, due, dev_nll = learner.step, checkpoint.is_due(settings, learner.step), None
                if due or step - self.start in _EARLY_REPORTS or step % min(100, settings.steps // 100 + 1) == 0:
                    dev_nll = self._report(learner, seat, meter, dev if due else None)
                saves, stops = pulse.beat()
                if (due or saves) and (state := checkpoint.state_of(learner, dev_nll, wanted=first)):
                    saved.add(state, prune=not learner.skipping)
                if stops and step < settings.steps:
                    return False
        if learner.step != settings.steps:
            raise RuntimeError(f"the batches ended at step {learner.step} of {settings.steps}")
        if first:
            if (kept := saved.kept()) != [learner.step]:
                checkpoint.assign(learner, checkpoint.average(map(saved.load, kept)))
            with copies.writing(Location.of(self.folder) / MODEL_FOLDER) as folder:
                save(folder, self.card, self.vocabulary, learner.model, self.origin)
        return True

    def _report(self, learner: Learner, seat: Seat, meter: Meter, dev: Sequence[Batch] | None) -> float | None:
        """With `dev`, which may be empty, measure all that belongs to a checkpoint. Returns the loss there."""
        measures = meter.read() | {"learning_rate": learning_rate(self.settings, learner.step - 1)}
        measures |= {"skipped_steps": skipped} if (skipped := learner.skipped.item()) else {}
        if dev is not None and self.dev:
            measures["dev_nll"] = learner.measure(dev).item()
        longest = min(_LONGEST_SKIP, math.ceil(self.settings.steps / 2))
        if learner.longest_skip >= longest or not math.isfinite(measures.get("dev_nll", 0)):
            raise InputError(
                f"training diverged by step {learner.step:,}, as the loss or its gradient is no longer finite: lower "
                f"the stage's learning rate. Its earlier checkpoints stay in {self.folder}"
            )
        measures |= {} if dev is None else meter.shares()
        hypotheses = [] if dev is None else self._translate(learner, seat)
        if seat.rank == 0:
            seat.report((learner.step, measures, hypotheses))
        meter.restart()
        return measures.get("dev_nll")

    def learner(self, seat: Seat) -> Learner:
        """Before its first step."""
        torch.manual_seed(self.seed)
        if self.origin:
            model = self.origin.model(self.card, len(self.vocabulary), self.settings.learning_rate)
        else:
            model = new_model(self.card, len(self.vocabulary))
        if self.encoder and not self.start:
            taken = ("encoder.", "ctc.") if self.takes_ctc else "encoder."
            pretrained = {
                name: weights
                for name, weights in load_weights(copies.folder(self.encoder)).items()
                if name.startswith(taken)
            }
            model.load_state_dict({name: pretrained.get(name, own) for name, own in model.state_dict().items()})
        return Learner(
            model.to(seat.device), self.settings, self.precision, self.seed, seat.rank, self.merges, self.thrift
        )

    def _translate(self, learner: Learner, seat: Seat) -> list[str]:
        if not self.sample:
            return []
        with torch.compiler.set_stance("force_eager"):
            mine = self.sample.by(
                Translator.of(self.card, self.vocabulary, [learner.model]), Seat(seat.rank, seat.workers)
            )
        parts: list[Any] = [mine] * seat.workers
        if seat.workers > 1:
            torch.distributed.all_gather_object(parts, mine)
        return pa.concat_tables(parts).sort_by("row")["hypothesis"].to_pylist()
