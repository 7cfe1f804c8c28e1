"""Tolmach trains, tunes and evaluates multilingual speech translation."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from tolmach.errors import InputError

if TYPE_CHECKING:
    from tolmach.workers.translate import Translator

__all__ = ["InputError", "__version__", "load"]
__version__ = "0.5.0"


def local_model(model: str | os.PathLike[str]) -> Path:
    """A model's folder, or this machine's copy of one in an object store or on the Hugging Face Hub."""
    from tolmach import hub

    if hub.is_named(model):
        return hub.fetch(str(model))
    if "://" not in str(model):
        return Path(model)
    from tolmach import copies  # it takes a fifth of a second

    return copies.folder(str(model))


def load(model: str | os.PathLike[str], device: str | None = None) -> "Translator":
    """Open a model for translating on `device`: by default a GPU if there is one.

    `model` is a folder, local or such as s3://, or a name such as openai/whisper-small.
    """
    from tolmach.workers.translate import Translator

    return Translator.load([local_model(model)], device)
