"""Many recordings as one stream: each one's pieces, then its end. Any run of that stream can be translated alone."""

import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from tolmach import audio
from tolmach.errors import InputError
from tolmach.longform import blocks
from tolmach.longform.cutting import Cutting
from tolmach.longform.pauses import cut
from tolmach.longform.timed import Segment, Timed
from tolmach.modelcard import ModelCard

Audio = str | os.PathLike[str] | NDArray[Any] | torch.Tensor

_USUAL_FRAMES = 500  # in a clip


class Piece(NamedTuple):
    start: float  # in seconds
    end: float
    features: NDArray[np.float32]


class End(NamedTuple):
    file: str | None
    error: audio.AudioError | None


def listen(clips: Iterable[Audio], rate: int | None, card: ModelCard, cutting: Cutting) -> Iterator[Piece | End]:
    """`rate` is that of the clips that are arrays."""
    for clip in clips:
        file = os.fspath(clip) if isinstance(clip, str | os.PathLike) else None
        try:
            yield from _pieces(_of_array(clip, rate) if file is None else blocks.of_file(file), card, cutting)
        except audio.AudioError as error:
            yield End(file, error.with_traceback(None))
        else:
            yield End(file, None)


def _of_array(clip: Any, rate: int | None) -> Iterator[blocks.Block]:
    if rate is None:
        raise InputError("an array of samples needs its sample rate: pass rate=")
    if isinstance(clip, torch.Tensor):
        clip = (clip.float() if clip.is_floating_point() else clip).numpy(force=True)
    return blocks.of_array(np.asarray(clip), round(rate))


def _pieces(source: Iterator[blocks.Block], card: ModelCard, cutting: Cutting) -> Iterator[Piece]:
    first, rate = next(source)
    for start, end, wave in cut(itertools.chain([first], (block.wave for block in source)), rate, cutting):
        yield Piece(start * 1000 // rate / 1000, end * 1000 // rate / 1000, audio.inputs_for(card, wave, rate))


def batched(parts: Iterable[Piece | End], clips: int) -> Iterator[list[Piece | End]]:
    """Runs of the stream with up to so many files or pieces; fewer, if those are long."""
    batch: list[Piece | End] = []
    pieces = frames = 0
    for part in parts:
        batch.append(part)
        if isinstance(part, Piece):
            pieces, frames = pieces + 1, frames + len(part.features)
        if max(pieces, len(batch) - pieces, frames // _USUAL_FRAMES) >= clips:
            yield batch
            batch, pieces, frames = [], 0, 0
    if batch:
        yield batch


def gather(parts: Iterable[Segment | End], languages: list[str]) -> Iterator[Timed]:
    """A recording that fails half way gets no text, which could be taken for all of it."""
    segments: list[Segment] = []
    for part in parts:
        if isinstance(part, Segment):
            segments.append(part)
        else:
            yield Timed(part.file, languages, [] if part.error else segments, part.error)
            segments = []
