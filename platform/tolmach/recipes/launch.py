"""Check all that can be checked in a moment; only then load torch, Ray and MLflow, and run the recipe."""

from __future__ import annotations

import contextlib
import sys
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import tolmach
from tolmach import hub
from tolmach.checks import check_ranges, resolve
from tolmach.config import Config, PaperConfig, Run, flatten
from tolmach.corpus.demo.compose import demo_corpus
from tolmach.corpus.exclusion import exclude
from tolmach.corpus.layouts import read_corpus
from tolmach.corpus.losses import check_some_audio
from tolmach.errors import InputError
from tolmach.locks import locked
from tolmach.manifest import Manifest
from tolmach.mirror import mirrored
from tolmach.modelcard import ModelCard
from tolmach.places import places
from tolmach.recipes import finetuning
from tolmach.recipes.choice import scorable
from tolmach.recipes.entries import Entry, entry, languages_heard, paper_entries
from tolmach.storage import Location
from tolmach.tasks import Task, names
from tolmach.terminal import console_on, duration, quiet_console

if TYPE_CHECKING:
    from tolmach.stages.job import Job, Settings
    from tolmach.tracking.runs import Tracker


def launch(system: str, config: Config) -> None:
    config = resolve(config)
    manifest = read_for_training(system, config)
    chosen = entry(system, manifest, config)
    summary = chosen.system.summary
    summary = f"{summary.partition(', from ')[0]}, from {config.pretrained}" if config.pretrained else summary
    _launch(system, config, manifest, [chosen], f"{summary}: {names(chosen.trained)}")


def launch_paper(config: PaperConfig) -> None:
    config = resolve(config)
    manifest = read_for_training("paper", config)
    entries, skipped = paper_entries(manifest, config)
    plan = " ".join(each.name for each in entries) + "".join(f"\nskipped  {reason}" for reason in skipped)
    _launch("paper", config, manifest, entries, plan)


def _launch(name: str, config: Config, manifest: Manifest, entries: Sequence[Entry], plan: str) -> None:
    plan = f"preset {config.preset}{f', recipe {config.recipe}' * bool(config.recipe)}, {plan}"
    if languages_heard(entries, manifest):
        check_some_audio(manifest)
    if config.dry_run:
        from tolmach.recipes.build import rehearse

        (console := console_on(sys.stdout)).print(f"{name:8} {plan}")
        return rehearse(console, places(name, config).cache, manifest, entries)
    with running(name, config, manifest, plan) as (job, tracker):
        from tolmach.recipes.build import build, prepared
        from tolmach.stages.publish import publish, publish_tables, withdraw
        from tolmach.stages.record import corpus_tags

        tracker.tag(corpus_tags(corpus := prepared(job, manifest, entries)))
        evaluations = build(job, corpus, entries)
        withdraw(job.places.out)
        if isinstance(config, PaperConfig):
            publish_tables(job, tracker, evaluations)
        else:
            publish(job, tracker, evaluations[0], with_models=True)


def launch_evaluation(models: Sequence[str], recognisers: Sequence[str], wanted: Sequence[Task], config: Run) -> None:
    check_ranges(config)
    card = ModelCard.of_ensemble([*map(tolmach.local_model, models)])
    heard = ModelCard.of_ensemble([*map(tolmach.local_model, recognisers)]) if recognisers else None
    if heard and (heard.architecture.reads_text or not card.architecture.reads_text):
        raise InputError("a cascade is a text model, with a speech model as --asr")
    out = places("evaluate", config).results
    if (out / "run.json").exists() and any((out / name).is_dir() for name in ("model", "models")):
        raise InputError(f"{out} holds a training run, whose record this would replace: use another --out")
    manifest = read("evaluate", config)
    tasks = scorable(manifest, config, card, heard, wanted)
    if tasks[0].kind != "mt":
        check_some_audio(manifest)
    plan = " into ".join(" + ".join(some) for some in (recognisers, models) if some)
    config, given = heard_by(heard or card, manifest, config), (models, recognisers)
    with running("evaluate", config, manifest, f"{plan} on {names(tasks)}", models=[*models, *recognisers]) as (
        job,
        tracker,
    ):
        from tolmach.recipes.saved import prepared_for, within_reach
        from tolmach.stages.decode import Decoding
        from tolmach.stages.evaluate import evaluate
        from tolmach.stages.publish import publish, withdraw
        from tolmach.stages.record import corpus_tags

        what = Decoding(tasks, *([within_reach(job.places.cache, model) for model in some] for some in given))
        tracker.tag(corpus_tags(corpus := prepared_for(job, manifest, what)))
        (evaluation,) = evaluate(job, corpus, {plan: [what]})
        withdraw(job.places.out)
        publish(job, tracker, evaluation, with_models=False)


