"""Describe a model to be trained, and train it after the models that it starts from."""

import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tolmach import artifacts, audio, features, vocab
from tolmach.cluster import run
from tolmach.config import Augment, Config, Training
from tolmach.core import checkpoint
from tolmach.core.fbank import FRAMES_PER_SECOND
from tolmach.core.sampler import Plan
from tolmach.corpus.selection import Selection, select
from tolmach.errors import InputError
from tolmach.loader import Loader
from tolmach.manifest import digest
from tolmach.modelcard import ModelCard
from tolmach.stages.job import Job
from tolmach.stages.prepare import Corpus
from tolmach.tasks import Task
from tolmach.terminal import duration, progress
from tolmach.vocab import Vocabulary
from tolmach.workers.fit import MODEL_FOLDER, Fit

_ARITHMETIC = 1  # raise it with any change that makes the same settings give other weights
_SECONDS_BEFORE_ESTIMATE = 5
_UNCHANGED = Augment(frequency_masks=0, time_masks=0)


@dataclass(frozen=True)
class Stage:
    """A model that may not exist yet."""

    name: str
    corpus: Corpus
    data: Selection
    settings: Training
    encoder: "Stage | None"
    inputs: dict[str, object]  # all that decides the weights, and nothing else
    folder: Path

    @property
    def lineage(self) -> "list[Stage]":
        """The stages that this one starts from, and then itself."""
        return [*(self.encoder.lineage if self.encoder else []), self]

    @property
    def steps_done(self) -> int:
        if artifacts.is_complete(self.folder):
            return self.settings.steps
        return max(checkpoint.saved_steps(self.folder), default=0)

    @property
    def frames(self) -> int:
        return pc.sum(self.data.rows["frames"]).as_py()

    @property
    def frames_in_step(self) -> int:
        return min(self.settings.batch_frames, self.frames)


def stage(
    job: Job[Config], corpus: Corpus, name: str, tasks: Sequence[Task], settings: Training, encoder: Stage | None = None
) -> Stage:
    config, data = job.config, select(corpus.manifest, corpus.clips, tasks, "train", bool(settings.ctc_weight))
    if not data.tasks:
        first = data.left_out.slice(0, 1).to_pylist()[0]
        raise InputError("no row can be trained on; in {table}, line {line}: {reason}".format(**first))
    for task in sorted(set(tasks) - set(data.tasks)):
        job.console.print(f"warning  {task} has no usable training row, and is not learnt")
    settings = settings if encoder else replace(settings, freeze_encoder=0)
    inputs = {
        "formats": [_ARITHMETIC, features.FORMAT, vocab.FORMAT, checkpoint.FORMAT],
        "data": data.fingerprint(corpus.clips),
        "synthetic": corpus.manifest.synthetic,
        "encoder": encoder.folder.name if encoder else None,
        "training": settings,
        **{key: getattr(config, key) for key in ("model", "vocab", "augment", "temperature", "precision", "seed")},
    }
    return Stage(name, corpus, data, settings, encoder, inputs, artifacts.locate(job.places.cache, name, inputs))


def train(job: Job[Config], goal: Stage) -> Path:
    """The folder of the trained model."""
    for each in goal.lineage:
        hours = each.frames / FRAMES_PER_SECOND / 3600
        state = {0: "", each.settings.steps: " (cached)"}.get(each.steps_done, f" (resuming at {each.steps_done:,})")
        job.console.print(
            f"{each.name:8} {len(each.data.rows):,} rows, {hours:,.1f} h; "
            f"{each.settings.steps:,} steps of {each.frames_in_step:,} frames{state}"
        )
    for number, each in enumerate(goal.lineage):
        later = sum((s.settings.steps - s.steps_done) * s.frames_in_step for s in goal.lineage[number + 1 :])
        artifacts.obtain(job.places.cache, each.name, each.inputs, functools.partial(_fit, job, each, later))
    return goal.folder / MODEL_FOLDER


def _fit(job: Job[Config], stage: Stage, later_frames: int, folder: Path) -> None:
    config, settings, corpus, data = job.config, stage.settings, stage.corpus, stage.data
    languages = sorted({task.target for task in data.tasks})
    vocabulary = _vocabulary(job, data.rows["text"], languages)
    ctc = _ctc_vocabulary(job, stage) if settings.ctc_weight else None

    def loader(selection: Selection, policy: Augment) -> Loader:
        plan = Plan(
            selection.rows["task"].to_numpy(),
            selection.rows["frames"].to_numpy(),
            temperature=config.temperature,
            batch_frames=settings.batch_frames,
            bucket_frames=settings.bucket_frames,
            seed=config.seed,
        )
        tags = [vocabulary.tags[task.target] for task in selection.tasks]
        return Loader(
            selection.rows, corpus.clips, plan, tags, vocabulary, ctc, policy, config.seed, config.pass_frames
        )

    dev = select(corpus.manifest, corpus.clips, data.tasks, "dev", transcripts=False)
    card = ModelCard(
        config.model,
        languages,
        audio.RATE,
        len(ctc or ()),
        synthetic=corpus.manifest.synthetic,
        tasks=list(map(str, data.tasks)),
    )
    encoder = stage.encoder.folder / MODEL_FOLDER if stage.encoder else None
    fit = Fit(
        *(folder, stage.steps_done, card, vocabulary, settings, config.precision, config.seed, encoder),
        dev=loader(dev, _UNCHANGED) if dev.tasks else None,
    )
    first: tuple[float, int] | None = None
    estimated = False
    dev_loss = ""

    def listen(report: tuple[int, dict[str, float]]) -> None:
        nonlocal first, estimated, dev_loss
        step, measures = report
        job.tracker.log({f"{stage.name}/{name}": value for name, value in measures.items()}, step)
        dev_loss = f", on dev {measures['dev_nll']:.2f}" if "dev_nll" in measures else dev_loss
        advance(step, f"loss {measures['nll']:.2f}{dev_loss}, {measures['frames_per_second']:,.0f} frames/s")
        first = first or (time.monotonic(), step)
        elapsed = time.monotonic() - first[0]
        if later_frames and not estimated and elapsed >= _SECONDS_BEFORE_ESTIMATE and step > first[1]:
            steps_left, estimated = settings.steps - step + later_frames / stage.frames_in_step, True
            job.console.print(f"estimate {duration(steps_left * elapsed / (step - first[1]))} more for all training")

    with progress(job.console, f"{stage.name:8}", settings.steps, fit.start) as advance:
        run.train(job.cluster, fit, loader(data, config.augment), listen)


def _ctc_vocabulary(job: Job[Config], stage: Stage) -> Vocabulary:
    """A CTC layer comes with its encoder, so it keeps the vocabulary of the stage that began it."""
    if stage.encoder and stage.encoder.settings.ctc_weight:
        return _ctc_vocabulary(job, stage.encoder)
    return _vocabulary(job, stage.data.rows["transcript"], [])


def _vocabulary(job: Job[Config], text: pa.ChunkedArray, languages: list[str]) -> Vocabulary:
    def learn(folder: Path) -> None:
        Vocabulary.learn(text.to_pylist(), languages, job.config.vocab).save(folder)

    inputs = [vocab.FORMAT, digest(text), languages, job.config.vocab]
    return Vocabulary.load(artifacts.obtain(job.places.cache, "vocab", inputs, learn))
