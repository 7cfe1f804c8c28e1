"""`tolmach corpus stats`, `check` and `split`. None needs Ray."""

from __future__ import annotations

import dataclasses
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tyro.conf import FlagCreatePairsOff, Positional

from tolmach.checks import check_ranges
from tolmach.cli.output import print_json
from tolmach.config import Config, Run
from tolmach.errors import InputError

if TYPE_CHECKING:
    from rich.console import Console

    from tolmach.recipes.inspection import Inspection


@dataclass(frozen=True, kw_only=True)
class _Command:
    corpus: Positional[tuple[str, ...]]
    """One or more folders or tables: local, s3:// or hf://."""
    out: str = "runs/corpus"
    """Folder for the files that this writes, among them left_out.tsv."""
    max_loss: float = Run.max_loss
    """The largest share of a table whose clips may be missing."""
    json: FlagCreatePairsOff[bool] = False
    """Print JSON instead of tables."""

    def _start(self) -> tuple[Inspection, Console]:
        check_ranges(self)
        if not self.corpus:
            raise InputError("name at least one corpus")
        from tolmach.places import local_path
        from tolmach.recipes.inspection import Inspection
        from tolmach.terminal import console_on

        inspection = Inspection(self.corpus, self.max_loss, local_path("--out", self.out), console_on(sys.stderr))
        return inspection, console_on(sys.stdout)


@dataclass(frozen=True, kw_only=True)
class Stats(_Command):
    """Print each task's hours, speakers and tokens in each split, as in the paper's Table 1."""

    temperature: float = Config.temperature
    """The T for each direction's share of training."""

    def __call__(self) -> None:
        inspection, screen = self._start()
        from tolmach.tables import show_sizes

        sizes = inspection.sizes(self.temperature)
        print_json(sizes) if self.json else show_sizes(screen, sizes, self.temperature)


@dataclass(frozen=True, kw_only=True)
class Split(_Command):
    """Write splits.jsonl: the corpus in splits that share no speaker or sentence. Given dev and test rows stay."""

    def __call__(self) -> None:
        inspection, screen = self._start()
        from tolmach.tables import show_usage

        usage = inspection.split()
        print_json(usage) if self.json else show_usage(screen, usage)


@dataclass(frozen=True, kw_only=True)
class Check(_Command):
    """Write review.tsv: the most doubtful translations first, then what the splits share. Jobs take it as --exclude."""

    lm: tuple[str, ...] = ()
    """For fluency, LANG=FILE with a sentence a line to train a language model on, or LANG=NAME of a causal model."""
    meaning: str = "sentence-transformers/LaBSE"
    """A multilingual sentence-embedding model, or none."""
    worst: float = 0.1
    """The share of each direction to list. Rows that are marked for exclusion are always listed."""
    preset: Literal["tiny", "s"] = "tiny"
    """The language model: tiny trains in minutes on two cores; s is the paper's, and needs a GPU."""
    steps: int | None = None
    """Its training steps, in place of the preset's."""
    cache: str = Run.cache
    """Folder that keeps it."""

    def __call__(self) -> None:
        if self.worst > 1:
            raise InputError(f"--worst is {self.worst}: it is a share, from 0 to 1")
        inspection, screen = self._start()
        from tolmach.presets import LANGUAGE_MODELS
        from tolmach.tables import show_review

        settings = LANGUAGE_MODELS[self.preset]
        settings = dataclasses.replace(settings, steps=self.steps or settings.steps)
        meaning = None if self.meaning.lower() == "none" else self.meaning
        found = inspection.review(self.lm, settings, Path(self.cache).expanduser(), meaning, self.worst)
        if self.json:
            print_json({"directions": found.directions, "shared": found.shared})
        else:
            show_review(screen, found.directions, found.shared)
