"""Whisper in Tolmach's own layers, so that it learns in the same loop and is searched by the same search.

Whisper pads every clip to 30 seconds, and cannot do without that: half of its decoder's attention goes to the padding,
mostly to a few positions. In training, a sample of the padding's states stands in for all. Each is drawn in proportion
to the attention that it gets, and weighs as much as those that it replaces. Decoding uses all 30 seconds.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from tolmach.config import Architecture
from tolmach.core.attention import Attention, Packed
from tolmach.core.dropout import QUIET, Noise, dropout
from tolmach.core.layers import Block
from tolmach.core.layout import Extent, Layout
from tolmach.core.model import Decoder, Encoded, Model

STATES = 1500  # in 30 seconds
FRAMES = 2 * STATES
_FFT, _HOP = 400, 160
_MARGIN = 16  # states after the speech that stand for themselves
_DRAWS = 128
_EVEN_SHARE = 0.2  # of the draws, which are spread over all positions alike
_PROBE_FRAMES, _PROBE_TOKENS = 200, range(256, 272)


class _Encoder(nn.Module):
    filters: Tensor  # (mels, frequencies)

    def __init__(self, shape: Architecture, filters: Tensor) -> None:
        super().__init__()
        self.register_buffer("filters", filters, persistent=False)
        self.conv1 = nn.Conv1d(len(filters), shape.width, 3, padding=1)
        self.conv2 = nn.Conv1d(shape.width, shape.width, 3, stride=2, padding=1)
        self.positions = nn.Parameter(torch.empty(STATES, shape.width), requires_grad=False)
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.encoder_layers))
        self.norm = nn.LayerNorm(shape.width)

    def forward(self, waves: Tensor, layout: Layout, places: Tensor, weights: Tensor | None, noise: Noise) -> Encoded:
        x = F.gelu(self.conv2(F.gelu(self.conv1(self._log_mels(waves))))).mT
        # So far all the padding is alike, but for its last state, which has seen the convolutions' edge.
        alike = torch.where(places == STATES - 1, -1, places.clamp(max=layout.longest - 2))
        x = dropout(x[layout.row, alike] + self.positions[places], noise.outer)
        own = Packed(layout, layout, None, False, weights)
        for block in self.blocks:
            x = block(x, noise, own)
        return Encoded(self.norm(x), layout, weights)

    def _log_mels(self, waves: Tensor) -> Tensor:
        """From (clips, samples) to (clips, mels, frames)."""
        with torch.autocast(waves.device.type, enabled=False):
            spectrum = torch.stft(waves, _FFT, _HOP, window=torch.hann_window(_FFT).to(waves), return_complex=True)
            levels = (self.filters @ spectrum[..., :-1].abs().square()).clamp(min=1e-10).log10()
        return torch.maximum(levels, levels.amax((1, 2), keepdim=True) - 8) / 4 + 1


class _Decoder(Decoder):
    def __init__(self, shape: Architecture, tokens: int, longest: int) -> None:
        super().__init__(shape, tokens)
        self.scale, self.positions = 1, nn.Parameter(torch.empty(longest, shape.width))
        self.embedding.padding_idx = None

    def signals(self, length: int) -> Tensor:
        return self.positions[:length]


class _Watched(NamedTuple):
    """One clip's states, and a record of the attention that each gets."""

    scope: Packed
    shares: list[Tensor]

    def mix(self, layer: Attention, x: Tensor, rate: float) -> Tensor:
        queries, keys = (part[:, 0].transpose(0, 1) for part in layer.parts(x, self.scope.source))
        self.shares.append((queries @ keys.mT * keys.shape[2] ** -0.5).softmax(2).mean((0, 1)))
        return self.scope.mix(layer, x, rate)


class Whisper(Model):
    prompt_length = 4
    _places: Tensor
    _weights: Tensor

    def __init__(self, shape: Architecture, tokens: int, longest: int, filters: Tensor) -> None:
        super().__init__(shape, tokens)
        self.encoder, self.decoder = _Encoder(shape, filters), _Decoder(shape, tokens, longest)  # type: ignore[assignment]
        self._stand_in(torch.arange(STATES), torch.ones(STATES))

    def states_for(self, frames: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.minimum(STATES, -(-frames // 2) + _MARGIN + len(self._places))

    def encode(self, inputs: Tensor, frames: Tensor, layout: Layout, noise: Noise = QUIET) -> Encoded:
        waves = nn.utils.rnn.pad_sequence(list(inputs.split(frames.tolist())), batch_first=True).flatten(1)
        waves = F.pad(waves, (0, 2 * layout.longest * _HOP - waves.shape[1]))
        if len(layout.row) == STATES * len(frames):
            return self.encoder(waves, layout, layout.place, None, noise)
        own = torch.where(layout.lengths < STATES, layout.lengths - len(self._places), STATES)[layout.row]
        number, is_own = (layout.place - own).clamp(min=0), layout.place < own
        places, weights = self._places[number], self._weights[number] * (self._places[number] >= own)
        return self.encoder(waves, layout, layout.place.where(is_own, places), weights.where(~is_own, 1), noise)

    def hear(self, rows: Sequence[NDArray[Any]]) -> Encoded:
        return super().hear([np.pad(row, ((0, FRAMES - len(row)), (0, 0))) for row in rows])

    @torch.no_grad()
    def shorten_padding(self) -> None:
        """Draw the stand-ins, by where the decoder looks when it hears two seconds of noise."""
        speech = self.hear([np.random.default_rng(0).normal(0, 0.05, (_PROBE_FRAMES, _HOP)).astype(np.float32)])
        tokens = torch.tensor(_PROBE_TOKENS, device=self.device)
        text = Layout.of(tokens.new_tensor([len(tokens)]), Extent(len(tokens), len(tokens)))
        watched = _Watched(Packed(text, speech.layout, speech.states, False), [])
        scopes = [(Packed(text, text, None, True), watched)] * self.shape.decoder_layers
        self.decoder.predict(tokens, self.decoder.signals(len(tokens)), scopes)
        shares = torch.stack(watched.shares).mean(0).double()
        shares[: _PROBE_FRAMES // 2 + _MARGIN] = 0
        draws = ((1 - _EVEN_SHARE) * shares / shares.sum() + _EVEN_SHARE / STATES) * _DRAWS
        places = torch.searchsorted(draws.cumsum(0), torch.arange(_DRAWS, device=self.device) + 0.5).unique()
        self._stand_in(places, 1 / draws[places].clamp(max=1).float())

    def _stand_in(self, places: Tensor, weights: Tensor) -> None:
        self.register_buffer("_places", places, persistent=False)
        self.register_buffer("_weights", weights, persistent=False)
