"""The paper's Table 1: how much speech and text each task has in each split, and who speaks it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach.core.sampler import shares
from tolmach.corpus.selection import Selection, select_speech, select_text
from tolmach.corpus.survey import hours
from tolmach.manifest import SPEAKER_TRAITS, SPLITS, Manifest
from tolmach.tasks import Task, is_unspaced


@dataclass(frozen=True)
class Size:
    task: str
    split: str  # also train-original, dev-extended and test-extended, where those differ from the split itself
    utterances: int
    hours: float | None
    speakers: int
    source_tokens: int
    target_tokens: int
    share: float | None  # of the rows that a model of all tasks of this kind draws in training
    age: dict[str, int]  # speakers; those who do not say are under ""
    gender: dict[str, int]
    accent: dict[str, int]


def selections(manifest: Manifest, clips: pa.Table) -> list[Selection]:
    """What training would use, for each kind of task."""
    if not manifest.speech:
        return [select_text(manifest, [task], "train") for task in manifest.tasks("mt")]
    kinds = filter(None, (manifest.tasks(kind) for kind in ("st", "asr")))
    return [select_speech(manifest, clips, tasks, "train", transcripts=False) for tasks in kinds]


def sizes(manifest: Manifest, clips: pa.Table, chosen: Sequence[Selection], temperature: float) -> Iterator[Size]:
    counts = {
        task: int(count)
        for some in chosen
        for task, count in zip(some.tasks, np.bincount(some.rows["task"].to_numpy()), strict=True)
    }
    for kind in ("st", "asr") if manifest.speech else ("mt",):
        trained = [task for task in counts if task.kind == kind]
        drawn = dict(zip(trained, shares([counts[t] for t in trained], temperature), strict=True)) if trained else {}
        for task in manifest.all_tasks(kind):
            for split, rows in _splits(manifest, task):
                yield _size(manifest, clips, task, split, rows, float(drawn.get(task, 0)) if split == "train" else None)


def _splits(manifest: Manifest, task: Task) -> Iterator[tuple[str, pa.Table]]:
    for split in SPLITS:
        rows = manifest.rows([task], split)
        if split == "train":
            name, other = "train-original", rows.filter(manifest.utterances["original"].take(rows["utterance"]))
        else:
            name, other = f"{split}-extended", manifest.rows([task], split, extended=True)
        yield from [(split, rows)] * bool(len(rows)) + [(name, other)] * (len(other) != len(rows))


def _size(manifest: Manifest, clips: pa.Table, task: Task, split: str, rows: pa.Table, share: float | None) -> Size:
    heard = rows["utterance"].unique()
    named = manifest.utterances.select(["speaker", *SPEAKER_TRAITS]).take(heard).filter(pc.field("speaker") != "")
    speakers = named.group_by("speaker").aggregate([(trait, "max") for trait in SPEAKER_TRAITS])
    traits = [
        dict(
            sorted((count["values"], count["counts"]) for count in speakers[f"{trait}_max"].value_counts().to_pylist())
        )
        for trait in SPEAKER_TRAITS
    ]
    tokens = _tokens(manifest.sources(rows), task.source), _tokens(rows["text"], task.target)
    return Size(str(task), split, len(rows), hours(clips.take(heard)), len(speakers), *tokens, share, *traits)


def _tokens(text: pa.ChunkedArray, language: str) -> int:
    """Words or, in Chinese and Japanese, characters."""
    pattern = r"[^\s\pZ]" if is_unspaced(language) else r"[^\s\pZ]+"
    return pc.sum(pc.count_substring_regex(text, pattern), min_count=0).as_py()
