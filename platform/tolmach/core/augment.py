"""SpecAugment, and changes of tempo, voice and background, on one clip's normalised features."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tolmach.config import Augment
from tolmach.core.fbank import normalise

_NATS = 3.0  # about the standard deviation that normalising takes out of speech's log energies
_NOISE_LEVELS = (-1.5, 0.3)  # in standard deviations from the clip's mean
_NOISE_FLICKER = 0.25


def augment(features: NDArray[np.float16], policy: Augment, rng: np.random.Generator) -> NDArray[np.float16]:
    """A changed copy of `features` (frames, mels)."""
    features = features.copy()
    if policy.stretch or policy.warp or policy.noise:
        changed = _reshape(torch.from_numpy(features).float(), policy, rng)
        features = (_add_noise(changed, rng) if rng.random() < policy.noise else changed).half().numpy()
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


def _reshape(features: Tensor, policy: Augment, rng: np.random.Generator) -> Tensor:
    """Stretch along time, and shift along the mel axis."""
    frames, mels = features.shape
    stretched = max(1, round(frames * (1 + rng.uniform(-policy.stretch, policy.stretch))))
    low, high = rng.uniform(-policy.warp, policy.warp, 2)
    features = _sample_rows(features, np.linspace(0, frames - 1, stretched))
    return _sample_rows(features.T.contiguous(), np.linspace(low, mels - 1 + high, mels)).T


def _sample_rows(matrix: Tensor, positions: NDArray[np.float64]) -> Tensor:
    """Rows at fractional positions, by linear interpolation."""
    share, below = np.modf(positions.clip(0, len(matrix) - 1))
    above = np.minimum(below + 1, len(matrix) - 1)
    first, second = (matrix.index_select(0, torch.from_numpy(rows.astype(np.int64))) for rows in (below, above))
    return first.lerp_(second, torch.from_numpy(share.astype(np.float32))[:, None])


def _add_noise(features: Tensor, rng: np.random.Generator) -> Tensor:
    """Add energy at a level that slopes across the bins, which drowns the quiet parts as a noisy room does."""
    level = torch.linspace(*rng.uniform(*_NOISE_LEVELS, 2), features.shape[1])
    noise = level + _NOISE_FLICKER * torch.from_numpy(rng.standard_normal(features.shape, np.float32))
    return normalise(torch.logaddexp(_NATS * features, _NATS * noise))
