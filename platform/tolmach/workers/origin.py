"""The model that a stage begins with, and the folder that it ends as."""

from dataclasses import dataclass
from pathlib import Path

from tolmach import copies
from tolmach.core.model import Model
from tolmach.modelcard import Family, ModelCard
from tolmach.pretrained import lora, wav2vec2, whisper_folder
from tolmach.saved import load_weights, new_model, save_model
from tolmach.storage import Location
from tolmach.vocab import Tokens, Vocabulary


@dataclass(frozen=True)
class Origin:
    """A model to fine-tune."""

    folder: Location
    family: Family
    fingerprint: str
    lora: int = 0  # the rank, for Whisper
    encoder_rate: float = 0.0  # for wav2vec 2.0

    @property
    def path(self) -> Path:
        return copies.folder(self.folder)

    @property
    def card(self) -> ModelCard | None:
        return ModelCard.of_origin(self.path)

    def model(self, card: ModelCard, tokens: int, rate: float) -> Model:
        """The new model, which `card` describes and which learns at this `rate`."""
        if card.whisper:
            (whisper := whisper_folder.load(self.path, card.architecture)).shorten_padding()
            if self.lora:
                lora.attach(whisper, self.lora)
            return whisper
        model = new_model(card, tokens)
        if self.family == "wav2vec2":
            model.freezable.load_state_dict(wav2vec2.weights_of(self.path))
        else:
            own = model.state_dict()
            for name, weights in load_weights(self.path).items():
                if not name.startswith("ctc."):  # its vocabulary is not stored
                    own[name][: len(weights)] = weights  # new tokens keep their random rows
        if card.wav2vec2:
            if not self.encoder_rate:
                model.freezable.requires_grad_(False)
            model.gentle = [p for p in model.freezable.parameters() if p.requires_grad], self.encoder_rate / rate
        return model


def save(folder: Path, card: ModelCard, vocabulary: Tokens, model: Model, origin: Origin | None) -> None:
    if isinstance(vocabulary, Vocabulary):
        save_model(folder, card, vocabulary, {name: values.cpu() for name, values in model.state_dict().items()})
    elif origin:
        lora.merge(model)
        whisper_folder.save(folder, origin.path, card, model.state_dict())
