"""Check all that can be checked in a moment; only then load torch, Ray and MLflow, and run the recipe."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from tolmach.config import Config, Run, check_ranges, resolve
from tolmach.corpus.covost import read_covost
from tolmach.corpus.demo.compose import demo_corpus
from tolmach.errors import InputError
from tolmach.manifest import Manifest
from tolmach.modelcard import ModelCard
from tolmach.places import local_path, places
from tolmach.recipes.systems import System
from tolmach.tasks import Task
from tolmach.terminal import duration, quiet_console

if TYPE_CHECKING:
    from tolmach.stages.job import Job, Settings


def launch(system: System, config: Config) -> None:
    config = resolve(config)
    manifest = _read(system.name, config)
    trained, scored = (_directions(system, manifest, split) for split in ("train", config.scored_split))
    plan = f"preset {config.preset}, {system.summary}: {_names(manifest.tasks('asr'))}, then {_names(trained)}"
    with _running(system.name, config, manifest, plan) as job:
        from tolmach.recipes.multilingual import multilingual

        multilingual(job, manifest, trained, scored)


def launch_evaluation(models: Sequence[Path], wanted: Sequence[Task], config: Run) -> None:
    """Score on the `wanted` tasks; by default, on those of the corpus that the models were trained for."""
    check_ranges(config)
    card, manifest = ModelCard.of_ensemble(models), _read("evaluate", config)
    present = [task for kind in ("st", "asr") for task in manifest.tasks(kind, config.scored_split)]
    possible = [task for task in present if task.target in card.languages]
    usual = [task for task in possible if (str(task) in card.tasks if card.tasks else task.kind == "st")]
    tasks = list(dict.fromkeys(wanted)) or usual
    impossible = [task for task in tasks if task not in possible]
    if impossible or not tasks:
        fault = (
            f"cannot score {_names(impossible)}" if tasks else "the corpus has no task that the model was trained on"
        )
        choices = f"--tasks can name {_names(possible)}" if possible else f"it writes {', '.join(card.languages)} only"
        raise InputError(f"{fault} in the {config.split} split; {choices}")
    with _running("evaluate", config, manifest, f"{' + '.join(map(str, models))} on {_names(tasks)}") as job:
        from tolmach.recipes.saved import score_saved

        score_saved(job, manifest, [model.resolve() for model in models], tasks)


def _read(name: str, config: Run) -> Manifest:
    root = demo_corpus(places(name, config).cache) if config.corpus is None else local_path("--corpus", config.corpus)
    return read_covost(root, extended=config.split != config.scored_split)


def _names(tasks: Sequence[Task]) -> str:
    return " ".join(map(str, tasks))


def _directions(system: System, manifest: Manifest, split: str) -> list[Task]:
    present = manifest.tasks("st", split)
    if chosen := [task for task in present if system.covers(task)]:
        return chosen
    others = f"; it has them for {_names(present)}" if present else ""
    raise InputError(f"corpus {manifest.root} has no {split} rows for {system.name} ({system.summary}){others}")


@contextlib.contextmanager
def _running(name: str, config: Settings, manifest: Manifest, plan: str) -> Iterator[Job[Settings]]:
    began, where = time.monotonic(), places(name, config)
    for folder in (where.out, where.cache):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(where.out / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"another job is writing to {where.out}: wait for it, or use another --out") from None
    with lock, quiet_console(where.out / "ray.log") as console:
        corpus = "the built-in SYNTHETIC demo" if manifest.synthetic else manifest.root
        console.print(f"{name:8} {plan}")
        console.print(f"corpus   {corpus}, {len(manifest.utterances):,} clips")
        console.print(f"out      {where.out} (Ray's own messages go to ray.log there)")
        from tolmach.stages.job import start

        with start(name, config, where, manifest, console) as job:
            yield job
        console.print(f"\nDone in {duration(time.monotonic() - began)}. The results are in {where.out}")
