"""Faults that are the user's to fix."""

import functools


class InputError(ValueError):
    """Something is wrong with a flag, a file or the cluster. Commands print it as one line, without a traceback."""


ORIGINS: dict[str, str] = {}  # the address that each local copy stands for


def as_given(text: object) -> str:
    """With the addresses that the user knows in place of their local copies."""
    return functools.reduce(lambda text, names: text.replace(*names), list(ORIGINS.items()), str(text))


def last_line(error: object) -> str:
    """What a traceback from another process ends in."""
    return str(error).strip().rpartition("\n")[2].strip()[:500]


def check_format(path: object, found: object, known: int) -> None:
    if found != known:
        raise InputError(f"{path} has format {found}, and this Tolmach reads format {known}: upgrade Tolmach")
