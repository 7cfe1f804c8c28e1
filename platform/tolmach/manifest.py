"""A corpus in Arrow: a table of utterances, and a table of their translations."""

import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach.tasks import Task, recognition

SPLITS = ("train", "dev", "test")  # a clip that is in several belongs to the last
SPEAKER_TRAITS = ("age", "gender", "accent")
LEFT_OUT = pa.schema(
    [
        ("reason", pa.string()),
        ("table", pa.string()),
        ("line", pa.int64()),
        ("clip", pa.string()),
        ("split", pa.string()),
    ]
)


@dataclass(frozen=True)
class Manifest:
    """Each row has its `split`, and the `table` and `line` that it came from.

    An `extended` row is one more recording of a dev or test sentence. It may be scored, and has no other use.
    """

    root: Path
    utterances: pa.Table  # clip (a path under root), language, text, speaker and the speaker's traits
    translations: pa.Table  # utterance (a row of utterances), language, text
    left_out: pa.Table  # as LEFT_OUT
    synthetic: bool = False
    speech: bool = True  # false for text alone, whose utterances have no clips

    def tasks(self, kind: str, split: str = "train") -> list[Task]:
        """The tasks of a kind that have rows in a split."""
        if kind == "asr":
            languages = self.utterances["language"].filter(pc.equal(self.utterances["split"], split)).unique()
            return sorted(recognition(language) for language in languages.to_pylist() if self.speech)
        pairs = [pair for pair in self._pairs if pair["split"] == split and (self.speech or kind == "mt")]
        return sorted(Task(kind, pair["source"], pair["language"]) for pair in pairs)

    @functools.cached_property
    def _pairs(self) -> list[dict[str, str]]:
        sources = self.utterances["language"].take(self.translations["utterance"])
        rows = self.translations.select(["language", "split"]).append_column("source", sources)
        return rows.group_by(rows.column_names).aggregate([]).to_pylist()

    def sources(self, rows: pa.Table) -> pa.ChunkedArray:
        """The transcripts of the rows' utterances."""
        return self.utterances["text"].take(rows["utterance"])

    def rows(self, tasks: Sequence[Task], split: str, extended: bool = False) -> pa.Table:
        """The tasks' examples: `task` (a place in `tasks`), `utterance`, the `text` to write, `table` and `line`."""
        transcripts = self.utterances.append_column("utterance", pa.array(np.arange(len(self.utterances))))
        tables = {"asr": transcripts, "st": self.translations, "mt": self.translations}
        parts = []
        for number, task in enumerate(tasks):
            table = tables[task.kind]
            table = table.filter((pc.field("split") == split) & (pc.field("language") == task.target))
            table = table if extended else table.filter(~pc.field("extended"))
            table = table.filter(pc.equal(self.utterances["language"].take(table["utterance"]), task.source))
            table = table.select(["utterance", "text", "table", "line"])
            parts.append(table.append_column("task", pa.array(np.full(len(table), number))))
        return pa.concat_tables(parts)


def digest(*columns: pa.ChunkedArray) -> str:
    """A hash of the columns' values, whatever their chunks and buffers."""
    hashed = hashlib.sha256()
    for column in columns:
        values = column.cast(pa.large_string()).combine_chunks()
        whole = pa.LargeListArray.from_arrays([0, len(values)], values)
        hashed.update(pc.binary_join(whole, pa.scalar("\n", pa.large_string()))[0].as_buffer())
        hashed.update(b"\0")
    return hashed.hexdigest()[:16]
