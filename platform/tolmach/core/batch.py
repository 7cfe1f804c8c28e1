"""A batch as the loader makes it, and as the model reads it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tolmach.core.layout import Extent
from tolmach.core.model import Model
from tolmach.core.sampler import stack
from tolmach.core.tokens import PAD

_SHORTEST = 256  # a closer bound on the rows' lengths would only add shapes
_FILLERS = 8  # rows that share the spare positions; any further rows are empty


class Batch(NamedTuple):
    """The rows of one forward pass. Neighbouring rows may share a clip, which is then encoded once."""

    features: NDArray[Any]  # (frames, mels or samples), the clips end to end; for text, their tokens
    frames: NDArray[np.int64]  # (clips,)
    tokens: NDArray[np.int64]  # (rows, positions), padded: </s>, the language's tag, the text, </s>
    transcripts: NDArray[np.int64]  # (clips, positions), padded, for CTC
    tasks: tuple[int, ...] = ()  # each row's, for counting what is drawn
    rows: NDArray[np.int64] | None = None  # (clips,), how many each has; none if the plan shares no clip


class Tensors(NamedTuple):
    inputs: Tensor
    frames: Tensor  # (clips,)
    states: Tensor  # (clips,)
    shared: Tensor  # (2, clips), each one's rows and their tokens; empty if no clip is shared
    lengths: Tensor  # (rows,), of the text
    tokens: Tensor  # (positions,)
    targets: Tensor  # (positions,), PAD where nothing is scored
    transcripts: Tensor


class Pass(NamedTuple):
    tensors: Tensors
    speech: Extent
    text: Extent
    readers: Extent | None = None  # of the text, when it is taken clip by clip


def pack(model: Model, batch: Batch, regular: bool = False) -> Pass:
    """On the host. If `regular`, rows that teach nothing are added to round the sizes up, so that few shapes occur."""
    targets = batch.tokens[:, 1:].copy()
    given = targets != PAD
    targets[:, : model.prompt_length - 1] = PAD  # the tag is given, not predicted
    frames, states, lengths = batch.frames, model.states_for(batch.frames), given.sum(1)
    speech, text = Extent.of(states), Extent.of(lengths)
    counts = np.zeros(0, np.int64) if batch.rows is None else batch.rows
    if regular:
        rows = _round_up(len(lengths) + _FILLERS, 1)
        frames = np.pad(frames, (0, rows - len(frames)))
        (states, speech), (lengths, text) = _filled(states, rows, 6), _filled(lengths, rows, 5)
    shared, readers = np.stack([counts, counts]), None
    if len(counts):
        counts = np.pad(np.pad(counts, (0, _FILLERS * regular), constant_values=1), (0, len(frames)))[: len(frames)]
        shared = np.stack([counts, np.diff(lengths.cumsum()[counts.cumsum() - 1], prepend=0)])
        readers = Extent.of(shared[1])
        if regular:  # a pass's shape is known by `speech` and `text` alone
            text = readers = text._replace(longest=_round_up(max(text.longest, readers.longest), 1))
    spare = (0, text.positions - given.sum())
    texts = (np.pad(part[given], spare, constant_values=PAD) for part in (batch.tokens[:, :-1], targets))
    arrays = (batch.features, frames, states, shared, lengths, *texts, batch.transcripts)
    return Pass(Tensors(*map(torch.from_numpy, arrays)), speech, text, readers)


def merged(model: Model, batches: Sequence[Batch], memory: float) -> list[Batch]:
    """Join batches into as few as need no more than `memory` bytes each in training, in bf16 and without padding."""
    shape, tokens = model.shape, model.decoder.embedding.num_embeddings
    inner = 4 * shape.feed_forward
    state = shape.encoder_layers * (28 * shape.width + inner) + shape.decoder_layers * 6 * shape.width
    state += 8 * shape.channels * 2**shape.convolutions
    token = shape.decoder_layers * (44 * shape.width + inner) + 8 * tokens
    needs = [state * model.states_for(b.frames).sum() + token * (b.tokens != PAD).sum() for b in batches]
    if (most := int(memory // max(needs, default=memory))) < 2:
        return list(batches)
    count = -(-len(batches) // most)
    return [_joined(batches[first::count]) for first in range(count)]


def halves(batch: Batch) -> list[Batch]:
    """The batch's rows in two batches, or the batch itself if it cannot be split."""
    if not (middle := len(batch.tokens) // 2):
        return [batch]
    owners = np.arange(len(batch.frames)).repeat(1 if batch.rows is None else batch.rows)
    starts, parts = np.pad(batch.frames.cumsum(), (1, 0)), []
    for rows in (slice(middle), slice(middle, None)):
        clips, counts = np.unique(owners[rows], return_counts=True)
        features = batch.features[starts[clips[0]] : starts[clips[-1] + 1]]
        texts = batch.tokens[rows], batch.transcripts[clips], batch.tasks[rows]
        parts.append(Batch(features, batch.frames[clips], *texts, None if batch.rows is None else counts))
    return parts


def _joined(batches: Sequence[Batch]) -> Batch:
    features, frames, *texts, _, counts = zip(*batches, strict=True)
    tokens, transcripts = (stack([row for rows in text for row in rows], PAD) for text in texts)
    shared = None if counts[0] is None else np.concatenate(counts)
    return Batch(np.concatenate(features), np.concatenate(frames), tokens, transcripts, rows=shared)


def _round_up(number: int, bits: int) -> int:
    """The next number that has only so many significant bits."""
    unit = 1 << max(0, number.bit_length() - bits)
    return -(-number // unit) * unit


def _filled(lengths: NDArray[np.int64], rows: int, bits: int) -> tuple[NDArray[np.int64], Extent]:
    positions = _round_up(int(lengths.sum()) + _FILLERS, bits)
    lengths = np.concatenate([lengths, (positions - lengths.sum() + np.arange(_FILLERS)) // _FILLERS])
    lengths = np.pad(lengths, (0, rows - len(lengths)))
    return lengths, Extent(positions, _round_up(max(_SHORTEST, int(lengths.max())), 1))
