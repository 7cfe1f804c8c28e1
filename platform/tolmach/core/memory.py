"""What a decoder remembers during a search: keys and values that all of a clip's hypotheses share, and none copies.

A clip's hypotheses stand in a row like positions. Every token that any of them ever held stays where it was written,
and a mask shows each hypothesis its own ancestors.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from tolmach.core.attention import Attention, attend, hiding
from tolmach.core.layers import sinusoids
from tolmach.core.model import Decoder, Encoded

_FIRST_ROOM = 128


class _Seen(NamedTuple):
    """One layer's view of one step."""

    store: Tensor  # (2, clips, heads, positions, head size)
    bias: Tensor  # (clips, 1, hypotheses or 1, positions)
    writes: bool  # the last positions are this step's, and still empty

    def mix(self, layer: Attention, x: Tensor, rate: float) -> Tensor:
        keys, values = self.store.unbind()
        shape = (len(keys), -1, layer.heads, keys.shape[3])
        queries = layer.query(x).view(shape).transpose(1, 2)
        if self.writes:
            for room, part in ((keys, layer.key), (values, layer.value)):
                room[:, :, -queries.shape[2] :] = part(x).view(shape).transpose(1, 2)
        return attend(queries, keys, values, self.bias).transpose(1, 2).reshape(x.shape)


class Memory:
    """One decoder's, for a search on the rows `clips` of `speech`. A row may come once for each target language."""

    def __init__(self, decoder: Decoder, speech: Encoded, clips: Tensor, longest: int) -> None:
        self._decoder, self._position = decoder, 0
        self._signals = sinusoids(0, longest, decoder.shape.width, clips.device)
        heard, rows = clips.unique(return_inverse=True)
        real = speech.layout.real()[heard]
        slots = (speech.layout.starts[heard, None] + torch.arange(real.shape[1], device=clips.device)) * real
        states = speech.states.index_select(0, slots.flatten())
        crosses = [block.cross for block in decoder.blocks if isinstance(block.cross, Attention)]
        projected = (cross.project(states, cross.key, cross.value).unflatten(0, slots.shape) for cross in crosses)
        self._heard = [both.permute(2, 0, 3, 1, 4).index_select(1, rows) for both in projected]
        self._audible = hiding(real[rows, None, None], self._heard[0].dtype)
        self._said = [both.new_empty(*both.shape[:3], _FIRST_ROOM, both.shape[4]) for both in self._heard]
        self._ancestors = real.new_empty(len(clips), 1, 0)  # (clips, hypotheses, positions)

    def next(self, tokens: Tensor) -> Tensor:
        """Log-probabilities (clips, hypotheses, vocabulary), once each hypothesis has got its token of `tokens`."""
        clips, hypotheses = tokens.shape
        itself = torch.eye(hypotheses, dtype=torch.bool, device=tokens.device).expand(clips, -1, -1)
        self._ancestors = torch.cat([self._ancestors, itself], 2)
        if (stop := self._ancestors.shape[2]) > self._said[0].shape[3]:
            for number, said in enumerate(self._said):
                self._said[number] = said.new_empty(*said.shape[:3], stop * 3 // 2, said.shape[4])
                self._said[number][:, :, :, : said.shape[3]] = said
        bias = hiding(self._ancestors[:, None], self._audible.dtype)
        scopes = [
            (_Seen(said[:, :, :, :stop], bias, True), _Seen(heard, self._audible, False))
            for said, heard in zip(self._said, self._heard, strict=True)
        ]
        logits = self._decoder.predict(tokens.flatten(), self._signals[self._position], scopes)
        self._position += 1
        return logits.float().log_softmax(1).view(clips, hypotheses, -1)

    def follow(self, parents: Tensor) -> None:
        """Go on with the hypotheses `parents` (clips, hypotheses)."""
        self._ancestors = self._ancestors.take_along_dim(parents[..., None], 1)

    def shrink(self, count: int, holes: Tensor, movers: Tensor) -> None:
        """Keep the first `count` clips, once the `movers` beyond them have filled the `holes` among them."""
        if len(holes):
            written = [said[:, :, :, : self._ancestors.shape[2]] for said in self._said]
            for store in (*self._heard, *written, self._audible[None], self._ancestors[None]):
                store[:, holes] = store[:, movers]
        self._heard, self._said = ([store[:, :count] for store in stores] for stores in (self._heard, self._said))
        self._audible, self._ancestors = self._audible[:count], self._ancestors[:count]
