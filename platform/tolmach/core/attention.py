"""Attention, and what a position may attend to."""

import math
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tolmach.core.cpu import onednn, uses_onednn
from tolmach.core.dropout import dropout
from tolmach.core.layout import Layout


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None, rate: float = 0.0) -> Tensor:
    """Attention with a `bias` on its scores or, without one, causal. All are (rows, heads, positions, size)."""
    if queries.device.type != "cpu":
        return F.scaled_dot_product_attention(queries, keys, values, bias, dropout_p=rate, is_causal=bias is None)
    if not (rate or queries.dtype == torch.bfloat16 or (queries.requires_grad and uses_onednn())):
        with onednn(False):
            return F.scaled_dot_product_attention(queries, keys, values, bias, is_causal=bias is None)
    # On a CPU the fused kernel has no dropout, and through oneDNN it takes several times as long as plain products.
    return attend_by_products(queries, keys, values, bias, rate)


def attend_by_products(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None, rate: float = 0.0) -> Tensor:
    scores = (queries * queries.shape[3] ** -0.5) @ keys.transpose(2, 3)
    scores += scores.new_full(scores.shape[2:], -math.inf).triu(1) if bias is None else bias
    return dropout(scores.softmax(3), rate) @ values


def hiding(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """The bias that hides every key that is not `visible`."""
    return torch.where(visible, 0.0, -math.inf).to(dtype)


class Scope(Protocol):
    """The keys and values that a layer's queries see."""

    def mix(self, layer: "Attention", x: Tensor, rate: float) -> Tensor: ...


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

    def project(self, x: Tensor, *parts: nn.Linear) -> Tensor:
        """Several projections in one product: (positions, parts, heads, head size)."""
        biases: list[Tensor] = [x.new_zeros(x.shape[1]) if part.bias is None else part.bias for part in parts]
        joined = F.linear(x, torch.cat([part.weight for part in parts]), torch.cat(biases))
        return joined.unflatten(1, (len(parts), self.heads, -1))

    def parts(self, x: Tensor, source: Tensor | None) -> list[Tensor]:
        """The queries of `x` and the keys and values of `source`; or, without that, all three of `x` in one tensor."""
        if source is None:
            return [self.project(x, self.query, self.key, self.value)]
        return [self.query(x).unflatten(1, (1, self.heads, -1)), self.project(source, self.key, self.value)]

    def forward(self, x: Tensor, scope: Scope, rate: float) -> Tensor:
        return self.out(scope.mix(self, self.norm(x), rate))


class Packed(NamedTuple):
    """Whole rows, end to end. Each attends to itself or, given a `source`, to its row of that."""

    queries: Layout
    keys: Layout
    source: Tensor | None
    causal: bool
    weights: Tensor | None = None  # (keys,), how many keys each one stands for

    def mix(self, layer: Attention, x: Tensor, rate: float) -> Tensor:
        spread = map(Layout.spread, (self.queries, self.keys), layer.parts(x, self.source))
        queries, keys, values = [part.transpose(1, 2) for joined in spread for part in joined.unbind(2)]
        bias = None if self.causal else hiding(self.keys.real()[:, None, None], queries.dtype)
        if bias is not None and self.weights is not None:
            bias = bias + self.keys.spread(self.weights.log().to(bias.dtype))[:, None, None]
        return self.queries.gather(attend(queries, keys, values, bias, rate).transpose(1, 2)).flatten(1)
