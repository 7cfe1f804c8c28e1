"""The commands that use or import a saved model."""

import sys
from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

import tolmach
from tolmach.checks import check_ranges
from tolmach.config import Search
from tolmach.errors import InputError
from tolmach.modelcard import ModelCard


@dataclass(frozen=True)
class Translate:
    """Translate audio files, printing one line for each, in order."""

    model: Positional[Path]
    """A model's folder, such as runs/a2a/model."""
    audio: Positional[list[Path]]
    """WAV, FLAC, MP3 or OGG files, at any rate and with any number of channels."""
    to: str | None = None
    """The language to write. It may be left out if the model has only one."""
    beam: int = Search.beam
    """Hypotheses kept at each step; 1 is greedy search."""

    def __call__(self) -> None:
        check_ranges(Search(self.beam))
        card = ModelCard.load(self.model)
        language = card.language(self.to)
        if card.architecture.reads_text:
            raise InputError(
                f"{self.model} is a text model, which cannot read audio; use tolmach.load(...).translate(text)"
            )
        if not self.audio:
            raise InputError("name at least one audio file")
        for path in self.audio:
            if not path.is_file():
                raise InputError(
                    f"{path} is a folder: name the files in it" if path.is_dir() else f"{path} does not exist"
                )
        for line in tolmach.load(self.model).stream(self.audio, language, beam=self.beam):
            print(line)
        sys.stdout.flush()


@dataclass(frozen=True)
class ImportFairseq:
    """Turn a fairseq s2t_transformer checkpoint into a model's folder. No code in the file is run."""

    checkpoint: Positional[Path]
    """The .pt file."""
    data: Path
    """The folder with fairseq's config.yaml, and the dictionary and SentencePiece model that it names."""
    out: Path
    """The model's folder to write."""
    language: str | None = None
    """The language that the model writes, if it has no language tags."""
    sample_rate: int | None = None
    """Resample clips to this rate, if the model was trained at one. Default: each clip's own, as in fairseq."""

    def __call__(self) -> None:
        from tolmach.audio import RATES

        if self.sample_rate is not None and self.sample_rate not in RATES:
            raise InputError(f"--sample-rate is {self.sample_rate}: it must be from {RATES[0]} to {RATES[-1]} Hz")
        for path in (self.checkpoint, self.data / "config.yaml"):
            if not path.is_file():
                raise InputError(f"{path} does not exist")
        if self.out.exists() and any(self.out.iterdir()):
            raise InputError(f"{self.out} is not empty: give --out a new or empty folder")
        from tolmach.fairseq import import_fairseq

        card = import_fairseq(self.checkpoint, self.data, self.out, self.language, self.sample_rate)
        print(f"{self.out} translates into {', '.join(card.languages)}")
