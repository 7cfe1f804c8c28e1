"""The Transformer, which reads speech or text."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from tolmach.config import Architecture
from tolmach.core.fbank import MELS
from tolmach.core.layers import Attention, Block, Halving, Noise, Past, dropout, is_real, sinusoids
from tolmach.core.tokens import PAD

QUIET = Noise()


class Encoded(NamedTuple):
    """The encoder's output."""

    states: Tensor  # (batch, frames, width)
    real: Tensor  # (batch, frames), false on padding


def _positioned(x: Tensor, start: int, noise: Noise) -> Tensor:
    _, length, width = x.shape
    return dropout(x.float() * math.sqrt(width) + sinusoids(start, length, width, x.device), noise.outer)


class Encoder(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        sizes = [] if shape.reads_text else [MELS, *[shape.channels // 2] * (shape.convolutions - 1), shape.width]
        self.halvings = nn.ModuleList(Halving(*pair) for pair in itertools.pairwise(sizes))
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.encoder_layers))
        self.norm = nn.LayerNorm(shape.width)

    def forward(self, x: Tensor, lengths: Tensor, noise: Noise = QUIET) -> Encoded:
        """Encode features (batch, frames, mels), or embedded text (batch, positions, width)."""
        for halving in self.halvings:
            x, lengths = halving(x, lengths)
        real = is_real(lengths, x.shape[1])
        x = _positioned(x, 0, noise)
        for block in self.blocks:
            x = block(x, real, noise)
        return Encoded(self.norm(x), real)


class Decoder(nn.Module):
    def __init__(self, shape: Architecture, tokens: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tokens, shape.width, padding_idx=PAD)
        self.blocks = nn.ModuleList(Block(shape, cross=True) for _ in range(shape.decoder_layers))
        self.norm = nn.LayerNorm(shape.width)
        # A text model has one table for its encoder, its decoder and its output.
        self.output = None if shape.reads_text else nn.Linear(shape.width, tokens, bias=False)
        nn.init.normal_(self.embedding.weight, std=shape.width**-0.5)
        nn.init.zeros_(self.embedding.weight[PAD])
        if self.output:
            nn.init.normal_(self.output.weight, std=shape.width**-0.5)

    def listen(self, states: Tensor) -> list[Tensor]:
        """Each layer's keys and values of the encoded speech."""
        crosses = (block.cross for block in self.blocks)
        return [cross.keys_and_values(states) for cross in crosses if isinstance(cross, Attention)]

    def forward(
        self, tokens: Tensor, sources: Sequence[Tensor], real: Tensor, noise: Noise = QUIET, past: Sequence[Past] = ()
    ) -> Tensor:
        """Logits (batch, positions, vocabulary) of the next token. Once `past` is filled, give one token at a time."""
        x = _positioned(self.embedding(tokens), past[0].length if past else 0, noise)
        for number, block in enumerate(self.blocks):
            x = block(x, real, noise, sources[number], past[number] if past else None)
        return nn.functional.linear(self.norm(x), (self.output or self.embedding).weight)


class Model(nn.Module):
    """Writes text in a vocabulary of `tokens`; with `ctc_tokens`, its encoder also learns the transcript."""

    def __init__(self, shape: Architecture, tokens: int, ctc_tokens: int = 0) -> None:
        super().__init__()
        self.encoder = Encoder(shape)
        self.decoder = Decoder(shape, tokens)
        self.ctc = nn.Linear(shape.width, ctc_tokens) if ctc_tokens else None

    @property
    def device(self) -> torch.device:
        return self.decoder.embedding.weight.device

    def encode(self, inputs: Tensor, lengths: Tensor, noise: Noise = QUIET) -> Encoded:
        """Encode features (batch, frames, mels) or tokens (batch, positions)."""
        return self.encoder(inputs.float() if inputs.ndim == 3 else self.decoder.embedding(inputs), lengths, noise)