def read(name: str, config: Run) -> Manifest:
    paths = config.corpus or [demo_corpus(places(name, config).cache).text]
    manifest = read_corpus(paths, config.split != config.scored_split, config.max_loss)
    return exclude(manifest, config.exclude)


def read_for_training(name: str, config: Config) -> Manifest:
    """A model that is fine-tuned goes on hearing at its own sample rate."""
    if config.pretrained and not hub.is_named(config.pretrained):
        out = places(name, config).results
        origin = Location.of(
            config.pretrained if "://" in config.pretrained else Path(config.pretrained).expanduser().resolve()
        )
        if f"{origin}/".startswith(f"{out}/"):
            raise InputError(f"{config.pretrained} lies in {out}, whose results this would replace: use another --out")
    manifest = read(name, config)
    if not config.pretrained or finetuning.reads_text(config):
        return manifest
    if finetuning.reads_samples(config):
        _check_has_samples(manifest)
    elif (card := finetuning.card_of(config.pretrained)) and manifest.sample_rate:
        return replace(manifest, sample_rate=card.sample_rate)
    return manifest


def heard_by(card: ModelCard, manifest: Manifest, config: Settings) -> Settings:
    """A model that hears samples has no use for stored filter banks."""
    if not card.reads_samples:
        return config
    hub.check_installed("this model")
    _check_has_samples(manifest)
    return replace(config, features="audio")


def _check_has_samples(manifest: Manifest) -> None:
    if not manifest.sample_rate:
        raise InputError(f"corpus {manifest.name} has ready-made filter banks, and this model needs the audio")


@contextlib.contextmanager
def running(
    name: str,
    config: Settings,
    manifest: Manifest,
    plan: str,
    sweep: Mapping[str, object] | None = None,
    models: Sequence[str] = (),
) -> Iterator[tuple[Job[Settings], Tracker]]:
    """Open the MLflow run and the cluster. A `sweep` gives the settings that all its trials share."""
    began, where = time.monotonic(), places(name, config)

    def refuse() -> None:
        raise InputError(f"another job is writing to {where.results}: wait for it, or use another --out")

    with (
        locked(where.results / ".lock", refuse) as check,
        mirrored(where.out, where.results, check) as push,
        quiet_console(where.out / "ray.log") as console,
    ):
        corpus = "the built-in SYNTHETIC demo" if manifest.synthetic else manifest.name
        console.print(f"{name:8} {plan}")
        console.print(f"corpus   {corpus}, {len(manifest.utterances):,} {'clips' if manifest.speech else 'sentences'}")
        for line in manifest.model_labels():
            console.print(line)
        console.print(f"out      {where.results} (Ray's own messages go to ray.log there)")
        from tolmach.cluster.connect import connect
        from tolmach.stages.job import Job
        from tolmach.stages.record import job_tags
        from tolmach.tracking.runs import track

        title, tags = name + " (synthetic demo)" * manifest.synthetic, job_tags(name, manifest)
        shared = [root.path for root in manifest.roots if root.is_local]
        if where.cache.is_local:
            named = [*models, *filter(None, [getattr(config, "pretrained", None)])]
            shared += [Location.of(model).path for model in named if "://" not in model and not hub.is_named(model)]
            shared.append(_marked(where.cache.path))
        with (
            track(where.tracking, where.out, title, sweep or flatten(config), tags, lasting=bool(sweep)) as tracker,
            connect(config.workers, shared, config.min_workers, config.wait_minutes) as cluster,
        ):
            push()  # the name of the MLflow run, for a job that goes on from here
            console.print(f"cluster  {cluster}")
            yield Job(name, config, where, cluster, tracker.log, console), tracker
            push()  # before MLflow, which may be away
        console.print(f"\nDone in {duration(time.monotonic() - began)}. The results are in {where.results}")


def _marked(cache: Path) -> Path:
    """A file whose name tells this cache from a folder of the same name on another node's own disk."""
    cache.mkdir(parents=True, exist_ok=True)
    if not (marks := sorted(cache.glob(".cache-*"))):
        (mark := cache / f".cache-{uuid.uuid4().hex}").touch()
        return mark
    return marks[0]
