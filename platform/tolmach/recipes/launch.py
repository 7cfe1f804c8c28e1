"""Check all that can be checked in a moment; only then load torch, Ray and MLflow, and run the recipe."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from tolmach.checks import check_ranges, resolve
from tolmach.config import Config, PaperConfig, Run
from tolmach.corpus.demo.compose import demo_corpus
from tolmach.corpus.exclusion import exclude
from tolmach.corpus.layouts import find, read_found
from tolmach.corpus.losses import check_some_audio
from tolmach.errors import InputError
from tolmach.manifest import Manifest
from tolmach.modelcard import ModelCard
from tolmach.places import places
from tolmach.recipes.choice import scorable
from tolmach.recipes.entries import Entry, entry, paper_entries
from tolmach.tasks import Task, names
from tolmach.terminal import console_on, duration, quiet_console

if TYPE_CHECKING:
    from tolmach.stages.job import Job, Settings


def launch(system: str, config: Config) -> None:
    config = resolve(config)
    manifest = _read(system, config)
    chosen = entry(system, manifest, config)
    _launch(system, config, manifest, [chosen], f"{chosen.system.summary}: {names(chosen.trained)}")


def launch_paper(config: PaperConfig) -> None:
    config = resolve(config)
    manifest = _read("paper", config)
    entries, skipped = paper_entries(manifest, config)
    plan = " ".join(each.name for each in entries) + "".join(f"\nskipped  {reason}" for reason in skipped)
    _launch("paper", config, manifest, entries, plan)


def _launch(name: str, config: Config, manifest: Manifest, entries: Sequence[Entry], plan: str) -> None:
    plan = f"preset {config.preset}, {plan}"
    if config.dry_run:
        from tolmach.recipes.build import rehearse

        (console := console_on(sys.stdout)).print(f"{name:8} {plan}")
        return rehearse(console, places(name, config).cache, manifest, entries)
    with _running(name, config, manifest, plan) as job:
        from tolmach.recipes.build import build
        from tolmach.stages.publish import publish, publish_tables

        evaluations = build(job, manifest, entries)
        if isinstance(config, PaperConfig):
            publish_tables(job, evaluations)
        else:
            publish(job, evaluations[0], with_models=True)


def launch_evaluation(models: list[Path], recognisers: list[Path], wanted: Sequence[Task], config: Run) -> None:
    check_ranges(config)
    card, heard = ModelCard.of_ensemble(models), ModelCard.of_ensemble(recognisers) if recognisers else None
    if heard and (heard.architecture.reads_text or not card.architecture.reads_text):
        raise InputError("a cascade is a text model, with a speech model as --asr")
    if ((out := places("evaluate", config).out) / "run.json").exists() and any(out.glob("model*/")):
        raise InputError(f"{out} holds a training run, whose record this would replace: use another --out")
    manifest = _read("evaluate", config)
    tasks = scorable(manifest, config, card, heard, wanted)
    plan = " into ".join(" + ".join(map(str, some)) for some in (recognisers, models) if some)
    with _running("evaluate", config, manifest, f"{plan} on {names(tasks)}") as job:
        from tolmach.recipes.saved import score_saved
        from tolmach.stages.decode import Decoding
        from tolmach.stages.publish import publish

        what = Decoding(tasks, [model.resolve() for model in models], [model.resolve() for model in recognisers])
        publish(job, score_saved(job, manifest, plan, what), with_models=False)


def _read(name: str, config: Run) -> Manifest:
    where = places(name, config)
    corpora = find(config.corpus or [demo_corpus(where.cache)])
    manifest = read_found(corpora, config.split != config.scored_split, config.max_loss)
    if manifest.speech:
        check_some_audio(manifest)
    return exclude(manifest, config.exclude)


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
        corpus = "the built-in SYNTHETIC demo" if manifest.synthetic else manifest.name
        console.print(f"{name:8} {plan}")
        console.print(f"corpus   {corpus}, {len(manifest.utterances):,} {'clips' if manifest.speech else 'sentences'}")
        console.print(f"out      {where.out} (Ray's own messages go to ray.log there)")
        from tolmach.stages.job import start

        with start(name, config, where, manifest, console) as job:
            yield job
        console.print(f"\nDone in {duration(time.monotonic() - began)}. The results are in {where.out}")
