"""The parts of the Transformer. One block serves the encoder and the decoder."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tolmach.config import Architecture


@dataclass(frozen=True)
class Noise:
    """Dropout rates: on each branch's output, and inside the branch."""

    outer: float = 0.0
    inner: float = 0.0


def dropout(x: Tensor, rate: float) -> Tensor:
    """Dropout that on a CPU cuts four masks from each random number; torch's costs more there than a matrix product."""
    if not rate:
        return x
    if x.device.type != "cpu":
        return F.dropout(x, rate)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(x.numel() // 4 + 1)
    keep = bits.view(np.uint16)[: x.numel()] >= int(rate * 2**16)
    return x * torch.from_numpy(keep.view(np.uint8)).view(x.shape).to(x.dtype) * (1 / (1 - rate))


def sinusoids(start: int, length: int, width: int, device: torch.device) -> Tensor:
    """Positions (length, width) as fairseq has them: all sines, then all cosines, counted from 2."""
    half = width // 2
    rates = torch.exp(torch.arange(half, device=device) * (-math.log(10_000) / (half - 1)))
    angles = torch.arange(start + 2, start + 2 + length, device=device)[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], 1)


def is_real(lengths: Tensor, size: int) -> Tensor:
    """(batch, size): true where a position is not padding."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def attend(queries: Tensor, keys: Tensor, values: Tensor, real: Tensor | None, rate: float) -> Tensor:
    """Attention over the `real` keys or, without them, causal attention. All are (batch, heads, positions, size)."""
    mask = None if real is None else real[:, None, None]
    causal = real is None and queries.shape[2] > 1
    if queries.device.type != "cpu" or not (rate or queries.dtype == torch.bfloat16):
        return F.scaled_dot_product_attention(queries, keys, values, mask, dropout_p=rate, is_causal=causal)
    # On a CPU the fused kernel has no dropout, and in bf16 it takes two to four times as long as these products.
    scores = (queries * queries.shape[3] ** -0.5) @ keys.transpose(2, 3)
    mask = torch.ones(scores.shape[2:], dtype=torch.bool).tril() if causal else mask
    if mask is not None:
        scores += scores.new_zeros(mask.shape).masked_fill_(~mask, -math.inf)
    return dropout(scores.softmax(3), rate) @ values


class Halving(nn.Module):
    """A gated convolution of stride 2, as one matrix product over windows of frames."""

    KERNEL = 5

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.project = nn.Linear(self.KERNEL * inputs, 2 * outputs)

    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        # Padding is zeroed first, or a clip's last frames would depend on the longest clip in its batch.
        x = F.pad(x * is_real(lengths, x.shape[1])[..., None], (0, 0, 2, 2))  # (batch, frames + 4, inputs)
        windows = torch.cat([x[:, i : x.shape[1] - 4 + i : 2] for i in range(self.KERNEL)], 2)
        return F.glu(self.project(windows)), (lengths + 1) // 2


class Local(nn.Module):
    """A gated depthwise convolution over neighbouring frames, which attention takes long to learn from little data."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.gate = nn.Linear(width, 2 * width)
        self.taps = nn.Parameter(torch.empty(kernel, width).uniform_(-(kernel**-0.5), kernel**-0.5))
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        x = F.glu(self.gate(self.norm(x))) * real[..., None]
        taps = self.taps.T[:, None, None]  # (width, 1, 1, kernel)
        x = F.conv2d(x.transpose(1, 2)[:, :, None], taps, padding=(0, len(self.taps) // 2), groups=x.shape[2])
        return self.out(F.silu(x[:, :, 0].transpose(1, 2)))


class Past:
    """One layer's keys and values for the tokens decoded so far."""

    def __init__(self) -> None:
        self._store = torch.empty(0)  # (2, hypotheses, heads, room, head size)
        self.length = 0

    def extend(self, new: Tensor) -> Tensor:
        stop = self.length + new.shape[3]
        if not self.length or stop > self._store.shape[3]:
            roomier = new.new_empty(*new.shape[:3], stop + 32, new.shape[4])
            if self.length:
                roomier[:, :, :, : self.length] = self._store[:, :, :, : self.length]
            self._store = roomier
        self._store[:, :, :, self.length : stop] = new
        self.length = stop
        return self._store[:, :, :, :stop]

    def select(self, hypotheses: Tensor) -> None:
        self._store = self._store.index_select(1, hypotheses)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        # Softmax cancels a bias on keys. Its gradient would be pure rounding error, which Adam scales up to full size.
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width)
        self.out = nn.Linear(width, width)
        for projection in (self.query, self.key, self.value):
            nn.init.xavier_uniform_(projection.weight, gain=2**-0.5)
        nn.init.xavier_uniform_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def keys_and_values(self, x: Tensor) -> Tensor:
        """(2, batch, heads, positions, head size)"""
        return torch.stack([part(x).unflatten(2, (self.heads, -1)).transpose(1, 2) for part in (self.key, self.value)])

    def forward(
        self, x: Tensor, real: Tensor | None, rate: float, source: Tensor | None = None, past: Past | None = None
    ) -> Tensor:
        """Attend to `source`'s keys and values, or else to `x`: to its `real` positions, or without them causally."""
        x = self.norm(x)
        if source is None:
            source = self.keys_and_values(x)
            source = past.extend(source) if past else source
        keys, values = source.unbind()
        # A clip's beams stand in a row like positions, so they share one copy of its keys.
        queries = self.query(x).view(len(keys), -1, self.heads, keys.shape[3]).transpose(1, 2)
        mixed = attend(queries, keys, values, real, rate)
        return self.out(mixed.transpose(1, 2).reshape(x.shape))


class Block(nn.Module):
    """A pre-norm Transformer layer; with `cross`, a decoder's."""

    def __init__(self, shape: Architecture, *, cross: bool = False) -> None:
        super().__init__()
        width, feed_forward, heads = shape.width, shape.feed_forward, shape.heads
        self.activation = F.relu if shape.activation == "relu" else F.silu
        self.attention = Attention(width, heads)
        self.cross = Attention(width, heads) if cross else None
        self.local = Local(width, shape.local_kernel) if shape.local_kernel and not cross else None
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, feed_forward)
        self.contract = nn.Linear(feed_forward, width)

    def forward(
        self, x: Tensor, real: Tensor, noise: Noise, source: Tensor | None = None, past: Past | None = None
    ) -> Tensor:
        """`real` marks the speech's frames: those of `x` in the encoder, those of `source` in the decoder."""
        if self.local:
            x = x + dropout(self.local(x, real), noise.outer)
        x = x + dropout(self.attention(x, None if self.cross else real, noise.inner, past=past), noise.outer)
        if self.cross:
            x = x + dropout(self.cross(x, real, noise.inner, source), noise.outer)
        hidden = dropout(self.activation(self.expand(self.norm(x)), inplace=True), noise.inner)
        return x + dropout(self.contract(hidden), noise.outer)
