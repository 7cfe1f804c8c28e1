"""A job's command line, the same for `jobs/<system>.py` and `tolmach run <system>`."""

import itertools
import sys
from collections.abc import Sequence

from tolmach.cli.flags import parse, plain_errors
from tolmach.config import PRESETS, Config
from tolmach.recipes.systems import SYSTEMS


def settings(prog: str, arguments: Sequence[str]) -> Config:
    """The preset's settings, changed by the other flags."""
    words = [word for argument in arguments for word in argument.split("=", 1)]
    named = [value for flag, value in itertools.pairwise(words) if flag == "--preset" and value in PRESETS]
    return parse(Config, prog, arguments, PRESETS[named[-1] if named else "tiny"])


def run(system: str, arguments: Sequence[str] | None = None) -> None:
    prog = sys.argv[0] if arguments is None else f"tolmach run {system}"
    with plain_errors():
        config = settings(prog, sys.argv[1:] if arguments is None else arguments)
        from tolmach.recipes.launch import launch

        launch(SYSTEMS[system], config)
