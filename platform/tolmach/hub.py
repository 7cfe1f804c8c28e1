"""Models that are named as on the Hugging Face Hub, such as openai/whisper-small."""

import contextlib
import functools
import importlib.util
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tolmach.errors import ORIGINS, InputError
from tolmach.modelcard import CARD_FILE, FILES, family_of

_OLD_WEIGHTS = "pytorch_model.bin"  # all that XLS-R and MMS come with; Transformers reads it without running any code


def is_named(model: object) -> bool:
    """A mistyped path is not sent to the Hub, as long as its first folder exists."""
    named = re.fullmatch(r"(\w[\w.-]*)/\w[\w.-]*", str(model), re.ASCII)
    return bool(named and isinstance(model, str) and not os.path.lexists(named[1]))


@functools.cache
def fetch(name: str) -> Path:
    """This machine's copy. A model that Tolmach cannot use is refused before its weights are downloaded."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(name, allow_patterns=CARD_FILE))
        ORIGINS[str(folder)] = name
        family_of(folder)
        snapshot_download(name, allow_patterns=[pattern for pattern in FILES if pattern != _OLD_WEIGHTS])
        if not any(folder.glob("*.safetensors")):
            snapshot_download(name, allow_patterns=_OLD_WEIGHTS)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        reason = " ".join(str(error).split())[:400]
        fault = f"{name} is no folder, and the Hugging Face Hub does not give it; is it spelt right?"
        raise InputError(f"{fault} {reason}") from None
    return folder


def check_installed(needed_by: object) -> None:
    if not importlib.util.find_spec("transformers"):
        raise InputError(f"{needed_by} needs Transformers: pip install 'tolmach[pretrained]'")


def quieten() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import transformers

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()


@contextlib.contextmanager
def loading(folder: Path) -> Iterator[None]:
    """Let Transformers read a folder, quietly."""
    check_installed(folder)
    import safetensors

    quieten()
    try:
        yield
    except (OSError, ValueError, KeyError, safetensors.SafetensorError) as error:
        raise InputError(f"Transformers cannot load {folder}: {str(error)[:200]}") from None


def open_model(kind: str, folder: Path, **changes: object) -> Any:
    """Transformers' class of this name, in fp32. It would fill in missing weights at random."""
    with loading(folder):
        import transformers

        options = {"dtype": "float32", "output_loading_info": True, **changes}
        model, report = getattr(transformers, kind).from_pretrained(folder, **options)
    if report["missing_keys"]:
        raise InputError(f"{folder} lacks the weights {min(report['missing_keys'])}")
    return model
