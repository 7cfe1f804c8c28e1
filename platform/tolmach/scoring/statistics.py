"""Bootstrap intervals, the paired test and the correction for many tests, on counts for each sentence."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tolmach.scoring.metrics import Counts

RESAMPLES = 1000
SHUFFLES = 10_000
_SEED = 12345
_DRAWS_AT_ONCE = 2**20

Floats = NDArray[np.float64]


def _blocks(trials: int, units: int) -> Iterator[int]:
    size = max(1, _DRAWS_AT_ONCE // max(1, units))
    return (min(size, trials - start) for start in range(0, trials, size))


def resample(counts: Sequence[Counts]) -> list[Floats]:
    """Each metric's scores on the same resamples of their rows."""
    tables = [each.table for each in counts]
    joined, rng = np.hstack(tables).astype(np.float64), np.random.default_rng(_SEED)
    units, sums = len(joined), []
    for trials in _blocks(RESAMPLES, units):
        draws = rng.integers(units, size=(trials, units), dtype=np.uint32)
        sums.append(np.array([np.bincount(row, minlength=units) for row in draws], np.float64) @ joined)
    parts = np.split(np.concatenate(sums), np.cumsum([table.shape[1] for table in tables])[:-1], 1)
    return [each.values(part) for each, part in zip(counts, parts, strict=True)]


def interval(resampled: Floats) -> tuple[float, float]:
    """The middle 95%."""
    low, high = np.percentile(resampled, [2.5, 97.5])
    return float(low), float(high)


def widening(units: float) -> float:
    """The bootstrap of few units is too narrow, by Student's t against the normal and by its divisor n for n - 1."""
    freedom = units - 1
    return (1 + 1.21 / freedom + 1.44 / freedom**2) * (units / freedom) ** 0.5


def paired_p_value(first: Counts, second: Counts) -> float:
    """Approximate randomisation: how often swapping the systems' outputs at random gives a gap as wide, either way."""
    gaps = (second.table - first.table).astype(np.float64)
    gaps, rng = gaps[gaps.any(1)], np.random.default_rng(_SEED)
    swaps = (rng.integers(2, size=(trials, len(gaps)), dtype=bool) for trials in _blocks(SHUFFLES, len(gaps)))
    moved = np.concatenate([swapped.astype(np.float64) @ gaps for swapped in swaps])
    shuffled = first.values(first.table.sum(0) + moved) - second.values(second.table.sum(0) - moved)
    as_wide = np.abs(shuffled) >= abs(first.value - second.value) - 1e-9
    return float(as_wide.sum() + 1) / (SHUFFLES + 1)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values so that the chance of any false finding among them stays at the level that they are held to."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted[np.argsort(order)].tolist()
