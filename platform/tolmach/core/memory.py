"""What a decoder remembers during a search: keys and values that all of a clip's hypotheses share, and none copies.

A clip's hypotheses stand in a row like positions. Every token that any of them ever held stays where it was written,
and a mask shows each hypothesis its own ancestors. A CPU sweeps out the tokens that none descends from.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from tolmach.core.attention import Attention, Scope, attend, attend_by_products, hiding
from tolmach.core.cpu import fast_products, for_few_rows, gains, onednn
from tolmach.core.graphs import Recording
from tolmach.core.model import Decoder, Encoded, has_flash

_FIRST_ROOM = 160
_FEW_CLIPS = 32  # fewer take a GPU no less time
_MANY_REQUESTS = 4  # with fewer, the fused kernel is the faster
_STEPS_BETWEEN_SWEEPS = 4


class _Seen(NamedTuple):
    """One layer's view of one step."""

    store: Tensor  # (2, clips, heads, positions, head size)
    bias: Tensor  # (clips, 1, hypotheses or 1, positions)
    slots: Tensor | None  # the positions that this step's keys and values are written to

    def mix(self, layer: Attention, x: Tensor, rate: float) -> Tensor:
        keys, values = self.store[:, :, :, : self.bias.shape[3]].unbind()
        shape = (len(keys), -1, layer.heads, keys.shape[3])
        if self.slots is not None:
            for room, part in ((keys, layer.key), (values, layer.value)):
                room.index_copy_(2, self.slots, part(x).view(shape).transpose(1, 2))
        queries = layer.query(x).view(shape)
        if has_flash(x.device) and queries.dtype == torch.float32:
            from tolmach.core.flash import recall

            return recall(queries, keys, values, self.bias).view(x.shape)
        return attend(queries.transpose(1, 2), keys, values, self.bias).transpose(1, 2).reshape(x.shape)


class _Shared(NamedTuple):
    """One layer's view of the speech on a CPU, where a clip's keys are read once for all its target languages."""

    store: Tensor  # (2, clips, heads, positions, head size)
    bias: Tensor  # (clips, 1, 1, positions)
    seats: Tensor  # (requests,), each one's place among (clips, `width`)
    width: int

    def mix(self, layer: Attention, x: Tensor, rate: float) -> Tensor:
        (keys, values), queries = self.store, layer.query(x).view(len(self.seats), -1)
        seated = queries.new_zeros(len(keys) * self.width, queries.shape[1]).index_copy_(0, self.seats, queries)
        seated = seated.view(len(keys), -1, layer.heads, keys.shape[3]).transpose(1, 2)
        if len(self.seats) >= _MANY_REQUESTS and gains(x.device, x.shape[1]):
            with onednn(True):
                mixed = attend_by_products(seated, keys, values, self.bias)
        else:
            mixed = attend(seated, keys, values, self.bias)
        return mixed.transpose(1, 2).reshape(-1, queries.shape[1]).index_select(0, self.seats).view(x.shape)


def _predict(
    decoder: Decoder,
    said: list[Tensor],
    heard: Sequence[Scope],
    tokens: Tensor,
    signal: Tensor,
    slots: Tensor,
    bias: Tensor,
) -> Tensor:
    scopes = zip((_Seen(store, bias, slots) for store in said), heard, strict=True)
    return decoder.predict(tokens.flatten(), signal, scopes).view(*tokens.shape, -1)


