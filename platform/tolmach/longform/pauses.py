"""Find the speech in a stream of samples, and cut it at its pauses.

Speech is what rises above the steady sound around it. Levels are compared, so a recording's gain does not matter.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tolmach.audio import Wave
from tolmach.longform.cutting import Cutting

_BANDS = (100, 300, 550, 850, 1300, 1900, 2700, 3800)  # edges, in Hz
_NOTHING = 2**-16  # samples below this round to zero in 16 bits
# Levels, in decibels.
_RISE, _CLEAR_RISE = 4.5, 6.0  # above the steady sound, averaged over the bands
_FAINT = 35  # below the loudest sound nearby: a breath or an echo
_SOFT = 20  # the same, for a brief sound between two pauses
# Lengths, in frames of 10 ms.
_PER_SECOND = 100
_SMOOTHING = 7
_STEADY = 200  # a level that holds for so long is background
_SHORTEST = 10  # a clear rise for less is a click
_BRIEF = 50
_MARGIN = 25  # kept on each side of speech
_DIP = 21  # speech without a pause is cut in its quietest stretch of this length


class Span(NamedTuple):
    start: int  # in samples
    end: int
    wave: Wave  # for the model: from start to end, or all of a short recording


def cut(waves: Iterable[Wave], rate: int, cutting: Cutting) -> Iterator[Span]:
    """The pieces of speech in a recording that comes in blocks. It holds a few times `cutting.longest` at once."""
    hop = rate // _PER_SECOND
    longest, pause = (int(seconds * rate / hop) for seconds in (cutting.longest, cutting.pause))
    ahead = 2 * longest + pause + _STEADY  # frames after a piece's start that can decide its end
    held: list[Wave] = []
    offset = done = 0  # the frames before `held`, and those in it that are dealt with
    for block in itertools.chain(waves, [None]):
        if block is not None:
            held.append(block)
            if sum(map(len, held)) < (done + 3 * ahead) * hop:
                continue
        wave = np.concatenate(held)
        if block is None and not offset and len(wave) <= cutting.longest * rate:
            yield from _whole(wave, rate, pause)
            return
        horizon = len(wave) // hop - (0 if block is None else ahead)
        for start, end in _pieces(_powers(wave, rate), done, longest, pause):
            if start >= horizon:
                break
            # Digital silence would dominate the statistics by which a piece's features are normalised.
            first, last = _audible(wave, start * hop, end * hop)
            if first < last:
                yield Span(offset * hop + first, offset * hop + last, wave[first:last])
            done = end
        done = max(done, horizon)
        dropped = max(0, done - _STEADY)
        held, offset, done = [wave[dropped * hop :]], offset + dropped, done - dropped


def _whole(wave: Wave, rate: int, pause: int) -> Iterator[Span]:
    first, last = _audible(wave, 0, len(wave))
    hop = rate // _PER_SECOND
    if first < last and (found := list(_stretches(_powers(wave[first:last], rate), pause))):
        yield Span(first + found[0][0] * hop, min(last, first + found[-1][1] * hop), wave)


def _audible(wave: Wave, start: int, end: int) -> tuple[int, int]:
    if not (heard := np.abs(wave[start:end]) >= _NOTHING).any():
        return start, start
    return start + int(heard.argmax()), start + len(heard) - int(heard[::-1].argmax())


def _pieces(powers: NDArray[Any], done: int, longest: int, pause: int) -> Iterator[tuple[int, int]]:
    """The stretches of speech from frame `done` on, in parts of at most `longest`."""
    loudness = _around(np.log(powers.sum(1)), _DIP).mean(-1)
    for start, end in _stretches(powers, pause):
        if end - max(start, done) < _SHORTEST:
            continue
        start = max(start, done)
        while end - start > longest:
            least, most = start + longest // 4, min(start + longest, end - longest // 4)
            yield start, (start := least + int(loudness[least:most].argmin()))
        yield start, end


def _stretches(powers: NDArray[Any], pause: int) -> Iterator[tuple[int, int]]:
    """The first and last frames of speech between pauses, with their margins."""
    levels, total = 10 * np.log10(powers), 10 * np.log10(powers.sum(1))
    # The background at a frame is the highest level that some window over it never falls below. Unlike a mean or a
    # running minimum, this follows a step at once, as when a fan starts or digital silence ends.
    window = min(_STEADY, len(levels))
    lows = np.pad(_running(np.minimum, levels, window), ((window - 1, window - 1), (0, 0)), "edge")
    rise = (levels - _running(np.maximum, lows, window)).mean(1)
    near = _running(np.maximum, np.pad(total, _STEADY // 2, "edge"), _STEADY + 1)
    frames, margin = np.flatnonzero((rise > _RISE) & (total > near - _FAINT)), min(_MARGIN, pause // 2)
    for run in np.split(frames, np.flatnonzero(np.diff(frames) > pause) + 1):
        if (rise[run] > _CLEAR_RISE).sum() < _SHORTEST:
            continue
        start, end = int(run[0]), int(run[-1]) + 1
        if len(run) >= _BRIEF or total[run].max() > total[max(0, start - _STEADY) : end + _STEADY].max() - _SOFT:
            yield max(0, start - margin), min(len(levels), end + margin)


@functools.cache
def _filters(rate: int) -> tuple[torch.Tensor, torch.Tensor, NDArray[Any]]:
    """The window; the band of each frequency's real and imaginary part; and each band's power of 16-bit rounding."""
    window = np.hanning(3 * (rate // _PER_SECOND)).astype(np.float32)
    edges = np.unique(np.searchsorted(np.fft.rfftfreq(len(window), 1 / rate), np.minimum(_BANDS, rate / 2.1)))
    frequencies = np.arange(2 * edges[-1])[:, None] // 2
    bands = torch.from_numpy((edges[:-1] <= frequencies) & (frequencies < edges[1:])).float()
    return torch.from_numpy(window), bands, np.diff(edges) * np.square(window).sum() * _NOTHING**2 / 3


def _powers(wave: Wave, rate: int) -> NDArray[Any]:
    """The smoothed power (frames, bands), never below that of 16-bit rounding."""
    hop = rate // _PER_SECOND
    window, bands, rounding = _filters(rate)
    frames = torch.from_numpy(np.pad(wave, (hop, 2 * hop - 1), "reflect")).unfold(0, len(window), hop)
    parts = []
    for part in frames.split(2**19 // len(window)):
        spectrum = torch.fft.rfft((part - part.mean(1, keepdim=True)).mul_(window))  # numpy's takes five times as long
        parts.append((torch.view_as_real(spectrum).flatten(1)[:, : len(bands)].square() @ bands).numpy())
    return _around(np.concatenate(parts), _SMOOTHING).mean(-1) + rounding


def _around(values: NDArray[Any], size: int) -> NDArray[Any]:
    """For each frame, the `size` frames centred on it, along a new last axis."""
    padding = [(size // 2, size // 2)] + [(0, 0)] * (values.ndim - 1)
    return sliding_window_view(np.pad(values, padding, "reflect"), size, 0)


def _running(extreme: np.ufunc, values: NDArray[Any], size: int) -> NDArray[Any]:
    """The minimum or maximum of every `size` frames in a row, by doubling the span."""
    span = 1
    while span < size:
        step = min(span, size - span)
        values, span = extreme(values[:-step], values[step:]), span + step
    return values
