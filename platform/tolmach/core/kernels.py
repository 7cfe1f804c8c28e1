"""Triton kernels for attention over rows that lie end to end, by FlashAttention's method (Dao et al. 2022).

Clips make rows of a hundred or so states, for which the usual kernels spend most of their time on half-empty tiles of
128, on a gradient summed in fp32 in memory, and on random numbers. Here a program takes one head of one small tile.
Tensors are (positions, parts, heads, size), and a `*_step` is the distance between two positions.
"""

import triton
import triton.language as tl
from triton.language import tensor as Value

from tolmach.core import dropout

_MIXER = tl.constexpr(dropout.MIXER)
_LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def _task(
    tiles: Value, own_starts: Value, other_starts: Value, HEADS: tl.constexpr, TILE: tl.constexpr,
) -> tuple[Value, ...]:  # fmt: skip
    """This program's head, its tile's place in its row, and that row's start and length on either side."""
    tile, head = tl.program_id(0) // HEADS, tl.program_id(0) % HEADS
    row, first = tl.load(tiles + 2 * tile), tl.load(tiles + 2 * tile + 1) * TILE
    own, other = tl.load(own_starts + row), tl.load(other_starts + row)
    lengths = tl.load(own_starts + row + 1) - own, tl.load(other_starts + row + 1) - other
    return head, first, own.to(tl.int64), lengths[0], other.to(tl.int64), lengths[1]


@triton.jit
def _cells(
    tensor: Value, step: Value, start: Value, places: Value, length: Value, head: Value, SIZE: tl.constexpr,
) -> tuple[Value, Value]:  # fmt: skip
    columns = tl.arange(0, max(16, triton.next_power_of_2(SIZE)))
    inside = (places < length)[:, None] & (columns < SIZE)[None, :]
    return tensor + start * step + head * SIZE + (places[:, None] * step + columns[None, :]), inside


@triton.jit
def _read(
    tensor: Value, step: Value, start: Value, places: Value, length: Value, head: Value, SIZE: tl.constexpr,
) -> Value:  # fmt: skip
    cells, inside = _cells(tensor, step, start, places, length, head, SIZE)
    return tl.load(cells, inside, 0.0)


@triton.jit
def _write(
    values: Value, tensor: Value, step: Value, start: Value, places: Value, length: Value, head: Value,
    SIZE: tl.constexpr,
) -> None:  # fmt: skip
    cells, inside = _cells(tensor, step, start, places, length, head, SIZE)
    tl.store(cells, values.to(tensor.dtype.element_ty), inside)


@triton.jit
def _each(tensor: Value, total: Value, start: Value, places: Value, length: Value, head: Value) -> Value:
    """From a tensor (heads, total positions)."""
    return tl.load(tensor + head * total + start + places, places < length, 0)


