"""Load a model from the Hugging Face Hub, or say why not."""

import contextlib
from collections.abc import Iterator

from tolmach import hub
from tolmach.errors import InputError


@contextlib.contextmanager
def loading(flag: str, name: str) -> Iterator[None]:
    try:
        hub.quieten()
        yield
    except ModuleNotFoundError as error:
        without = "; or go without by --meaning none" * (flag == "--meaning")
        raise InputError(f"{flag} {name} needs {error.name}: pip install 'tolmach[check]'{without}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{flag}: {name} is no file, and cannot be loaded as a model: {str(error)[:200]}") from None
