"""Rows of unequal length, laid end to end so that no layer computes on padding."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


class Extent(NamedTuple):
    """All that the host must know of a layout, so that it never has to ask the device."""

    positions: int
    longest: int  # or more

    @classmethod
    def of(cls, lengths: NDArray[np.int64]) -> "Extent":
        return cls(int(lengths.sum()), int(lengths.max()))


class Layout(NamedTuple):
    lengths: Tensor  # (rows,)
    starts: Tensor  # (rows + 1,), in int32
    row: Tensor  # (positions,)
    place: Tensor  # (positions,), within the row
    longest: int

    @classmethod
    def of(cls, lengths: Tensor, extent: Extent) -> "Layout":
        starts = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
        numbers = torch.arange(extent.positions, device=lengths.device)
        row = torch.searchsorted(starts[1:], numbers, right=True)
        return cls(lengths, starts.int(), row, numbers - starts[row], extent.longest)

    def real(self) -> Tensor:
        """(rows, longest): false on the padding that `spread` adds."""
        return torch.arange(self.longest, device=self.lengths.device) < self.lengths[:, None]

    def spread(self, x: Tensor) -> Tensor:
        """From (positions, ...) to (rows, longest, ...), padded with zeros."""
        if len(x) < (slots := len(self.lengths) * self.longest):
            x = x.new_zeros(slots, *x.shape[1:]).index_put_((self._slots(),), x)
        return x.unflatten(0, (-1, self.longest))

    def gather(self, x: Tensor) -> Tensor:
        """The reverse of `spread`."""
        x = x.flatten(0, 1)
        return x.index_select(0, self._slots()) if len(x) > len(self.row) else x

    def _slots(self) -> Tensor:
        return self.row * self.longest + self.place
