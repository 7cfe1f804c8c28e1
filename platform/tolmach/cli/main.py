"""The `tolmach` command."""

import gc
import os
import sys
from collections.abc import Callable

from tolmach import __version__
from tolmach.errors import InputError
from tolmach.recipes.systems import SYSTEMS
from tolmach.sweeps.space import SWEEPS

_HELP = """\
usage: tolmach COMMAND ...

Train, tune and evaluate multilingual speech translation.

  run SYSTEM      train and score a system
  sweep NAME      train a system with several settings, and rank them
  translate       translate audio files and folders, as text or subtitles
  evaluate        score a saved model, ensemble or cascade on a corpus
  label           let a model write the translations that a corpus lacks
  score           score any system's output against references
  compare         test whether runs or outputs really differ
  report          draw runs in one page
  dashboard       open MLflow's pages on the local runs
  corpus          describe (stats), check or split a corpus
  import-fairseq  turn a fairseq checkpoint into a model
  export          write a model as a Transformers Speech2Text folder

Each command has its own --help. --version prints the version."""
_CORPUS_HELP = """\
usage: tolmach corpus stats|check|split PATH... [FLAGS]

  stats  hours, speakers and tokens of each task and split
  check  rank doubtful translations, and find what the splits share
  split  make splits that share no speaker or sentence"""
_JOBS = {name: system.summary for name, system in SYSTEMS.items()} | {"paper": "all of the paper's, and its tables"}
_RUN_HELP = "usage: tolmach run SYSTEM [FLAGS]\n\n" + "".join(f"  {name:10} {text}\n" for name, text in _JOBS.items())


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    match sys.argv[1:]:
        case [] | ["-h" | "--help"]:
            print(_HELP)
        case ["--version"]:
            print(f"tolmach {__version__}")
        case ["run", "-h" | "--help"]:
            print(_RUN_HELP + "\n`tolmach run SYSTEM --help` lists the flags.")
        case ["sweep"] | ["sweep", "-h" | "--help"]:
            print(f"usage: tolmach sweep {'|'.join(SWEEPS)} [FLAGS]\n\nEach has its own --help.")
        case ["corpus"] | ["corpus", "-h" | "--help"]:
            print(_CORPUS_HELP)
        case ["corpus", command, *arguments]:
            _dispatch(f"corpus {command}", arguments)
        case ["translate", *arguments]:
            from tolmach.cli.flags import languages_joined

            # Threads that spin while they wait make a search many times slower beside any busy program.
            os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
            _dispatch("translate", languages_joined(arguments))
            gc.freeze()  # or exiting walks through all of torch's objects
        case [command, *arguments]:
            _dispatch(command, arguments)


def _dispatch(command: str, arguments: list[str]) -> None:
    from tolmach.cli import corpus, job, models, scores, translate, tuning
    from tolmach.cli.flags import parse, plain_errors

    commands: dict[str, type[Callable[[], None]]] = {
        "translate": translate.Translate,
        "evaluate": job.Evaluate,
        "label": job.Label,
        "score": scores.Score,
        "compare": scores.Compare,
        "report": tuning.Report,
        "dashboard": tuning.Dashboard,
        "corpus stats": corpus.Stats,
        "corpus check": corpus.Check,
        "corpus split": corpus.Split,
        "import-fairseq": models.ImportFairseq,
        "export": models.Export,
    }
    with plain_errors():
        match command, arguments:
            case "run", [system, *flags] if (name := system.lower().replace("_", "-")) in _JOBS:
                job.run(name, flags)
            case "run", _:
                raise InputError(f"`tolmach run` takes a system first: choose from {', '.join(_JOBS)}")
            case "sweep", [sweep, *flags] if (name := sweep.lower().replace("-", "_")) in SWEEPS:
                tuning.sweep(name, flags)
            case "sweep", [first, *_] if first.startswith("--"):
                tuning.sweep("custom", arguments)
            case "sweep", _:
                raise InputError(f"`tolmach sweep` takes a name first: choose from {', '.join(SWEEPS)}")
            case _ if command in commands:
                parse(commands[command], f"tolmach {command}", arguments)()
            case _:
                raise InputError(f"unknown command {command!r}: choose from run, sweep, {', '.join(commands)}")
