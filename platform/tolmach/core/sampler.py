"""The plan: a pure function from (seed, step) to the rows of that step's global batch.

Each task is an endless stream of its rows, shuffled anew on every pass. A window of steps takes from each stream its
share of rows, sorts them by length and cuts them into buckets of equal frames, which the steps get in random order.
A stream's position is arithmetic on the window's number, so any step can be planned without those before it.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]

_BUCKETS_IN_WINDOW = 64


def shares(sizes: Sequence[int], temperature: float) -> NDArray[np.float64]:
    """The probability of drawing each task, in proportion to size^(1/T)."""
    weights = (np.array(sizes) / max(sizes)) ** (1 / temperature)
    return weights / weights.sum()


class Plan:
    """Batches over rows that have a `task` number and a length in `frames`."""

    def __init__(
        self, task: Rows, frames: Rows, *, temperature: float, batch_frames: int, bucket_frames: int, seed: int
    ) -> None:
        self._frames, self._seed = frames, seed
        self._streams = [np.flatnonzero(task == number) for number in np.unique(task)]
        self.shares = shares([len(rows) for rows in self._streams], temperature)
        mean_frames = float(self.shares @ [frames[rows].mean() for rows in self._streams])
        self.batch_frames = min(batch_frames, int(frames.sum()))
        self._buckets_in_step = math.ceil(self.batch_frames / bucket_frames)
        self._steps_in_window = math.ceil(_BUCKETS_IN_WINDOW / self._buckets_in_step)
        rows_in_window = self._steps_in_window * self.batch_frames / mean_frames
        if rows_in_window > len(frames):  # a window of several passes would hold each row several times
            rows_in_window = len(frames)
            self._steps_in_window = math.ceil(len(frames) * mean_frames / self.batch_frames - 1e-9)
        # With a spare row for each stream, rounding cannot leave a bucket empty.
        self._rows_in_window = max(rows_in_window, self._steps_in_window * self._buckets_in_step + len(self._streams))
        self._latest: tuple[int, list[Rows]] = (-1, [])

    def buckets(self, step: int) -> list[Rows]:
        """The rows of a step, counted from 0, in buckets of similar length."""
        window, place = divmod(step, self._steps_in_window)
        if self._latest[0] != window:
            self._latest = (window, self._cut(window))
        return self._latest[1][place * self._buckets_in_step : (place + 1) * self._buckets_in_step]

    def _cut(self, window: int) -> list[Rows]:
        rng = np.random.default_rng([self._seed, 0, window])
        rows = np.sort(np.concatenate([part for i in range(len(self._streams)) for part in self._draw(i, window)]))
        # A small task's rows can come more than once. Second copies are sorted apart, or they would share a bucket.
        copy = np.arange(len(rows)) - np.searchsorted(rows, rows)
        rows = rows[np.lexsort((rng.random(len(rows)), self._frames[rows], copy))]
        count = self._steps_in_window * self._buckets_in_step
        total = np.cumsum(self._frames[rows])
        number = np.arange(1, count)
        cuts = np.searchsorted(total, total[-1] * number / count)
        # Clips longer than a bucket would leave some buckets empty: push the cuts apart.
        cuts = np.maximum.accumulate((cuts - number).clip(0, len(rows) - count)) + number
        buckets = [part[np.argsort(self._frames[part], kind="stable")] for part in np.split(rows, cuts)]
        return [buckets[i] for i in rng.permutation(count)]

    def _draw(self, stream: int, window: int) -> Iterator[Rows]:
        rows = self._streams[stream]
        # Rounding the running total, not each window's count, keeps the share of a task that is due under one row.
        start, stop = (int(w * self._rows_in_window * self.shares[stream] + 0.5) for w in (window, window + 1))
        for epoch in range(start // len(rows), stop // len(rows) + 1):
            order = np.random.default_rng([self._seed, 1 + stream, epoch]).permutation(rows)
            yield order[max(0, start - epoch * len(rows)) : stop - epoch * len(rows)]


def deal(buckets: Sequence[Rows], rank: int, workers: int) -> list[Rows]:
    """One worker's part of a step: whole buckets where they divide evenly, else an equal fraction of them."""
    parts = []
    for number, rows in enumerate(buckets):
        start, stop = (max(0, r * len(buckets) - number * workers) * len(rows) // workers for r in (rank, rank + 1))
        parts.append(rows[start:stop])
    return [rows for rows in parts if len(rows)]


def passes(rows: Rows, frames: Rows, limit: int) -> list[Rows]:
    """Cut rows, sorted by rising length, into runs of at most `limit` padded frames. A longer row stands alone."""
    runs, stop = [], len(rows)
    while stop:
        start = max(0, stop - max(1, limit // max(1, int(frames[rows[stop - 1]]))))
        runs.append(rows[start:stop])
        stop = start
    return runs


def stack(arrays: Sequence[NDArray[Any]], fill: int = 0) -> NDArray[Any]:
    """Stack arrays of unequal length, padding them on the right."""
    stacked = np.full((len(arrays), max(1, *map(len, arrays)), *arrays[0].shape[1:]), fill, arrays[0].dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return stacked
