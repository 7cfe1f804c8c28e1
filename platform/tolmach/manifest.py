"""A corpus in Arrow: a table of utterances, and a table of their translations."""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach.audio import RATE
from tolmach.storage import Location
from tolmach.tasks import Task, recognition

SPLITS = ("train", "dev", "test")  # a clip that is in several belongs to the last
SPEAKER_TRAITS = ("age", "gender", "accent")
_SAMPLE_SENTENCES, _ROWS_HASHED = 2000, 100_000
_ROW = ["utterance", "text", "table", "line"]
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

    roots: Sequence[Location]  # the folders that it was read from
    # clip (a name), file and part (as `recordings.Reader` takes them), language, text, transcribed (false if the corpus
    # gives no text), original (false if only an extended split has it), speaker and the speaker's traits
    utterances: pa.Table
    translations: pa.Table  # utterance (a row of utterances), language, text
    left_out: pa.Table  # as LEFT_OUT
    synthetic: bool = False
    speech: bool = True  # false for text alone, whose utterances have no clips
    sample_rate: int | None = RATE  # for its features. None, each clip's own, goes with ready-made ones from fairseq
    labelled: Mapping[str, int] = field(default_factory=dict)  # how many training rows each model has written

    @property
    def name(self) -> str:
        return " ".join(map(str, self.roots))

    def model_labels(self) -> list[str]:
        return [
            f"labels   {count:,} training rows are model-labelled, by {name}" for name, count in self.labelled.items()
        ]

    def tasks(self, kind: str, split: str = "train") -> list[Task]:
        """The tasks of a kind that have rows in a split."""
        if kind == "asr":
            rows = self.utterances.select(["language", "split", "transcribed"])
            languages = rows.filter((pc.field("split") == split) & pc.field("transcribed"))["language"].unique()
            return sorted(recognition(language) for language in languages.to_pylist() if self.speech)
        pairs = [p for p in self._pairs if p["split"] == split and (p["transcribed"] if kind == "mt" else self.speech)]
        return sorted({Task(kind, pair["source"], pair["language"]) for pair in pairs})

    def all_tasks(self, kind: str) -> list[Task]:
        """Those that have rows in any split."""
        return sorted({task for split in SPLITS for task in self.tasks(kind, split)})

    @functools.cached_property
    def _pairs(self) -> list[dict[str, Any]]:
        """Each kind of translation, with its `rows`."""
        spoken = self.utterances.select(["language", "transcribed"]).take(self.translations["utterance"])
        labels = {name: self.translations[name] for name in ("language", "split", "extended")}
        labels |= {"source": spoken["language"], "transcribed": spoken["transcribed"]}
        numbered = pa.table(labels | {"row": np.arange(len(spoken), dtype=np.int32)})
        kinds = numbered.group_by(list(labels), use_threads=False).aggregate([("row", "list")])
        rows = (part.values.to_numpy() for part in kinds["row_list"])
        return [kind | {"rows": next(rows)} for kind in kinds.drop_columns("row_list").to_pylist()]

    def samples(self) -> dict[str, list[str]]:
        """Some training text in each language."""
        tables = (self.translations, self.utterances)
        texts, samples = pa.concat_tables(table.select(["language", "text", "split"]) for table in tables), {}
        for language in texts["language"].unique().to_pylist():
            text = texts.filter((pc.field("language") == language) & (pc.field("split") == "train"))["text"]
            samples[language] = text.take(np.arange(0, len(text), len(text) // _SAMPLE_SENTENCES + 1)).to_pylist()
        return samples

    def sources(self, rows: pa.Table) -> pa.ChunkedArray:
        """The transcripts of the rows' utterances."""
        return self.utterances["text"].take(rows["utterance"])

    def rows(self, tasks: Sequence[Task], split: str, extended: bool = False) -> pa.Table:
        """The tasks' examples: `task` (a place in `tasks`), `utterance`, the `text` to write, `table` and `line`."""
        parts = []
        for number, task in enumerate(tasks):
            if task.kind == "asr":
                wanted = (pc.field("split") == split) & (pc.field("language") == task.source) & pc.field("transcribed")
                table = self.utterances.select([*_ROW[1:], "split", "language", "transcribed", "extended"])
                table = table.append_column("utterance", pa.array(np.arange(len(table))))
                table = table.filter(wanted if extended else wanted & ~pc.field("extended")).select(_ROW)
            else:
                kinds = [
                    kind["rows"]
                    for kind in self._pairs
                    if (kind["source"], kind["language"], kind["split"]) == (task.source, task.target, split)
                    and (extended or not kind["extended"])
                    and (kind["transcribed"] or task.kind == "st")
                ]
                table = self.translations.select(_ROW).take(np.sort(np.concatenate([np.empty(0, np.int32), *kinds])))
            parts.append(table.append_column("task", pa.array(np.full(len(table), number))))
        return pa.concat_tables(parts)


def digest(*columns: pa.ChunkedArray) -> str:
    """A hash of the columns' values, whatever their chunks and buffers."""
    hashed = hashlib.sha256()
    for column in columns:
        for start in range(0, len(column), _ROWS_HASHED):
            values = column.slice(start, _ROWS_HASHED).cast(pa.large_string()).combine_chunks()
            whole = pa.LargeListArray.from_arrays([0, len(values)], values)
            hashed.update(b"\n" * bool(start))
            hashed.update(pc.binary_join(whole, pa.scalar("\n", pa.large_string()))[0].as_buffer())
        hashed.update(b"\0")
    return hashed.hexdigest()[:16]
