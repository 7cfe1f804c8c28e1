"""The Transformer, which reads speech or text."""

import functools
import importlib.util
import itertools
import math
import shutil
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tolmach.config import MELS, Architecture
from tolmach.core.attention import Packed, Scope
from tolmach.core.cpu import fast_products
from tolmach.core.dropout import QUIET, Noise, dropout
from tolmach.core.layers import Block, Halving, sinusoids
from tolmach.core.layout import Extent, Layout
from tolmach.core.tokens import PAD


class Encoded(NamedTuple):
    """The encoder's output."""

    states: Tensor  # (positions, width)
    layout: Layout
    weights: Tensor | None = None  # (positions,), if some states stand for several


@functools.cache
def has_flash(device: torch.device) -> bool:
    """Whether Tolmach's own kernels run here. Triton builds its launchers with a C compiler."""
    modern = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(modern and importlib.util.find_spec("triton") and shutil.which("gcc"))


def _packed(rows: Layout, speech: Encoded | None = None, causal: bool = False) -> Scope:
    source, keys, weights = speech or (None, rows, None)
    if weights is None and torch.is_autocast_enabled("cuda") and has_flash(rows.row.device):
        from tolmach.core.flash import Tiled

        return Tiled.of(rows, keys, source, causal)
    return Packed(rows, keys, source, causal, weights)


def _positioned(x: Tensor, signals: Tensor, scale: float, noise: Noise) -> Tensor:
    return dropout(torch.add(signals, x, alpha=scale), noise.outer)


class Encoder(nn.Module):
    def __init__(self, shape: Architecture, inputs: int = MELS) -> None:
        super().__init__()
        self.shape = shape
        sizes = [] if shape.reads_text else [inputs, *[shape.channels // 2] * (shape.convolutions - 1), shape.width]
        self.halvings = nn.ModuleList(Halving(*pair) for pair in itertools.pairwise(sizes))
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.encoder_layers))
        self.norm = nn.LayerNorm(shape.width)

    def forward(self, x: Tensor, frames: Tensor, layout: Layout, noise: Noise) -> Encoded:
        starts = frames.cumsum(0) - frames
        for number, halving in enumerate(self.halvings, 1):
            scale = 2 ** (len(self.halvings) - number)
            x = halving(x, Halving.windows(layout, scale, starts, frames))
            starts, frames = layout.starts * scale, (frames + 1) // 2
        signals = sinusoids(0, layout.longest, self.shape.width, x.device).index_select(0, layout.place)
        x, own = _positioned(x, signals, math.sqrt(self.shape.width), noise), _packed(layout)
        for block in self.blocks:
            x = block(x, noise, own, layout=layout if block.local else None)
        return Encoded(self.norm(x), layout)


class Decoder(nn.Module):
    def __init__(self, shape: Architecture, tokens: int) -> None:
        super().__init__()
        self.shape, self.scale = shape, math.sqrt(shape.width)
        self.embedding = nn.Embedding(tokens, shape.width, padding_idx=PAD)
        self.blocks = nn.ModuleList(Block(shape, cross=True) for _ in range(shape.decoder_layers))
        self.norm = nn.LayerNorm(shape.width)
        # A text model has one table for its encoder, its decoder and its output.
        self.output = None if shape.reads_text else nn.Linear(shape.width, tokens, bias=False)
        nn.init.normal_(self.embedding.weight, std=shape.width**-0.5)
        nn.init.zeros_(self.embedding.weight[PAD])
        if self.output:
            nn.init.normal_(self.output.weight, std=shape.width**-0.5)

    def signals(self, length: int) -> Tensor:
        """What is added to the tokens at each place: (length, width)."""
        return sinusoids(0, length, self.shape.width, self.embedding.weight.device)

    def forward(
        self, tokens: Tensor, layout: Layout, speech: Encoded, noise: Noise = QUIET, readers: Layout | None = None
    ) -> Tensor:
        """Logits (positions, vocabulary) of each next token of whole rows.

        Where rows share a clip, `readers` joins them into one, so that they share its keys and values too.
        """
        scopes = (_packed(layout, causal=True), _packed(readers or layout, speech))
        signals = self.signals(layout.longest).index_select(0, layout.place)
        return self.predict(tokens, signals, itertools.repeat(scopes), noise)

    def predict(
        self, tokens: Tensor, signals: Tensor, scopes: Iterable[tuple[Scope, Scope]], noise: Noise = QUIET
    ) -> Tensor:
        """The same, given the tokens' signals and what each block sees of the text and of the speech."""
        x = _positioned(self.embedding(tokens), signals, self.scale, noise)
        for block, (own, speech) in zip(self.blocks, scopes, strict=False):
            x = block(x, noise, own, speech)
        x = self.norm(x)
        return self.output(x) if self.output else nn.functional.linear(x, self.embedding.weight)


class Model(nn.Module):
    """Writes text in a vocabulary of `tokens`; with `ctc_tokens`, its encoder also learns the transcript.

    Parameters that need no gradient when training begins never learn, and are in no checkpoint.
    """

    prompt_length = 2  # the tokens of a row that come before its text
    gentle: tuple[Sequence[nn.Parameter], float] = (), 1.0  # those that learn at another rate, and its share

    def __init__(self, shape: Architecture, tokens: int, ctc_tokens: int = 0, inputs: int = MELS) -> None:
        super().__init__()
        self.shape, self.widest = shape, shape.width
        self.encoder = Encoder(shape, inputs)
        self.decoder = Decoder(shape, tokens)
        self.ctc = nn.Linear(shape.width, ctc_tokens) if ctc_tokens else None

    @property
    def device(self) -> torch.device:
        return self.decoder.embedding.weight.device

    @property
    def freezable(self) -> nn.Module:
        """The part that may come from a pretrained encoder."""
        return self.encoder

    def states_for(self, frames: NDArray[np.int64]) -> NDArray[np.int64]:
        """How many states the encoder makes of each row."""
        return -(-frames // 2**self.shape.convolutions)

    def encode(self, inputs: Tensor, frames: Tensor, layout: Layout, noise: Noise = QUIET) -> Encoded:
        """Encode rows of `frames` each, end to end: features, samples or tokens. `layout` is the output's."""
        x = self.decoder.embedding(inputs) if self.shape.reads_text else inputs.float()
        return self.encoder(x, frames, layout, noise)

    def hear(self, rows: Sequence[NDArray[Any]]) -> Encoded:
        """Encode clips, or sentences, that are on the host."""
        counts = np.array([len(row) for row in rows])
        arrays = (np.concatenate(rows), counts, self.states_for(counts))
        inputs, frames, states = (torch.from_numpy(array).to(self.device) for array in arrays)
        with fast_products(self.device, self.widest):
            return self.encode(inputs, frames, Layout.of(states, Extent.of(arrays[2])))
