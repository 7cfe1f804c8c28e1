"""`tolmach translate`."""

import contextlib
import functools
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO, cast

from tyro.conf import OmitArgPrefixes, Positional, UseAppendAction

import tolmach
from tolmach.checks import check_ranges
from tolmach.config import Run, Search
from tolmach.errors import InputError
from tolmach.longform.cutting import Cutting
from tolmach.longform.files import Existing, Outputs, audio_in, outputs_for
from tolmach.longform.timed import Format, Timed, check_hears, targets
from tolmach.modelcard import ModelCard


@dataclass(frozen=True)
class Translate:
    """Translate audio files, printing one line for each, in order. Long recordings are cut at their pauses."""

    model: Positional[str]
    """A model's folder, such as runs/a2a/model or s3://bucket/a2a/model; or a name such as openai/whisper-small."""
    audio: Positional[list[Path]]
    """WAV, FLAC, MP3 or OGG files of up to 24 hours, or folders of them."""
    to: UseAppendAction[list[str]] = field(default_factory=list)
    """The languages to write, such as de or de,ja. It may be left out if the model has only one."""
    format: Format = "text"
    """A line for each file, with tabs between languages; JSON Lines with times; or subtitles."""
    out: str | None = None
    """A folder that gets a file for each recording and language, in place of printing."""
    existing: Existing = "refuse"
    """What to do if --out already has a recording's files. `skip` goes on with a job that was stopped."""
    beam: int = Search.beam
    """Hypotheses kept at each step; 1 is greedy search."""
    cutting: OmitArgPrefixes[Cutting] = field(default_factory=Cutting)
    workers: int | None = None
    """Run on Ray Data with this many copies of the model. Default: in this process, without Ray."""

    def __call__(self) -> None:
        check_ranges(self)
        check_hears(card := ModelCard.load(tolmach.local_model(self.model)))
        languages = targets(card, [code for codes in self.to for code in codes.split(",")] or None)
        files, outputs = self._files(), None
        if self.out is not None:
            from tolmach.places import local_path, places

            folder = places("translate", Run(out=str(local_path("--out", self.out)))).out
            outputs = outputs_for(files, self.audio, folder, languages, self.format, self.existing)
            if skipped := len(set(files)) - len(outputs):
                print(f"skipping {skipped:,} that {'is' if skipped == 1 else 'are'} done")
            files = list(outputs)
        elif self.format in ("srt", "vtt") and len(files) * len(languages) > 1:
            raise InputError("subtitles for several recordings or languages need a file each: add --out FOLDER")
        if files:
            with self._translating(files, languages) as (results, screen, errors):
                sound = _reporting(results, errors, len(files))
                if outputs is None:
                    screen.writelines(each.render(self.format) for each in sound)
                else:
                    self._save(sound, outputs, screen)
                    print(f"The results are in {folder}", file=screen)

    def _files(self) -> list[Path]:
        if not self.audio:
            raise InputError("name at least one audio file or folder")
        for path in self.audio:
            if not path.exists():
                raise InputError(f"{path} does not exist")
        return [Path(file) for path in self.audio for file in audio_in(path)]

    @contextlib.contextmanager
    def _translating(self, files: list[Path], languages: list[str]) -> Iterator[tuple[Iterator[Timed], TextIO, TextIO]]:
        """The results, and this command's standard output and error."""
        if self.workers is None:
            from tolmach.core.cpu import keep_memory
            from tolmach.longform.readers import listen_ahead

            keep_memory()
            model = tolmach.load(self.model)
            heard = listen_ahead(files, model.card, self.cutting, model.clips_at_once)
            yield model.of_pieces(heard, languages, Search(self.beam)), sys.stdout, sys.stderr
            sys.stdout.flush()
            return
        from tolmach.terminal import quiet_console

        with (
            tempfile.TemporaryDirectory(prefix="tolmach-") as scratch,
            open(os.dup(2), "w", 1, "utf-8", "backslashreplace") as errors,
            quiet_console(Path(scratch, "ray.log")) as console,
        ):
            from tolmach.cluster.translate import on_ray

            say, search = functools.partial(print, file=errors), Search(self.beam)
            with on_ray(self.model, files, languages, self.workers, search, self.cutting, say) as results:
                yield results, cast(TextIO, console.file), errors

    def _save(self, results: Iterable[Timed], outputs: Outputs, screen: TextIO) -> None:
        from tolmach.artifacts import write_text
        from tolmach.terminal import console_on, progress

        with progress(console_on(screen), "translate", len(outputs)) as advance:
            for done, (each, paths) in enumerate(zip(results, outputs.values(), strict=True), 1):
                for language, path in () if each.error else paths.items():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    write_text(path, each.render(self.format, language))
                advance(done, "")


def _reporting(results: Iterable[Timed], errors: TextIO, total: int) -> Iterator[Timed]:
    """Name each file that cannot be read, go on, and fail at the end."""
    failed = 0
    for each in results:
        if each.error and total > 1:
            print("error:", *str(each.error).split(), file=errors)
            failed += 1
        yield each if total > 1 else each.checked()
    if failed:
        raise InputError(
            f"{failed:,} of {total:,} files could not be read" + "; the others are translated" * (failed < total)
        )
