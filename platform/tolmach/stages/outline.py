"""All of a stage's model but its weights: its card and its vocabularies."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from tolmach import cache, copies, vocab
from tolmach.errors import InputError
from tolmach.manifest import Manifest, digest
from tolmach.modelcard import ModelCard
from tolmach.pretrained import wav2vec2
from tolmach.pretrained.whisper_text import WhisperTokens
from tolmach.stages.describe import Stage
from tolmach.storage import Location
from tolmach.vocab import Tokens, Vocabulary

_TOKENS_PER_SOURCE_TOKEN = 4  # a text model's length limit


def outline(store: Location, stage: Stage, manifest: Manifest) -> tuple[ModelCard, Tokens, Vocabulary | None]:
    """The card, the vocabulary and that of any CTC layer."""
    ctc, origin = _ctc_vocabulary(store, stage) if stage.method.training.ctc_weight else None, stage.origin
    card = ModelCard(stage.method.model, _targets(stage), manifest.sample_rate, len(ctc or ()))
    card = replace(card, synthetic=manifest.synthetic, tasks=[str(task) for task in stage.data.tasks])
    if stage.method.model.reads_text:
        card = replace(card, sample_rate=None, tokens_per_frame=_TOKENS_PER_SOURCE_TOKEN)
    if not origin or not (before := origin.card):
        return replace(card, wav2vec2=wav2vec2.settings_of(origin.path) if origin else None), _learnt(store, stage), ctc
    card = replace(card, synthetic=card.synthetic or before.synthetic, wav2vec2=before.wav2vec2)
    if not before.whisper:
        vocabulary = Vocabulary.load(origin.path).extended(_text(stage).to_pylist(), card.languages)
        return replace(card, languages=sorted(vocabulary.tags)), vocabulary, ctc
    before = before.knowing({language for task in stage.data.tasks for language in (task.source, task.target)})
    languages = sorted({*filter(before.whisper_code, before.languages), *card.languages})
    card = replace(before, languages=languages, tasks=card.tasks, synthetic=card.synthetic)
    return card, WhisperTokens(origin.path, card), None


def check_vocabulary(store: Location, stage: Stage) -> None:
    """A job takes the nearest size that its text allows. In a sweep, that would put a trial at the wrong place."""
    asked, found = stage.method.vocab.size, len(_learnt(store, stage))
    if asked != found:
        why = "allows at most" if found < asked else "has characters and tags that need"
        raise InputError(f"a vocabulary of {asked:,} is impossible for {stage.name}: its text {why} {found:,}")


def takes_ctc(stage: Stage) -> bool:
    """A CTC layer comes with its encoder, if it was trained on all the languages that this stage hears."""
    if not stage.encoder or not stage.encoder.method.training.ctc_weight:
        return False
    return {task.source for task in stage.data.tasks} <= {task.source for task in stage.encoder.data.tasks}


def _targets(stage: Stage) -> list[str]:
    return sorted({task.target for task in stage.data.tasks})


def _text(stage: Stage) -> pa.ChunkedArray:
    rows = stage.data.rows
    return pa.chunked_array([*rows["text"].chunks, *rows["source"].chunks * stage.method.model.reads_text], pa.string())


def _learnt(store: Location, stage: Stage) -> Vocabulary:
    return _vocabulary(store, stage, _text(stage), _targets(stage))


def _ctc_vocabulary(store: Location, stage: Stage) -> Vocabulary:
    if stage.encoder and takes_ctc(stage):
        return _ctc_vocabulary(store, stage.encoder)
    return _vocabulary(store, stage, stage.data.rows["source"], [])


def _vocabulary(store: Location, stage: Stage, text: pa.ChunkedArray, languages: list[str]) -> Vocabulary:
    def learn(folder: Path) -> None:
        Vocabulary.learn(text.to_pylist(), languages, stage.method.vocab).save(folder)

    inputs = [vocab.FORMAT, digest(text), languages, stage.method.vocab]
    return Vocabulary.load(copies.folder(cache.obtain(store, "vocab", inputs, learn)))
