"""The `tolmach` command."""

import sys
from collections.abc import Callable

from tolmach import __version__
from tolmach.errors import InputError
from tolmach.recipes.systems import SYSTEMS

_HELP = """\
usage: tolmach COMMAND ...

Train, tune and evaluate multilingual speech translation.

  run SYSTEM      train and score a system
  translate       translate audio files with a saved model
  evaluate        score a saved model, or an ensemble, on a corpus
  score           score any system's output against references
  compare         test whether runs or outputs really differ
  import-fairseq  turn a fairseq checkpoint into a model

Each command has its own --help. --version prints the version."""
_RUN_HELP = "usage: tolmach run SYSTEM [FLAGS]\n\n" + "".join(f"  {s.name}  {s.summary}\n" for s in SYSTEMS.values())


def main() -> None:
    match sys.argv[1:]:
        case [] | ["-h" | "--help"]:
            print(_HELP)
        case ["--version"]:
            print(f"tolmach {__version__}")
        case ["run", "-h" | "--help"]:
            print(_RUN_HELP + "\n`tolmach run SYSTEM --help` lists the flags.")
        case [command, *arguments]:
            _dispatch(command, arguments)


def _dispatch(command: str, arguments: list[str]) -> None:
    from tolmach.cli import job, models, scores
    from tolmach.cli.flags import parse, plain_errors

    commands: dict[str, type[Callable[[], None]]] = {
        "translate": models.Translate,
        "evaluate": job.Evaluate,
        "score": scores.Score,
        "compare": scores.Compare,
        "import-fairseq": models.ImportFairseq,
    }
    with plain_errors():
        match command, arguments:
            case "run", [system, *flags] if system.lower() in SYSTEMS:
                job.run(system.lower(), flags)
            case "run", _:
                raise InputError(f"`tolmach run` takes a system first: choose from {', '.join(SYSTEMS)}")
            case _ if command in commands:
                parse(commands[command], f"tolmach {command}", arguments)()
            case _:
                raise InputError(f"unknown command {command!r}: choose from run, {', '.join(commands)}")
