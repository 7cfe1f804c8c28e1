"""Flags from dataclasses, and errors as one line."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import TypeVar

import tyro

from tolmach.errors import InputError

T = TypeVar("T")


def parse(kind: type[T], prog: str, arguments: Sequence[str], default: T | None = None) -> T:
    return tyro.cli(kind, prog=prog, args=arguments, default=default)


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """End with one line for what the user can fix. A traceback is for a fault of Tolmach's own."""
    try:
        yield
    except InputError as error:
        sys.exit("error: " + " ".join(str(error).split()))
    except BrokenPipeError:
        sys.exit(141)
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
