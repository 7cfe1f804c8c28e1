"""The parts of the Transformer. One block serves the encoder and the decoder."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from tolmach.config import Architecture
from tolmach.core.attention import Attention, Scope
from tolmach.core.dropout import Noise, dropout
from tolmach.core.feed_forward import FEWEST_ROWS, FeedForward
from tolmach.core.layout import Layout


class Undrawn(TorchFunctionMode):
    """Leaves out the drawing of initial weights, which would take time and use up the caller's seed."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function.__name__ in ("uniform_", "normal_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        return function(*args, **kwargs or {})


def _gelu(x: Tensor, inplace: bool) -> Tensor:
    return F.gelu(x)


_ACTIVATIONS: dict[str, Callable[..., Tensor]] = {"relu": F.relu, "silu": F.silu, "gelu": _gelu}


def sinusoids(start: int, length: int, width: int, device: torch.device) -> Tensor:
    """Positions (length, width) as fairseq has them: all sines, then all cosines, counted from 2."""
    half = width // 2
    rates = torch.exp(torch.arange(half, device=device) * (-math.log(10_000) / (half - 1)))
    angles = torch.arange(start + 2, start + 2 + length, device=device)[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], 1)


class Halving(nn.Module):
    """A gated convolution of stride 2, as one matrix product over windows of frames."""

    KERNEL = 5

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.project = nn.Linear(self.KERNEL * inputs, 2 * outputs)

    @classmethod
    def windows(cls, layout: Layout, scale: int, starts: Tensor, lengths: Tensor) -> Tensor:
        """The frames that `scale` outputs for each position of `layout` read, counted from 1; outside their clip, 0."""
        steps = torch.arange(max(scale, cls.KERNEL), device=starts.device)
        centres = 2 * (layout.place[:, None] * scale + steps[:scale])
        taps = centres[..., None] + (steps[: cls.KERNEL] - cls.KERNEL // 2)  # (positions, scale, kernel)
        inside = (taps >= 0) & (taps < lengths[layout.row, None, None])
        return ((taps + starts[layout.row, None, None] + 1) * inside).flatten()

    def forward(self, x: Tensor, windows: Tensor) -> Tensor:
        return F.glu(self.project(F.pad(x, (0, 0, 1, 0)).index_select(0, windows).view(-1, self.project.in_features)))


class Local(nn.Module):
    """A gated depthwise convolution over neighbouring frames, which attention takes long to learn from little data."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.gate = nn.Linear(width, 2 * width)
        self.taps = nn.Parameter(torch.empty(kernel, width).uniform_(-(kernel**-0.5), kernel**-0.5))
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        x = layout.spread(F.glu(self.gate(self.norm(x))))
        taps = self.taps.T[:, None, None]  # (width, 1, 1, kernel)
        x = x.transpose(1, 2)[:, :, None]
        if x.is_cuda:  # with channels last, cuDNN would be chosen, which makes a plan for each new shape
            x, taps = x.contiguous(), taps.contiguous()
        x = F.conv2d(x, taps, padding=(0, len(self.taps) // 2), groups=len(taps))
        return self.out(F.silu(layout.gather(x[:, :, 0].transpose(1, 2))))


class Block(nn.Module):
    """A pre-norm Transformer layer; with `cross`, a decoder's."""

    def __init__(self, shape: Architecture, *, cross: bool = False) -> None:
        super().__init__()
        width, feed_forward, heads = shape.width, shape.feed_forward, shape.heads
        self.activation = _ACTIVATIONS[shape.activation]
        self.attention = Attention(width, heads)
        self.cross = Attention(width, heads) if cross else None
        self.local = Local(width, shape.local_kernel) if shape.local_kernel and not cross else None
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, feed_forward)
        self.contract = nn.Linear(feed_forward, width)

    def forward(
        self, x: Tensor, noise: Noise, own: Scope, speech: Scope | None = None, layout: Layout | None = None
    ) -> Tensor:
        """`x` is (positions, width). A decoder's block needs `speech`, and an encoder's its `layout`."""
        if self.local:
            x = x + dropout(self.local(x, layout), noise.outer)
        x = x + dropout(self.attention(x, own, noise.inner), noise.outer)
        if self.cross and speech is not None:
            x = x + dropout(self.cross(x, speech, noise.inner), noise.outer)
        return x + dropout(self._feed_forward(self.norm(x), noise.inner), noise.outer)

    def _feed_forward(self, x: Tensor, rate: float) -> Tensor:
        plain = self.activation is F.relu and isinstance(self.expand, nn.Linear)
        if x.is_cpu and plain and (x.requires_grad or len(x) > FEWEST_ROWS):
            return FeedForward.apply(x, rate, *self.expand.parameters(), *self.contract.parameters())
        return self.contract(dropout(self.activation(self.expand(x), inplace=True), rate))
