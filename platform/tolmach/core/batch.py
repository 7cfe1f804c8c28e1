"""A batch as the loader makes it, and as the model reads it."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tolmach.core.layout import Extent
from tolmach.core.model import Model
from tolmach.core.tokens import PAD

_SHORTEST = 128  # FlashAttention's tile: a smaller bound on a row's length saves nothing


class Batch(NamedTuple):
    """The rows of one forward pass."""

    features: NDArray[np.float16 | np.int64]  # (frames, mels), the clips end to end; for text, their tokens
    frames: NDArray[np.int64]  # (rows,)
    tokens: NDArray[np.int64]  # (rows, positions), padded: </s>, the language's tag, the text, </s>
    transcripts: NDArray[np.int64]  # (rows, positions), padded, for CTC


class Tensors(NamedTuple):
    inputs: Tensor
    frames: Tensor  # (rows,)
    states: Tensor  # (rows,)
    lengths: Tensor  # (rows,), of the text
    tokens: Tensor  # (positions,)
    targets: Tensor  # (positions,), PAD where nothing is scored
    transcripts: Tensor


class Pass(NamedTuple):
    tensors: Tensors
    speech: Extent
    text: Extent


def pack(model: Model, batch: Batch, regular: bool = False) -> Pass:
    """On the host. If `regular`, rows that teach nothing are added to round the sizes up, so that few shapes occur."""
    targets = batch.tokens[:, 1:].copy()
    given = targets != PAD
    targets[:, 0] = PAD  # the tag is given, not predicted
    frames, states, lengths = batch.frames, model.states_for(batch.frames), given.sum(1)
    speech, text = Extent.of(states), Extent.of(lengths)
    if regular:
        rows = _round_up(len(frames) + 4, 1)
        frames = np.pad(frames, (0, rows - len(frames)))
        (states, speech), (lengths, text) = _filled(states, rows, 6), _filled(lengths, rows, 4)
    spare = (0, text.positions - given.sum())
    texts = (np.pad(part[given], spare, constant_values=PAD) for part in (batch.tokens[:, :-1], targets))
    arrays = (batch.features, frames, states, lengths, *texts, batch.transcripts)
    return Pass(Tensors(*map(torch.from_numpy, arrays)), speech, text)


def _round_up(number: int, bits: int) -> int:
    """The next number that has only so many significant bits."""
    unit = 1 << max(0, number.bit_length() - bits)
    return -(-number // unit) * unit


def _filled(lengths: NDArray[np.int64], rows: int, bits: int) -> tuple[NDArray[np.int64], Extent]:
    used, added = int(lengths.sum()), rows - len(lengths)
    positions = _round_up(used + added, bits)
    lengths = np.concatenate([lengths, (positions - used + np.arange(added)) // added])
    return lengths, Extent(positions, _round_up(max(_SHORTEST, int(lengths.max())), 1))
