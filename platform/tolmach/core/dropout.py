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
    """Which values to keep, by a seeded hash of their places: a few integer operations inside a compiled kernel."""
    first, second = torch.randint(2**31 - 1, (2,), device=x.device).int()
    bits = (torch.arange(x.numel(), dtype=torch.int32, device=x.device).view(x.shape) ^ first) * 0x2C1B3C6D
    bits = ((bits ^ ((bits >> 15) & 0x1FFFF)) + second) * 0x297A2D39
    bits = (bits ^ ((bits >> 15) & 0x1FFFF)) * 0x7FEB352D
    return bits >= int(rate * 2**32) - 2**31
