"""Dropout. Drawing a random number for each value, as torch does, costs more than the matrix product beside it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F


class Noise(NamedTuple):
    """Dropout rates: on each branch's output, and inside the branch."""

    outer: float = 0.0
    inner: float = 0.0


QUIET = Noise()
MIXER = 0x2C1B3C6D  # odd, so that multiplying by it permutes the 32-bit integers


def dropout(x: Tensor, rate: float) -> Tensor:
    if not rate:
        return x
    if torch.compiler.is_compiling():
        return torch.where(hashed_mask(x, rate), x * (1 / (1 - rate)), 0)
    if x.device.type != "cpu":
        return F.dropout(x, rate)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(x.numel() // 4 + 1)  # four masks from each number
    keep = bits.view(np.uint16)[: x.numel()] >= int(rate * 2**16)
    return x * torch.from_numpy(keep.view(np.uint8)).view(x.shape).to(x.dtype) * (1 / (1 - rate))


def hashed_mask(x: Tensor, rate: float) -> Tensor:
    """Which values of a matrix to keep, by a hash of two lots: one that its row draws, and one that its column does."""
    return (lots((len(x), 1), x.device) ^ lots((x.shape[1],), x.device)) * MIXER >= threshold(rate)


def lots(shape: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.randint(-(2**31), 2**31 - 1, shape, dtype=torch.int32, device=device)


def threshold(rate: float) -> int:
    return int(rate * 2**32) - 2**31
