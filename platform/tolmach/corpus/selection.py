"""Which rows a model trains on. Evaluation uses none of this."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach.corpus.draft import repeats
from tolmach.corpus.text import as_spoken, is_among, normalise, unusable
from tolmach.manifest import LEFT_OUT, Manifest, digest
from tolmach.tasks import Task

MAX_FRAMES = 3000
MAX_CHARACTERS = 512

Faults = dict[str, pa.ChunkedArray]  # for each reason to leave a row out, the rows that it holds for


@dataclass(frozen=True)
class Selection:
    """The rows that a stage learns from. A task that has no usable row is not among `tasks`."""

    tasks: list[Task]
    # task (a place in tasks), utterance, text, source (a transcript for CTC, or the text to translate) and length (in
    # frames, or in characters)
    rows: pa.Table
    left_out: pa.Table
    fingerprint: str  # changes with any text or sound that is learnt from, and with nothing else


def select_speech(
    manifest: Manifest,
    clips: pa.Table,
    tasks: Sequence[Task],
    split: str,
    transcripts: bool,
    fits: Callable[[str], bool] | None = None,
) -> Selection:
    """`clips` has each utterance's frames, digest and problem. Only CTC needs `transcripts`.

    `fits` says whether the model has room for a text.
    """
    parts, digests = [], pc.if_else(pc.equal(clips["digest"], ""), None, clips["digest"])
    held = digests.filter(pc.not_equal(manifest.utterances["split"], "train")).combine_chunks()
    is_held = pc.is_in(digests, held, skip_nulls=True)
    original = pc.coalesce(
        pc.index_in(digests, digests.combine_chunks(), skip_nulls=True), np.arange(len(digests), dtype=np.int32)
    )
    for task in tasks:
        rows = manifest.rows([task], split)
        clip = clips.select(["frames", "problem", "digest"]).take(rows["utterance"])
        text = normalise(rows["text"], task.target)
        source = as_spoken(manifest.sources(rows)) if transcripts else pa.repeat("", len(rows))
        faults = {
            reason: pc.equal(clip["problem"], reason) for reason in clip["problem"].drop_null().unique().to_pylist()
        }
        faults |= _text_faults(text) | {f"clip is over {MAX_FRAMES} frames": pc.greater(clip["frames"], MAX_FRAMES)}
        if fits:
            faults["text has too many tokens"] = pa.chunked_array([[not fits(t) for t in text.to_pylist()]], pa.bool_())
        if split == "train":
            faults["the same audio is in a dev or test set"] = is_held.take(rows["utterance"])
            sounds = original.take(rows["utterance"]).to_numpy()
            faults["duplicate of an earlier row"] = pa.chunked_array([repeats(sounds, text)])
        parts.append(
            (
                task,
                _examples(rows, text, source, pc.fill_null(clip["frames"], 0), pc.fill_null(clip["digest"], "")),
                faults,
            )
        )
    return _gather(manifest, parts, split)


def select_text(manifest: Manifest, tasks: Sequence[Task], split: str, add_reverse: bool = False) -> Selection:
    """With `add_reverse`, each task also gets the reverse direction's rows, turned round.

    Where rows of two opposite directions are trained on together, one's training text may be the other's test set.
    Such rows are left out.
    """
    parts = []
    for task in tasks:
        for origin in [task, task.reverse][: 1 + add_reverse]:
            rows = manifest.rows([origin], split)
            sides = [normalise(manifest.sources(rows), origin.source), normalise(rows["text"], origin.target)]
            faults = _text_faults(*sides)
            if split == "train" and origin.reverse in tasks:
                held = pa.concat_tables(manifest.rows([origin.reverse], name) for name in ("dev", "test"))
                overlaps = pc.or_(is_among(sides[0], held["text"]), is_among(sides[1], manifest.sources(held)))
                faults["sentence is in the reverse direction's dev or test set"] = overlaps
            source, text = sides if origin == task else sides[::-1]
            examples = _examples(rows, text, source, pc.utf8_length(source).cast(pa.int64()), pa.repeat("", len(rows)))
            parts.append((task, examples, faults))
    return _gather(manifest, parts, split)


def _text_faults(*sides: pa.ChunkedArray) -> Faults:
    too_long = f"text is over {MAX_CHARACTERS} characters"
    each = [unusable(text) | {too_long: pc.greater(pc.utf8_length(text), MAX_CHARACTERS)} for text in sides]
    return {reason: functools.reduce(pc.or_, (faults[reason] for faults in each)) for reason in each[0]}


def _examples(rows: pa.Table, *columns: pa.ChunkedArray | pa.Array) -> pa.Table:
    named = dict(zip(("text", "source", "length", "audio"), columns, strict=True))
    return pa.table({name: rows[name] for name in ("utterance", "table", "line")} | named)


def _gather(manifest: Manifest, parts: Sequence[tuple[Task, pa.Table, Faults]], split: str) -> Selection:
    numbers: dict[Task, int] = {}
    kept, left_out = [], [LEFT_OUT.empty_table()]
    for task, rows, faults in parts:
        reason = pc.coalesce(*(pc.if_else(faulty, fault, None) for fault, faulty in faults.items()))
        clip = manifest.utterances["clip"].take(rows["utterance"])
        listed = pa.table([reason, rows["table"], rows["line"], clip, pa.repeat(split, len(rows))], schema=LEFT_OUT)
        left_out.append(listed.filter(pc.is_valid(reason)))
        usable = rows.drop_columns(["table", "line"]).filter(pc.is_null(reason))
        number = numbers.setdefault(task, len(numbers)) if len(usable) else 0
        kept.append(usable.append_column("task", pa.array(np.full(len(usable), number))))
    rows, names = pa.concat_tables(kept), pa.chunked_array([[str(task) for task in numbers]], pa.string())
    fingerprint = digest(names, *(rows[name] for name in ("task", "text", "source", "audio")))
    return Selection(
        list(numbers), rows.drop_columns("audio").combine_chunks(), pa.concat_tables(left_out), fingerprint
    )
