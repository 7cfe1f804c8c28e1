"""Train the stages that the cache lacks, as many at once as the cluster has room for."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from tolmach import cache, curves
from tolmach.cluster import elastic, run
from tolmach.config import UNCHANGED, Augment, Config, Search
from tolmach.core.loop import Thrift
from tolmach.core.sampler import Plan
from tolmach.corpus.selection import Selection
from tolmach.curves import Point
from tolmach.loader import Loader
from tolmach.locks import Check
from tolmach.stages.describe import Stage, labels
from tolmach.stages.job import Job
from tolmach.stages.outline import outline, takes_ctc
from tolmach.stages.prepare import Corpus
from tolmach.stages.watch import dev_sample, dev_scores
from tolmach.storage import Location
from tolmach.terminal import duration, progress
from tolmach.workers.checkpoints import Checkpoints
from tolmach.workers.decode import Decode
from tolmach.workers.fit import Fit

_SECONDS_BEFORE_ESTIMATE = 5


class _Forecast:
    """Says once how long all the training will take, from the pace of the first stage that shows one."""

    def __init__(self, job: Job[Config], stages: Sequence[Stage]) -> None:
        self._job, self._said = job, False
        self._cost = sum((stage.method.training.steps - stage.steps_done) * stage.step_cost for stage in stages)
        self._first: dict[Stage, tuple[float, int]] = {}

    def note(self, stage: Stage, step: int) -> None:
        since, first = self._first.setdefault(stage, (time.monotonic(), step))
        elapsed, spent = time.monotonic() - since, (step - first) * stage.step_cost
        if not self._said and spent and elapsed >= _SECONDS_BEFORE_ESTIMATE:
            self._said, seconds = True, (self._cost - spent) * elapsed / spent / self._job.cluster.at_once
            self._job.console.print(f"estimate about {duration(seconds)} more for all training")


def train(job: Job[Config], corpus: Corpus, stages: Sequence[Stage]) -> None:
    """`stages` are in order, with every stage that one of them starts from."""
    for stage in stages:
        job.console.print(f"stage    {stage}")
    missing = [stage for stage in stages if not cache.is_complete(stage.folder)]
    chains = {stage.folder for stage in missing} - {stage.encoder.folder for stage in missing if stage.encoder}
    job = replace(job, cluster=job.cluster.shared_among(len(chains)))
    if missing:
        job.console.print(f"training {job.cluster.seating}")
    forecast = _Forecast(job, missing)

    names, claimed = labels(stages), set[Location]()

    def obtain(goal: Stage) -> None:
        for stage in goal.lineage:  # where another thread or job is training one, this waits for it
            cache.fill(stage.folder, stage.inputs, functools.partial(fit, stage), functools.partial(wait, stage))

    def wait(stage: Stage) -> None:
        if stage.folder not in claimed:
            job.console.print(f"waiting  for {stage.name}, which another job or trial is training")

    def fit(stage: Stage, check: Check) -> None:
        claimed.add(stage.folder)
        _fit(job, corpus, stage, forecast, lambda points: job.log(points, f"{names[stage.folder]}/"), check)

    run.side_by_side(job.cluster, obtain, missing)
    for folder in (folder for folder in names if folder not in claimed):
        job.log(curves.read_curve(folder), f"{names[folder]}/")


def work_of(stage: Stage, corpus: Corpus, store: Location, config: Config) -> tuple[Fit, Loader]:
    """What the workers do, and the batches that they do it on."""
    method, data, text, folder = stage.method, stage.data, stage.method.model.reads_text, stage.folder
    settings, sample = method.training, dev_sample(stage)
    card, vocabulary, ctc = outline(store, stage, corpus.manifest)
    clips = None if text else corpus.clips.heard_by(card)

    def loader(selection: Selection, policy: Augment) -> Loader:
        plan = Plan(
            selection.rows["task"].to_numpy(),
            selection.rows["length"].to_numpy(),
            selection.rows["utterance"].to_numpy(),
            temperature=method.temperature,
            batch_frames=settings.batch_frames,
            bucket_frames=settings.bucket_frames,
            seed=method.seed,
            targets=1 if text or selection is stage.dev else settings.targets,
        )
        prompts = [vocabulary.prompt(task.target, task.source) for task in selection.tasks]
        return Loader(selection.rows, clips, plan, prompts, vocabulary, ctc, policy, method.seed, config.pass_frames)

    fit = Fit(
        *(folder, stage.steps_done, card, vocabulary, settings, config.precision, method.seed),
        encoder=stage.encoder.model if stage.encoder else None,
        takes_ctc=takes_ctc(stage),
        origin=stage.origin,
        dev=loader(stage.dev, UNCHANGED) if stage.dev.tasks else None,
        sample=Decode([], clips, sample, Search(beam=1)) if len(sample) else None,
        tasks=[task.languages for task in data.tasks],
        merges=config.pass_frames is None,
        thrift=Thrift(config.shard_optimiser, config.recompute),
        checkpoint_seconds=config.checkpoint_minutes * 60,
    )
    return fit, loader(data, method.augment)


def _fit(
    job: Job[Config],
    corpus: Corpus,
    stage: Stage,
    forecast: _Forecast,
    log: Callable[[list[Point]], None],
    check: Check,
) -> None:
    fit, loader = work_of(stage, corpus, job.places.cache, job.config)
    folder, settings, text = stage.folder, fit.settings, stage.method.model.reads_text
    dev_loss, logged = "", False

    def resume() -> Fit:
        nonlocal logged
        start = Checkpoints(folder, settings).resume(job.console.print)
        earlier = curves.rewind(folder, start)
        log([] if logged else earlier)
        logged = True
        return replace(fit, start=start)

    def listen(report: tuple[int, dict[str, float], list[str]]) -> None:
        nonlocal dev_loss
        step, measures, hypotheses = report
        scores = dev_scores(stage, fit.sample.rows, hypotheses) if fit.sample and hypotheses else {}
        curves.extend(folder, point := Point(measures | scores, step))
        log([point])
        dev_loss = f", on dev {measures['dev_nll']:.2f}" if "dev_nll" in measures else dev_loss
        pace = f"{measures['frames_per_second']:,.0f} {'tokens' if text else 'frames'}/s"
        skipped = f", {measures['skipped_steps']:.0f} skipped as not finite" if "skipped_steps" in measures else ""
        advance(step, f"loss {measures.get('nll', math.nan):.2f}{dev_loss}, {pace}{skipped}")
        forecast.note(stage, step)

    with progress(job.console, f"{stage.name:8}", settings.steps, fit.start, job.cluster.at_once == 1) as advance:
        elastic.train(job.cluster, resume, loader, listen, job.console.print, check)
