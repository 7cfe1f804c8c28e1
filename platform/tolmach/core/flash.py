"""Attention without padding, on a GPU: the kernels as one operator with its gradient. Importing this needs Triton."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from tolmach.core import dropout, kernels
from tolmach.core.attention import Attention
from tolmach.core.layout import Layout

_TILE, _FEW = 64, 16
_LAUNCH = {"STRIDE": 32, "num_warps": 4, "num_stages": 3}  # the fastest on an H100
_RECALL = {"STRIDE": 32, "num_warps": 2}


def _tiles(layout: Layout) -> Tensor:
    """(tiles, 2): each tile's row, and its number in the row. The spare ones lie past the end of the last row."""
    counts = (layout.lengths + _TILE - 1) // _TILE
    stops, numbers = counts.cumsum(0), torch.arange(len(layout.row) // _TILE + len(counts), device=counts.device)
    row = torch.searchsorted(stops, numbers, right=True).clamp(max=len(counts) - 1)
    return torch.stack([row, numbers - (stops - counts)[row]], 1).int()


class Tiled(NamedTuple):
    """The same scope as `Packed`."""

    rows: list[Tensor]  # the tiles of the queries and of the keys, then their starts
    source: Tensor | None
    causal: bool

    @classmethod
    def of(cls, queries: Layout, keys: Layout, source: Tensor | None, causal: bool) -> "Tiled":
        return cls([_tiles(queries), _tiles(keys), queries.starts, keys.starts], source, causal)

    def mix(self, layer: Attention, x: Tensor, rate: float) -> Tensor:
        parts = layer.parts(x, self.source)
        lots = [dropout.lots((layer.heads, len(x)), x.device), dropout.lots((len(parts[-1]),), x.device)]
        return attention(parts, lots, self.rows, self.causal, rate)[0].flatten(1)


def _launch(kernel: Any, saved: list[Tensor], tiles: Tensor, causal: bool, rate: float, *more: Tensor) -> None:
    *parts, mixed, log_sums, query_lots, key_lots, _, _, query_starts, key_starts = saved
    total, heads, size = mixed.shape
    kernel[(len(tiles) * heads,)](
        *_split(parts), mixed, log_sums, query_lots, key_lots, tiles, query_starts, key_starts, total, *more,
        parts[0].stride(0), parts[-1].stride(0), heads, size, causal, dropout.threshold(rate), 1 / (1 - rate), _TILE,
        **_LAUNCH,
    )  # fmt: skip


def _split(parts: list[Tensor]) -> list[Tensor]:
    return [part for joined in parts for part in joined.unbind(1)]


def _outputs(parts: list[Tensor], *_: Any) -> tuple[Tensor, Tensor]:
    total, _one, heads, size = parts[0].shape  # `len` would fix the size, and every new one be compiled anew
    return parts[0].new_empty(total, heads, size), parts[0].new_empty(heads, total, dtype=torch.float32)


def _gradients(d_mixed: Tensor, saved: list[Tensor], *_: Any) -> list[Tensor]:
    return [part.new_empty(part.shape) for part in saved[:-8]]


@torch.library.custom_op("tolmach::attention", mutates_args=())
def attention(
    parts: list[Tensor], lots: list[Tensor], rows: list[Tensor], causal: bool, rate: float
) -> tuple[Tensor, Tensor]:
    """The mixed values, and the log of each softmax's sum. `parts`, as `Attention.parts` gives them, are contiguous."""
    outputs = _outputs(parts)
    _launch(kernels.forward, [*parts, *outputs, *lots, *rows], rows[0], causal, rate)
    return outputs


@torch.library.custom_op("tolmach::attention_backward", mutates_args=())
def _attention_backward(d_mixed: Tensor, saved: list[Tensor], causal: bool, rate: float) -> list[Tensor]:
    gradients, shifts, d_mixed = _gradients(d_mixed, saved), torch.empty_like(saved[-7]), d_mixed.contiguous()
    d_queries, d_keys, d_values = _split(gradients)
    _launch(kernels.backward_to_queries, saved, saved[-4], causal, rate, d_mixed, shifts, d_queries)
    _launch(kernels.backward_to_keys, saved, saved[-3], causal, rate, d_mixed, shifts, d_keys, d_values)
    return gradients


def _remember(ctx: Any, inputs: Any, output: tuple[Tensor, Tensor]) -> None:
    parts, lots, rows, *ctx.settings = inputs
    ctx.save_for_backward(*parts, *output, *lots, *rows)


def _backward(ctx: Any, d_mixed: Tensor, _: Tensor) -> tuple[Any, ...]:
    return _attention_backward(d_mixed, list(ctx.saved_tensors), *ctx.settings), [None] * 2, [None] * 4, None, None


attention.register_fake(_outputs)
attention.register_autograd(_backward, setup_context=_remember)
_attention_backward.register_fake(_gradients)


def recall(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    """`attend` for a search's few queries, which come and go as (clips, hypotheses, heads, size)."""
    (clips, count, heads, size), mixed = queries.shape, torch.empty_like(queries)
    bias = bias.expand(-1, -1, count, -1)
    steps = (keys.stride(1), bias.stride(0), bias.stride(2))
    with torch.cuda.device_of(queries):
        launch = kernels.recall[(clips * heads, -(-count // _FEW))]
        launch(queries, keys, values, bias, mixed, count, bias.shape[3], *steps, heads, size, _FEW, **_RECALL)
    return mixed
