"""SpecAugment, and changes of tempo and voice, on one clip's normalised features."""

import numpy as np
import torch
from numpy.typing import NDArray

from tolmach.config import Augment


def augment(features: NDArray[np.float16], policy: Augment, rng: np.random.Generator) -> NDArray[np.float16]:
    """A changed copy of `features` (frames, mels)."""
    if policy.stretch or policy.warp:
        frames, mels = features.shape
        stretched = max(1, round(frames * (1 + rng.uniform(-policy.stretch, policy.stretch))))
        low, high = rng.uniform(-policy.warp, policy.warp, 2)
        changed = _sample_rows(torch.tensor(features).float(), np.linspace(0, frames - 1, stretched))
        changed = changed @ _sample_rows(torch.eye(mels), np.linspace(low, mels - 1 + high, mels)).T
        features = changed.half().numpy()
    else:
        features = features.copy()
    # Masks are filled with the clip's mean, which normalising has made zero.
    for _ in range(policy.frequency_masks):
        features[:, _span(features.shape[1], policy.frequency_width, rng)] = 0
    for _ in range(policy.time_masks):
        features[_span(len(features), policy.time_width, rng)] = 0
    return features


def _span(size: int, limit: int, rng: np.random.Generator) -> slice:
    width = rng.integers(max(1, min(limit, size)))
    start = rng.integers(size - width)
    return slice(start, start + width)


def _sample_rows(matrix: torch.Tensor, positions: NDArray[np.float64]) -> torch.Tensor:
    """Rows at fractional positions, by linear interpolation."""
    share, below = np.modf(positions.clip(0, len(matrix) - 1))
    above = np.minimum(below + 1, len(matrix) - 1)
    first, second = (matrix.index_select(0, torch.from_numpy(rows.astype(np.int64))) for rows in (below, above))
    return first.lerp_(second, torch.from_numpy(share.astype(np.float32))[:, None])
