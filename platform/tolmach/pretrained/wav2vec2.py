"""A wav2vec 2.0 encoder, such as XLS-R or MMS, in the place of the filter banks."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from tolmach import hub
from tolmach.config import Architecture
from tolmach.core.dropout import QUIET, Noise
from tolmach.core.layout import Extent, Layout
from tolmach.core.model import Encoded, Model
from tolmach.errors import InputError
from tolmach.modelcard import CARD_FILE, read_json

_STRIDE, _SPAN = 320, 400  # a state's, in samples
# Without masking it has no weights that a step leaves unused.
_PLAIN = {"mask_time_prob": 0.0, "mask_feature_prob": 0.0, "add_adapter": False}


def settings_of(folder: Path) -> dict[str, Any]:
    """What a model's card keeps of the encoder in `folder`."""
    config, extractor = read_json(folder / CARD_FILE), folder / "preprocessor_config.json"
    hearing = read_json(extractor) if extractor.exists() else {}
    if math.prod(config.get("conv_stride", [_STRIDE])) != _STRIDE or hearing.get("sampling_rate", 16_000) != 16_000:
        raise InputError(f"{folder} does not make 50 states a second from 16 kHz audio, as wav2vec 2.0 does")
    kept = {name: value for name, value in config.items() if not name.startswith("_")}
    return kept | _PLAIN | {"do_normalize": hearing.get("do_normalize", True)}


def weights_of(folder: Path) -> dict[str, Tensor]:
    return hub.open_model("Wav2Vec2Model", folder, **_PLAIN).state_dict()


class Fronted(Model):
    """Tolmach's encoder reads a learnt mix of the front's layers, since a frozen front's last is seldom its best."""

    def __init__(self, shape: Architecture, tokens: int, ctc_tokens: int, settings: dict[str, Any]) -> None:
        hub.check_installed("a wav2vec 2.0 encoder")
        from transformers import Wav2Vec2Config, Wav2Vec2Model

        config: Any = Wav2Vec2Config.from_dict(settings)
        super().__init__(shape, tokens, ctc_tokens, config.hidden_size)
        self.widest = max(shape.width, config.hidden_size)
        self.front: Any = Wav2Vec2Model(config).eval()
        self.front.freeze_feature_encoder()
        self.mix = nn.Parameter(torch.zeros(config.num_hidden_layers))
        self._normalises = settings["do_normalize"]

    @property
    def freezable(self) -> nn.Module:
        return self.front

    def states_for(self, frames: NDArray[np.int64]) -> NDArray[np.int64]:
        return super().states_for(-(-frames // 2))

    def encode(self, inputs: Tensor, frames: Tensor, layout: Layout, noise: Noise = QUIET) -> Encoded:
        layers = self.layers(inputs, frames)
        mixed = sum(share * F.layer_norm(x, x.shape[1:]) for share, x in zip(self.mix.softmax(0), layers, strict=True))
        return self.encoder(mixed, (frames + 1) // 2, layout, noise)

    def layers(self, inputs: Tensor, frames: Tensor) -> list[Tensor]:
        """The output of each of the front's layers, (positions, width)."""
        # Clips pass the convolutions one by one: a base model's first one normalises over time, padding included.
        convolved = [self.front.feature_extractor(self._wave(clip))[0].T for clip in inputs.split(frames.tolist())]
        lengths = np.array([len(clip) for clip in convolved])
        layout, inner = Layout.of(torch.from_numpy(lengths).to(frames), Extent.of(lengths)), list[Tensor]()
        x = layout.spread(self.front.feature_projection(torch.cat(convolved))[0])
        hooks = [
            each.register_forward_hook(lambda _, __, x: inner.append(x)) for each in self.front.encoder.layers[:-1]
        ]
        try:
            last = self.front.encoder(x.clone(), attention_mask=layout.real()).last_hidden_state
        finally:
            for hook in hooks:
                hook.remove()
        return [layout.gather(x) for x in (*inner, last)]

    def _wave(self, clip: Tensor) -> Tensor:
        """(1, samples), of a length that gives a state for every two frames."""
        wave = clip.flatten()[None]
        wave = F.layer_norm(wave, wave.shape, eps=1e-7) if self._normalises else wave
        return F.pad(wave, (0, -wave.shape[1] % _STRIDE + _SPAN - _STRIDE))