class Memory:
    """One decoder's, for a search on the rows `clips` of `speech`. A row may come once for each target language."""

    def __init__(self, decoder: Decoder, speech: Encoded, clips: Tensor, longest: int, prompt: int = 2) -> None:
        self._decoder, self._position = for_few_rows(decoder, decoder.shape.width), 0
        self._signals = decoder.signals(longest)
        self._unrecorded = prompt + 1  # a step of all hypotheses loads the kernels
        heard, rows = clips.unique(return_inverse=True)
        real = speech.layout.real()[heard]
        slots = (speech.layout.starts[heard, None] + torch.arange(real.shape[1], device=clips.device)) * real
        states = speech.states.index_select(0, slots.flatten())
        crosses = [block.cross for block in decoder.blocks if isinstance(block.cross, Attention)]
        projected = (cross.project(states, cross.key, cross.value).unflatten(0, slots.shape) for cross in crosses)
        with fast_products(states.device, decoder.shape.width):
            stores = (both.permute(2, 0, 3, 1, 4) for both in projected)
            self._heard = [both.contiguous() if rows.is_cpu else both.index_select(1, rows) for both in stores]
        self._audible = hiding((real if rows.is_cpu else real[rows])[:, None, None], self._heard[0].dtype)
        self._rows = rows if rows.is_cpu else None  # each request's place in those; on a GPU, its own
        room = (2, len(rows), decoder.shape.heads, _FIRST_ROOM, self._heard[0].shape[4])
        self._said = [both.new_zeros(room) for both in self._heard]
        self._scopes = self._listen()
        self._recording: Recording | None = None
        self._ancestors = real.new_empty(len(clips), 1, 0)  # (clips, hypotheses, positions)

    def next(self, tokens: Tensor) -> Tensor:
        """Log-probabilities (clips, hypotheses, vocabulary), once each hypothesis has got its token of `tokens`."""
        clips, hypotheses = tokens.shape
        itself = torch.eye(hypotheses, dtype=torch.bool, device=tokens.device).expand(clips, -1, -1)
        self._ancestors = torch.cat([self._ancestors, itself], 2)
        stop, room = self._ancestors.shape[2], self._said[0].shape[3]
        if stop > room:
            self._recording, more = None, max(room, -(-hypotheses // _FIRST_ROOM) * _FIRST_ROOM)
            for number, said in enumerate(self._said):
                self._said[number] = F.pad(said, (0, 0, 0, more))
            room += more
        replays = tokens.is_cuda and self._position >= self._unrecorded
        bias = hiding(F.pad(self._ancestors[:, None], (0, (room - stop) * replays)), self._audible.dtype)
        inputs = (
            tokens,
            self._signals[self._position],
            torch.arange(stop - hypotheses, stop, device=bias.device),
            bias,
        )
        self._position += 1
        step: Callable[..., Tensor] = functools.partial(_predict, self._decoder, self._said, self._scopes)
        if replays:
            # A recording goes on computing for clips that have finished, until they are half of all.
            recorded = self._recording.inputs[0].shape if self._recording else (0, 0)
            if not self._recording or recorded[1] != hypotheses or 2 * clips <= recorded[0] > _FEW_CLIPS:
                self._recording = Recording(step, inputs)
            step = self._recording
        return step(*inputs).float().log_softmax(2)

    def follow(self, parents: Tensor) -> None:
        """Go on with the hypotheses `parents` (clips, hypotheses)."""
        self._ancestors = self._ancestors.take_along_dim(parents[..., None], 1)
        if parents.is_cpu and self._position % _STEPS_BETWEEN_SWEEPS == 0:
            self._sweep()

    def shrink(self, count: int, holes: Tensor, movers: Tensor) -> None:
        """Keep the first `count` clips, once the `movers` beyond them have filled the `holes` among them."""
        speech = [*self._heard, self._audible[None]] if self._rows is None else [self._rows[None]]
        if len(holes):
            written = [said[:, :, :, : self._ancestors.shape[2]] for said in self._said]
            for store in (*speech, *written, self._ancestors[None]):
                store[:, holes] = store[:, movers]
        self._said, self._ancestors = [said[:, :count] for said in self._said], self._ancestors[:count]
        if self._rows is None:
            self._heard, self._audible = [heard[:, :count] for heard in self._heard], self._audible[:count]
        else:
            self._rows = self._rows[:count]
            wanted, rows = self._rows.unique(return_inverse=True)
            if 4 * len(wanted) <= 3 * len(self._audible):  # the others' speech is dropped when that repays a copy
                self._heard = [heard.index_select(1, wanted) for heard in self._heard]
                self._audible, self._rows = self._audible[wanted], rows
        self._scopes = self._listen()

    def _listen(self) -> Sequence[Scope]:
        if self._rows is None:
            return [_Seen(heard, self._audible, None) for heard in self._heard]
        earlier = (self._rows[:, None] == self._rows).tril(-1).sum(1)
        width = int(earlier.max()) + 1
        return [_Shared(heard, self._audible, self._rows * width + earlier, width) for heard in self._heard]

    def _sweep(self) -> None:
        """Close up the tokens that are no hypothesis's ancestor. Beams soon merge, so those are most of them."""
        alive = self._ancestors.any(1)
        order = (~alive).argsort(dim=1, stable=True)[:, : alive.sum(1).max()]
        clips, places = ((order != torch.arange(order.shape[1])) & alive.gather(1, order)).nonzero().T
        for said in self._said:
            said[:, clips, :, places] = said[:, clips, :, order[clips, places]]
        self._ancestors = self._ancestors.take_along_dim(order[:, None], 2)
