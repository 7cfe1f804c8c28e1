"""Train a language model on a user's text. It is a text model whose source is empty, so it needs no loop of its own."""

import functools
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from tolmach import vocab
from tolmach.cache import obtain
from tolmach.config import UNCHANGED, TextTraining, as_hashed
from tolmach.core import checkpoint
from tolmach.core.batch import Batch, pack
from tolmach.core.layout import Layout
from tolmach.core.loss import surprise
from tolmach.core.sampler import Plan, passes, stack
from tolmach.core.tokens import EOS, PAD
from tolmach.corpus.selection import MAX_CHARACTERS
from tolmach.corpus.text import normalise
from tolmach.errors import InputError
from tolmach.loader import Loader
from tolmach.manifest import digest
from tolmach.modelcard import ModelCard
from tolmach.quality.fluency import Reader, Reading
from tolmach.saved import load_model
from tolmach.vocab import Vocabulary
from tolmach.workers.checkpoints import Checkpoints
from tolmach.workers.fit import MODEL_FOLDER, Fit
from tolmach.workers.seat import Seat

_HELD_OUT, _FEWEST_LINES, _LINES_FOR_VOCABULARY = 5000, 100, 2_000_000
_TOKENS_IN_PASS = 4000
_DEVICE = "cuda:0" if torch.cuda.is_available() else "cpu"


def read_text(path: Path, language: str) -> pa.ChunkedArray:
    """The distinct sentences of a file that has one on each line."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            chunks = [pa.array(lines, pa.large_string()) for lines in iter(lambda: file.readlines(2**24), [])]
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text") from None
    text = normalise(pa.chunked_array(chunks, pa.large_string()), language)
    lengths = pc.utf8_length(text)
    text = pa.chunked_array(
        [text.filter(pc.and_(pc.greater(lengths, 0), pc.less_equal(lengths, MAX_CHARACTERS))).unique()]
    )
    if len(text) < _FEWEST_LINES:
        raise InputError(
            f"{path} has {len(text)} distinct lines of up to {MAX_CHARACTERS} characters: give {_FEWEST_LINES} or more"
        )
    return text


def trained_reader(
    text: pa.ChunkedArray, language: str, settings: TextTraining, cache: Path, advance: Callable[[int, str], None]
) -> Reader:
    """The model is kept in the cache, and its training resumes there."""
    deciding = {
        name: value for name, value in as_hashed(vars(settings)).items() if name != "targets"
    }  # text shares no clips
    inputs = [vocab.FORMAT, checkpoint.FORMAT, digest(text), language, deciding]
    folder = obtain(cache, "lm", inputs, functools.partial(_train, text, language, settings, advance)).path
    return functools.partial(_read, folder / MODEL_FOLDER, language)


def _train(
    text: pa.ChunkedArray, language: str, settings: TextTraining, advance: Callable[[int, str], None], folder: Path
) -> None:
    text, held = text.take(np.random.default_rng(0).permutation(len(text))), min(_HELD_OUT, len(text) // 20)
    vocabulary = Vocabulary.learn(text[held : held + _LINES_FOR_VOCABULARY].to_pylist(), [language], settings.vocab)

    def loader(lines: pa.ChunkedArray) -> Loader:
        lengths = pc.utf8_length(lines).to_numpy()
        rows = pa.table({"task": 0 * lengths, "text": lines, "source": pa.repeat("", len(lines)), "length": lengths})
        sizes = {"batch_frames": settings.batch_frames, "bucket_frames": settings.bucket_frames}
        plan = Plan(0 * lengths, lengths, temperature=1, seed=1, **sizes)
        return Loader(rows, None, plan, [vocabulary.prompt(language)], vocabulary, None, UNCHANGED, 1, None)

    start, card = Checkpoints(folder, settings).resume(logging.warning), ModelCard(settings.model, [language], None)
    seat = Seat(device=_DEVICE, report=lambda news: advance(news[0], f"loss {news[1].get('nll', math.nan):.2f}"))
    fit = replace(Fit(folder, start, card, vocabulary, settings, "auto", 1), dev=loader(text[:held]), merges=True)
    fit(seat, map(loader(text[held:]).batches, range(start, settings.steps)))


@torch.inference_mode()
def _read(folder: Path, language: str, sentences: Sequence[str]) -> Reading:
    model, vocabulary = load_model(folder).to(_DEVICE), Vocabulary.load(folder)
    plain = normalise(pa.chunked_array([sentences], pa.string()), language).to_pylist()
    rows = [
        np.array([EOS, vocabulary.tags[language], *vocabulary.encode(text)[:MAX_CHARACTERS], EOS]) for text in plain
    ]
    lengths = np.array([len(row) for row in rows])
    for numbers in passes(np.argsort(lengths), lengths, _TOKENS_IN_PASS):
        ones = np.ones(len(numbers), np.int64)
        packed = pack(model, Batch(EOS * ones, ones, stack([rows[number] for number in numbers], PAD), ones))
        *_, counts, tokens, targets, _ = (tensor.to(_DEVICE) for tensor in packed.tensors)
        logits = model.decoder(tokens, Layout.of(counts, packed.text), model.hear(list(EOS * ones[:, None])))
        found = np.split(surprise(logits, targets)[0].numpy(force=True), (lengths[numbers] - 1).cumsum()[:-1])
        yield from ((number, rows[number][2:], row[1:]) for number, row in zip(numbers, found, strict=True))
