"""A model's folder: its card, its vocabulary and its weights."""

import hashlib
import shutil
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from torch import Tensor

from tolmach import artifacts
from tolmach.core.layers import Undrawn
from tolmach.core.model import Model
from tolmach.errors import InputError
from tolmach.modelcard import FILES, WEIGHTS_FILE, ModelCard
from tolmach.pretrained import wav2vec2, whisper_folder
from tolmach.pretrained.whisper_text import WhisperTokens
from tolmach.vocab import Tokens, Vocabulary


def save_model(folder: Path, card: ModelCard, vocabulary: Vocabulary, weights: Mapping[str, Tensor]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with artifacts.replacing(folder / WEIGHTS_FILE) as scratch:
        safetensors.torch.save_file({name: tensor.contiguous() for name, tensor in weights.items()}, scratch)
        scratch.chmod(folder.stat().st_mode & 0o666)  # safetensors lets only the owner read
    vocabulary.save(folder)
    card.save(folder)


def load_weights(folder: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(folder / WEIGHTS_FILE)
    except safetensors.SafetensorError as error:
        raise InputError(f"{folder / WEIGHTS_FILE} is damaged: {error}") from None


def load_vocabulary(folder: Path, card: ModelCard) -> Tokens:
    return WhisperTokens(folder, card) if card.whisper else Vocabulary.load(folder)


def new_model(card: ModelCard, tokens: int) -> Model:
    if card.wav2vec2:
        return wav2vec2.Fronted(card.architecture, tokens, card.ctc_tokens, card.wav2vec2)
    return Model(card.architecture, tokens, card.ctc_tokens)


def load_model(folder: Path) -> Model:
    if (card := ModelCard.load(folder)).whisper:
        return whisper_folder.load(folder, card.architecture)
    with Undrawn():
        model = new_model(card, len(Vocabulary.load(folder)))
    model.load_state_dict(load_weights(folder), assign=True)
    return model


def copy_model(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for path in _files(source):
        with artifacts.replacing(target / path.name) as scratch:
            shutil.copyfile(path, scratch)


def remove_model(folder: Path) -> None:
    """Remove a model's own files, and its folder if nothing else is in it."""
    for path in _files(folder):
        path.unlink(missing_ok=True)
    if not any(folder.iterdir()):
        folder.rmdir()


def fingerprint(folder: Path) -> str:
    """A hash of a model's files."""
    digests = []
    for path in _files(folder):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return artifacts.fingerprint(digests)


def _files(folder: Path) -> list[Path]:
    return [path for pattern in FILES for path in sorted(folder.glob(pattern))]
