"""Describe, check or split corpora, leaving the results in a folder."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from rich.console import Console

from tolmach.config import TextTraining
from tolmach.corpus import extend, stats
from tolmach.corpus.layouts import find, read_corpus, read_draft
from tolmach.corpus.losses import check_audio
from tolmach.corpus.selection import Selection
from tolmach.corpus.sheets import account, write_sheet
from tolmach.corpus.survey import survey
from tolmach.errors import InputError
from tolmach.manifest import Manifest
from tolmach.quality.review import Fluency, Review, review
from tolmach.tasks import find_language
from tolmach.terminal import progress

REVIEW_FILE, SPLITS_FILE = "review.tsv", "splits.jsonl"
_CLIPS_WORTH_A_BAR = 5000


@dataclass(frozen=True)
class Inspection:
    corpus: Sequence[str]
    max_loss: float
    out: Path
    console: Console

    def sizes(self, temperature: float) -> list[stats.Size]:
        manifest = self._manifest()
        return list(stats.sizes(manifest, *self._surveyed(manifest), temperature))

    def split(self) -> list[extend.Usage]:
        before = read_draft(find(self.corpus), self.max_loss)
        clips = self._survey(before.utterances)
        after = extend.extend(before, clips["problem"])
        self._account([after.left_out])
        extend.write_table(self.out / SPLITS_FILE, after)
        self.console.print(f"wrote    {self.out / SPLITS_FILE}, which jobs take as --corpus")
        return extend.usage(before, after, clips)

    def review(
        self, sources: Sequence[str], settings: TextTraining, cache: Path, embedder: str | None, worst: float
    ) -> Review:
        """`sources` are the language models, as LANG=FILE or LANG=NAME."""
        if (path := self.out / REVIEW_FILE).exists():
            raise InputError(f"{path} exists, and may hold someone's decisions: remove it, or use another --out")
        manifest, meaning = self._manifest(), None
        targets = manifest.translations["language"].unique().to_pylist()
        named = dict(_language_and_source(source, targets) for source in sources)
        if embedder and targets:
            from tolmach.quality.meaning import Meaning

            meaning = Meaning(embedder)
        fluent = {language: self._fluency(language, source, settings, cache) for language, source in named.items()}
        if unread := sorted(set(targets) - set(fluent)):
            self.console.print(f"skipped  fluency in {' '.join(unread)}: give --lm {unread[0]}=FILE")
        clips, _ = self._surveyed(manifest)
        with progress(self.console, "checks  ", len(manifest.translations)) as advance:
            found = review(manifest, clips, fluent, meaning, worst, advance)
        write_sheet(path, found.rows, "utf-8-sig")  # Excel takes a file without the mark for its own encoding
        self.console.print(f"wrote    {path}: {len(found.rows):,} rows. Jobs take it as --exclude")
        return found

    def _fluency(self, language: str, source: str, settings: TextTraining, cache: Path) -> Fluency:
        from tolmach.quality.fluency import fluency, hub_reader
        from tolmach.quality.language_model import read_text, trained_reader

        if not (path := Path(source).expanduser()).is_file():
            return functools.partial(fluency, hub_reader(source))
        text = read_text(path, language)
        with progress(self.console, f"lm.{language:5}", settings.steps) as advance:
            return functools.partial(fluency, trained_reader(text, language, settings, cache, advance))

    def _manifest(self) -> Manifest:
        manifest = read_corpus(self.corpus, True, self.max_loss)
        for line in manifest.model_labels():
            self.console.print(line)
        return manifest

    def _surveyed(self, manifest: Manifest) -> tuple[pa.Table, list[Selection]]:
        clips = self._survey(manifest.utterances)
        chosen = stats.selections(manifest, clips)
        self._account([manifest.left_out, *(selection.left_out for selection in chosen)])
        return clips, chosen

    def _survey(self, utterances: pa.Table) -> pa.Table:
        if len(utterances) < _CLIPS_WORTH_A_BAR or not utterances["file"][0].as_py():
            clips = survey(utterances)
        else:
            with progress(self.console, "audio   ", len(utterances)) as advance:
                clips = survey(utterances, lambda done: advance(done, ""))
        check_audio(utterances, clips, self.max_loss)
        return clips

    def _account(self, left_out: Sequence[pa.Table]) -> None:
        for line in account(self.out, left_out):
            self.console.print(line)


def _language_and_source(typed: str, targets: Sequence[str]) -> tuple[str, str]:
    code, _, source = typed.partition("=")
    if not source:
        raise InputError(f"--lm is {typed!r}: write it like en=english.txt or en=openai-community/gpt2")
    if Path(source).suffix in (".txt", ".tsv", ".gz") and not Path(source).expanduser().is_file():
        raise InputError(f"--lm: {source} does not exist")
    return find_language(code, targets), source
