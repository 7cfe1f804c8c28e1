"""Flags from dataclasses, and errors as one line."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import tyro
from tyro import _errors as refusals  # tyro's only hook for its errors; it is private, so its version is bounded

from tolmach.errors import InputError, as_given
from tolmach.startup import collect_rarely
from tolmach.tasks import is_code

T = TypeVar("T")
_LISTS = ("--corpus", "--exclude", "--lm", "--vary")


def parse(kind: type[T], prog: str, arguments: Sequence[str], default: T | None = None) -> T:
    def refuse(event: refusals.ParseErrorEvent) -> None:
        raise InputError(f"{_describe(event)}; see `{prog} --help`")

    collect_rarely()  # every command and job file comes through here, before its large imports
    with refusals.on_parse_error(refuse):
        parsed = tyro.cli(kind, prog=prog, args=_gathered(arguments), default=default or tyro.MISSING_NONPROP)
    paths = [
        each for value in vars(parsed).values() for each in (value if isinstance(value, list | tuple) else [value])
    ]
    for address in (word.rpartition("=")[2] for word in arguments if re.search(r"\w://", word)):
        if Path(address) in paths:  # it would name a local folder such as `s3:`
            raise InputError(f"{address} must be on a local or mounted disk here")
    return parsed


def _gathered(arguments: Sequence[str]) -> list[str]:
    """`--corpus A --corpus B` means `--corpus A B`. Left alone, the last would silently replace the first."""
    others: list[str] = []
    lists: dict[str, list[str]] = {}
    values = others
    for argument in arguments:
        flag, equals, value = argument.partition("=")
        if flag in _LISTS:
            values = lists.setdefault(flag, [])
            values += [value] * bool(equals)
            values = others if equals else values
        else:
            values = others if argument.startswith("-") else values
            values.append(argument)
    if empty := [flag for flag, given in lists.items() if not given]:  # as from a variable that is not set
        raise InputError(f"{empty[0]} needs a value")
    return [*others, *(word for flag, given in lists.items() for word in (flag, *given))]


def languages_joined(arguments: Sequence[str]) -> list[str]:
    """`--to de ja` means `--to de,ja`, while in `--to de clip.wav` or `--to de FOLDER` the audio follows."""
    joined: list[str] = []
    for word in arguments:
        if joined[-2:-1] == ["--to"] and is_code(word) and not os.path.exists(word):
            joined[-1] += f",{word}"
        else:
            joined.append(word)
    return joined


def _describe(event: refusals.ParseErrorEvent) -> str:
    match event:
        case refusals.UnrecognizedArgs(tokens=tokens):
            return f"unknown flag or argument {tokens[0]}"
        case refusals.MissingArgs(unrecognized_tokens=[first, *_]):
            return f"unknown flag or argument {first}"
        case refusals.MissingArgs(missing_arguments=missing):
            return f"missing {', '.join(each.arg.display_name() for each in missing)}"
        case refusals.InvalidChoice(argument=argument, value=value, choices=choices):
            return f"{argument.display_name()} is {value!r}: choose from {', '.join(choices)}"
        case refusals.BadValue(argument=argument) | refusals.InstantiationFailure(argument=argument) if argument:
            takes = str(argument.lowered.metavar).replace("{None}|", "")
            return f"{argument.display_name()} needs a value of the form {takes}"
        case refusals.InstantiationFailure(message=message):  # settings that check themselves
            return message
    return "the flags cannot be read"


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """End with one line for what the user can fix. A traceback is for a fault of Tolmach's own."""
    try:
        yield
    except InputError as error:
        sys.exit("error: " + " ".join(as_given(error).split()))
    except BrokenPipeError:
        sys.exit(141)
    except OSError as error:
        sys.exit(f"error: {as_given(error.filename)}: {error.strerror}" if error.filename else f"error: {error}")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
