"""The commands that run on Ray: `jobs/<system>.py`, which `tolmach run <system>` equals, `evaluate` and `label`."""

import itertools
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tyro.conf import Positional

from tolmach.cli.flags import parse, plain_errors
from tolmach.config import AnyConfig, Config, PaperConfig, Run, Search, flatten
from tolmach.errors import InputError
from tolmach.presets import PRESETS, following
from tolmach.recipes import finetuning
from tolmach.recipes.systems import STAGES, stages_in
from tolmach.tasks import parse_task


def settings(kind: type[AnyConfig], prog: str, arguments: Sequence[str]) -> AnyConfig:
    """The defaults that the preset, the recipe and any pretrained model give, changed by the other flags."""
    words = [word for argument in arguments for word in argument.split("=", 1)]
    named = [value for flag, value in itertools.pairwise(words) if flag == "--preset" and value in PRESETS]
    usual = kind(**vars(PRESETS[named[-1] if named else "tiny"]))
    if {"--recipe", "--pretrained"} & set(words):
        asked = parse(kind, prog, [word for word in arguments if word not in ("-h", "--help")], usual)
        usual = finetuning.suited(following(replace(usual, recipe=asked.recipe, pretrained=asked.pretrained)), asked)
    config = parse(kind, prog, arguments, usual)
    finetuning.check_flags(config, dict(flatten(config).items() - flatten(usual).items()))
    return config


def run(system: str, arguments: Sequence[str] | None = None) -> None:
    prog = sys.argv[0] if arguments is None else f"tolmach run {system}"
    with plain_errors():
        arguments = sys.argv[1:] if arguments is None else arguments
        config = settings(PaperConfig if system == "paper" else Config, prog, arguments)
        from tolmach.recipes.launch import launch, launch_paper

        if isinstance(config, PaperConfig):
            launch_paper(config)
        else:
            _note_idle(system, config, arguments)
            launch(system, config)


def _note_idle(system: str, config: Config, arguments: Sequence[str]) -> None:
    """It is no error, since one set of flags often serves several systems."""
    idle = tuple(f"--{stage}.".replace("_", "-") for stage in {*STAGES} - stages_in(system, config))
    if flags := [word.partition("=")[0] for word in arguments if word.replace("_", "-").startswith(idle)]:
        print(f"note     this job has no stage for {' '.join(flags)}", file=sys.stderr)


@dataclass(frozen=True, kw_only=True)
class Evaluate(Run):
    """Score a saved model, an ensemble or a cascade on a split of a corpus."""

    models: Positional[tuple[str, ...]]
    """Models' folders, or a name such as openai/whisper-small. An ensemble's must share their vocabulary."""
    asr: tuple[str, ...] = ()
    """A recogniser, which makes a cascade: the text model then translates what it hears."""
    tasks: tuple[str, ...] = ()
    """Such as st:fr-en asr:fr. Default: those of the corpus that the model was trained on."""

    def __call__(self) -> None:
        from tolmach.recipes.launch import launch_evaluation

        if not self.models:
            raise InputError("name at least one model's folder")
        launch_evaluation(self.models, self.asr, [parse_task(task) for task in self.tasks], self)


@dataclass(frozen=True, kw_only=True)
class Label:
    """Write labelled.jsonl: a corpus in which a model has given texts to the training clips that lacked them."""

    model: Positional[str]
    """A text model, which translates the transcripts; or a speech model, such as openai/whisper-small."""
    corpus: tuple[str, ...]
    """One or more folders or tables."""
    to: tuple[str, ...] = ()
    """The languages to write. A clip's own language gives it a transcript."""
    out: str = "runs/label"
    """Folder for the result: local, or such as s3://."""
    cache: str = Run.cache
    """Folder for the stages that runs share."""
    workers: int | None = None
    """Processes that decode. Default: one for each GPU, or one on CPUs."""
    max_loss: float = Run.max_loss
    """The largest share of a table whose clips may be missing."""
    search: Search = Run.search

    def __call__(self) -> None:
        from tolmach.recipes.labelling import launch_labelling

        run = Run(**{name: value for name, value in vars(self).items() if name not in ("model", "to")})
        launch_labelling(self.model, self.to, run)
