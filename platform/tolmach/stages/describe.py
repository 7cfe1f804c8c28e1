"""A model that may not exist yet: what it learns from, how, and so where it lies in the cache."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace

import pyarrow.compute as pc

from tolmach import cache, features, vocab
from tolmach.audio import RATE
from tolmach.config import (
    UNCHANGED,
    Architecture,
    Augment,
    Config,
    Pretraining,
    Subwords,
    TextTraining,
    Training,
    as_hashed,
)
from tolmach.core import checkpoint
from tolmach.core.fbank import FRAMES_PER_SECOND
from tolmach.corpus.selection import Selection
from tolmach.errors import InputError
from tolmach.manifest import Manifest
from tolmach.storage import Location
from tolmach.workers.checkpoints import Checkpoints
from tolmach.workers.fit import MODEL_FOLDER
from tolmach.workers.origin import Origin

_ARITHMETIC = 1  # raise it when the same settings give other weights, by more than rounding and dropout's draws


@dataclass(frozen=True)
class Method:
    """The settings that decide a model's weights."""

    model: Architecture
    vocab: Subwords
    augment: Augment
    training: Training
    temperature: float
    precision: str
    seed: int


@dataclass(frozen=True, eq=False)
class Stage:
    name: str
    data: Selection
    dev: Selection
    method: Method
    encoder: "Stage | None"
    origin: Origin | None
    inputs: dict[str, object]  # all that decides the weights, and nothing else
    folder: Location

    @property
    def model(self) -> Location:
        return self.folder / MODEL_FOLDER

    @property
    def lineage(self) -> "list[Stage]":
        """The stages that this one starts from, and then itself."""
        return [*(self.encoder.lineage if self.encoder else []), self]

    @property
    def steps_done(self) -> int:
        if cache.is_complete(self.folder):
            return self.method.training.steps
        return max(Checkpoints(self.folder, self.method.training).steps(), default=0)

    @property
    def length(self) -> int:
        """The frames, or the source characters, of all its rows."""
        return pc.sum(self.data.rows["length"]).as_py()

    @property
    def step_length(self) -> int:
        return min(self.method.training.batch_frames, self.length or self.method.training.batch_frames)

    @property
    def step_cost(self) -> float:
        """Roughly in proportion to the time that a step takes."""
        shape = self.method.model
        layer = shape.width * (4 * shape.width + 2 * shape.feed_forward)
        return self.step_length * layer * (shape.encoder_layers + shape.decoder_layers) / 2**shape.convolutions

    def __str__(self) -> str:
        steps, done, text = self.method.training.steps, self.steps_done, self.method.model.reads_text
        hours = "" if text or not self.length else f", {self.length / FRAMES_PER_SECOND / 3600:,.1f} h"
        state = " (cached)" if cache.is_complete(self.folder) else f" (resuming at {done:,})" * bool(done)
        size = f"{steps:,} steps of {self.step_length:,} {'characters' if text else 'frames'}"
        return f"{self.name}: {len(self.data.rows):,} rows{hours}; {size} at width {self.method.model.width}{state}"


def describe(
    name: str,
    data: Selection,
    dev: Selection,
    config: Config,
    training: Training,
    start: Stage | Origin | None,
    manifest: Manifest,
    store: Location,
) -> Stage:
    if not data.tasks:
        first = data.left_out.slice(0, 1).to_pylist()[0]
        raise InputError("no row can be trained on for {0}; in {table}, line {line}: {reason}".format(name, **first))
    if training.keep == "best" and not dev.tasks:
        raise InputError(
            f"{name} keeps the checkpoint that is best on dev, but the corpus has no usable dev row for it"
        )
    encoder, origin = (None, start) if isinstance(start, Origin) else (start, None)
    training = training if start else replace(training, freeze_encoder=0)
    shared = config.precision, config.seed
    if isinstance(training, TextTraining):
        method = Method(training.model, training.vocab, UNCHANGED, training, training.temperature, *shared)
    else:
        own = config.pretraining if data.tasks[-1].kind == "asr" else Pretraining()
        pieces = replace(
            config.vocab, kind=own.vocab_kind or config.vocab.kind, size=own.vocab_size or config.vocab.size
        )
        method = Method(config.model, pieces, config.augment, training, own.temperature or config.temperature, *shared)
    if origin and (card := origin.card):
        method = replace(method, model=card.architecture)
    hashed = asdict(method if len(data.tasks) > 1 else replace(method, temperature=1.0))
    hashed["training"] = as_hashed(hashed["training"])
    if training.targets == 1 or method.model.reads_text or len({task.source for task in data.tasks}) == len(data.tasks):
        del hashed["training"]["targets"]  # no clip is shared
    inputs: dict[str, object] = {
        "formats": [_ARITHMETIC, features.FORMAT, vocab.FORMAT, checkpoint.FORMAT],
        "data": [data.fingerprint, dev.fingerprint if training.keep == "best" else None],
        "synthetic": manifest.synthetic,
        "encoder": encoder.folder.name if encoder else None,
        "method": hashed,
    }
    if manifest.sample_rate != RATE:
        inputs["sample_rate"] = manifest.sample_rate
    if origin:
        inputs["origin"] = [origin.fingerprint, origin.lora, origin.encoder_rate]
    return Stage(name, data, dev, method, encoder, origin, inputs, cache.locate(store, data.tasks[-1].kind, inputs))


def labels(stages: Sequence[Stage]) -> dict[Location, str]:
    """What each stage's curves are called: asr, st or mt where that is enough, so that they line up across systems."""
    kinds = [stage.data.tasks[-1].kind for stage in stages]
    return {s.folder: kind if kinds.count(kind) == 1 else s.name for s, kind in zip(stages, kinds, strict=True)}


def in_order(goals: Iterable[Stage]) -> list[Stage]:
    """Each distinct stage once. Those that others start from come first, and those that wait for them last."""
    stages: dict[Location, Stage] = {}
    for goal in goals:
        for stage in goal.lineage:
            stages.setdefault(stage.folder, stage)
    needed = {stage.encoder.folder for stage in stages.values() if stage.encoder}
    return sorted(stages.values(), key=lambda stage: (len(stage.lineage), stage.folder not in needed))