@triton.jit(do_not_specialize=["total"])
def forward(
    queries: Value, keys: Value, values: Value, mixed: Value, log_sums: Value, query_lots: Value, key_lots: Value,
    tiles: Value, query_starts: Value, key_starts: Value, total: Value, QUERY_STEP: tl.constexpr,
    KEY_STEP: tl.constexpr, HEADS: tl.constexpr, SIZE: tl.constexpr, CAUSAL: tl.constexpr, THRESHOLD: tl.constexpr,
    GAIN: tl.constexpr, TILE: tl.constexpr, STRIDE: tl.constexpr,
) -> None:  # fmt: skip
    head, first, start, length, key_start, key_length = _task(tiles, query_starts, key_starts, HEADS, TILE)
    if first >= length:
        return
    here = first + tl.arange(0, TILE)
    q = _read(queries, QUERY_STEP, start, here, length, head, SIZE)
    lots = _each(query_lots, total, start, here, length, head)
    top, mass = tl.full([TILE], -float("inf"), tl.float32), tl.zeros([TILE], tl.float32)
    out = tl.zeros(q.shape, tl.float32)
    for begin in range(0, tl.minimum(key_length, first + TILE) if CAUSAL else key_length, STRIDE):
        there = begin + tl.arange(0, STRIDE)
        k = _read(keys, KEY_STEP, key_start, there, key_length, head, SIZE)
        v = _read(values, KEY_STEP, key_start, there, key_length, head, SIZE)
        seen = there[None, :] <= here[:, None] if CAUSAL else there[None, :] < key_length
        scores = tl.where(seen, tl.dot(q, k.T) * (SIZE**-0.5 * _LOG2_E), -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, fading = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
        top, mass = new_top, mass * fading + tl.sum(weights, 1)
        if GAIN != 1:
            others = _each(key_lots, 0, key_start, there, key_length, 0)
            weights = tl.where((lots[:, None] ^ others[None, :]) * _MIXER >= THRESHOLD, weights, 0.0)
        out = tl.dot(weights.to(v.dtype), v, out * fading[:, None])
    _write(out * (GAIN / mass)[:, None], mixed, HEADS * SIZE, start, here, length, head, SIZE)
    tl.store(log_sums + head * total + start + here, top + tl.log2(mass), here < length)


@triton.jit(do_not_specialize=["total"])
def backward_to_queries(
    queries: Value, keys: Value, values: Value, mixed: Value, log_sums: Value, query_lots: Value, key_lots: Value,
    tiles: Value, query_starts: Value, key_starts: Value, total: Value, d_mixed: Value, shifts: Value, d_queries: Value,
    QUERY_STEP: tl.constexpr, KEY_STEP: tl.constexpr, HEADS: tl.constexpr, SIZE: tl.constexpr, CAUSAL: tl.constexpr,
    THRESHOLD: tl.constexpr, GAIN: tl.constexpr, TILE: tl.constexpr, STRIDE: tl.constexpr,
) -> None:  # fmt: skip
    """It also leaves `shifts`, the part of softmax's gradient that a query's keys share, for `backward_to_keys`."""
    head, first, start, length, key_start, key_length = _task(tiles, query_starts, key_starts, HEADS, TILE)
    if first >= length:
        return
    here = first + tl.arange(0, TILE)
    q = _read(queries, QUERY_STEP, start, here, length, head, SIZE)
    d_out = _read(d_mixed, HEADS * SIZE, start, here, length, head, SIZE)
    shift = tl.sum(d_out.to(tl.float32) * _read(mixed, HEADS * SIZE, start, here, length, head, SIZE), 1)
    tl.store(shifts + head * total + start + here, shift, here < length)
    lots = _each(query_lots, total, start, here, length, head)
    log_sum = _each(log_sums, total, start, here, length, head)
    d_q = tl.zeros(q.shape, tl.float32)
    for begin in range(0, tl.minimum(key_length, first + TILE) if CAUSAL else key_length, STRIDE):
        there = begin + tl.arange(0, STRIDE)
        k = _read(keys, KEY_STEP, key_start, there, key_length, head, SIZE)
        v = _read(values, KEY_STEP, key_start, there, key_length, head, SIZE)
        seen = there[None, :] <= here[:, None] if CAUSAL else there[None, :] < key_length
        weights = tl.where(seen, tl.exp2(tl.dot(q, k.T) * (SIZE**-0.5 * _LOG2_E) - log_sum[:, None]), 0.0)
        d_weights = tl.dot(d_out, v.T)
        if GAIN != 1:
            others = _each(key_lots, 0, key_start, there, key_length, 0)
            d_weights = tl.where((lots[:, None] ^ others[None, :]) * _MIXER >= THRESHOLD, d_weights, 0.0)
        d_q = tl.dot((weights * (d_weights * GAIN - shift[:, None])).to(k.dtype), k, d_q)
    _write(d_q * SIZE**-0.5, d_queries, QUERY_STEP, start, here, length, head, SIZE)


@triton.jit(do_not_specialize=["total"])
def backward_to_keys(
    queries: Value, keys: Value, values: Value, mixed: Value, log_sums: Value, query_lots: Value, key_lots: Value,
    tiles: Value, query_starts: Value, key_starts: Value, total: Value, d_mixed: Value, shifts: Value, d_keys: Value,
    d_values: Value, QUERY_STEP: tl.constexpr, KEY_STEP: tl.constexpr, HEADS: tl.constexpr, SIZE: tl.constexpr,
    CAUSAL: tl.constexpr, THRESHOLD: tl.constexpr, GAIN: tl.constexpr, TILE: tl.constexpr, STRIDE: tl.constexpr,
) -> None:  # fmt: skip
    """Queries beyond the row are read as zeros with no gradient, so they add nothing."""
    head, first, key_start, key_length, start, length = _task(tiles, key_starts, query_starts, HEADS, TILE)
    if first >= key_length:
        return
    there = first + tl.arange(0, TILE)
    k = _read(keys, KEY_STEP, key_start, there, key_length, head, SIZE)
    v = _read(values, KEY_STEP, key_start, there, key_length, head, SIZE)
    others = _each(key_lots, 0, key_start, there, key_length, 0)
    d_k, d_v = tl.zeros(k.shape, tl.float32), tl.zeros(k.shape, tl.float32)
    for begin in range(first if CAUSAL else 0, length, STRIDE):
        here = begin + tl.arange(0, STRIDE)
        q = _read(queries, QUERY_STEP, start, here, length, head, SIZE)
        d_out = _read(d_mixed, HEADS * SIZE, start, here, length, head, SIZE)
        log_sum = _each(log_sums, total, start, here, length, head)
        weights = tl.exp2(tl.dot(k, q.T) * (SIZE**-0.5 * _LOG2_E) - log_sum[None, :])  # (keys, queries)
        if CAUSAL:
            weights = tl.where(there[:, None] <= here[None, :], weights, 0.0)
        kept, d_weights = weights, tl.dot(v, d_out.T)
        if GAIN != 1:
            keep = (
                others[:, None] ^ _each(query_lots, total, start, here, length, head)[None, :]
            ) * _MIXER >= THRESHOLD
            kept, d_weights = tl.where(keep, kept, 0.0), tl.where(keep, d_weights, 0.0)
        d_v = tl.dot(kept.to(v.dtype), d_out, d_v)
        shift = _each(shifts, total, start, here, length, head)
        d_k = tl.dot((weights * (d_weights * GAIN - shift[None, :])).to(q.dtype), q, d_k)
    _write(d_k * SIZE**-0.5, d_keys, KEY_STEP, key_start, there, key_length, head, SIZE)
    _write(d_v * GAIN, d_values, KEY_STEP, key_start, there, key_length, head, SIZE)


@triton.jit(do_not_specialize=["count", "length", "bias_clip_step", "bias_query_step"])
def recall(
    queries: Value, keys: Value, values: Value, bias: Value, mixed: Value, count: Value, length: Value,
    head_step: Value, bias_clip_step: Value, bias_query_step: Value, HEADS: tl.constexpr, SIZE: tl.constexpr,
    TILE: tl.constexpr, STRIDE: tl.constexpr,
) -> None:  # fmt: skip
    """A step of a search, as exact as fp32: `count` queries for each clip, and keys (clips, heads, positions, size).

    Keys that `bias` hides from all of a clip's queries, which most of a beam's are, are not read. Each sees the first.
    """
    both, here = tl.program_id(0).to(tl.int64), tl.program_id(1) * TILE + tl.arange(0, TILE)
    clip, head = both // HEADS, both % HEADS
    q = _read(queries, HEADS * SIZE, clip * count, here, count, head, SIZE) * (SIZE**-0.5 * _LOG2_E)
    top, mass = tl.full([TILE], -float("inf"), tl.float32), tl.zeros([TILE], tl.float32)
    out = tl.zeros(q.shape, tl.float32)
    bias += clip * bias_clip_step + tl.minimum(here, count - 1)[:, None] * bias_query_step
    for begin in range(0, length, STRIDE):
        there = begin + tl.arange(0, STRIDE)
        hidden = tl.load(bias + there[None, :], there[None, :] < length, -float("inf"))
        if tl.max(hidden) == 0:
            wanted = tl.where(tl.max(hidden, 0) == 0, length, 0)
            k = _read(keys + both * head_step, SIZE, 0, there, wanted, 0, SIZE)
            v = _read(values + both * head_step, SIZE, 0, there, wanted, 0, SIZE)
            scores = tl.dot(q, k.T, input_precision="tf32x3") + hidden
            new_top = tl.maximum(top, tl.max(scores, 1))
            weights, fading = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
            top, mass = new_top, mass * fading + tl.sum(weights, 1)
            out = out * fading[:, None] + tl.dot(weights, v, input_precision="tf32x3")
    _write(out / mass[:, None], mixed, HEADS * SIZE, clip * count, here, count, head, SIZE)
