"""Each clip's length, hash and fault, from its bytes and headers. That is far quicker than making features."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from tolmach import recordings
from tolmach.audio import MISSING, AudioError
from tolmach.corpus.draft import with_columns

_SCHEMA = pa.schema([("seconds", pa.float64()), ("digest", pa.string()), ("problem", pa.string())])
_AT_ONCE, _READERS = 512, 8


def survey(utterances: pa.Table, advance: Callable[[int], None] = lambda done: None) -> pa.Table:
    """A row for each utterance, like those of `Clips.table`. A table with no clip at all has no faulty ones."""
    clips, parts = utterances.select(["file", "part"]), [_SCHEMA.empty_table()]
    with ThreadPoolExecutor(_READERS) as pool:
        for part in pool.map(_look, (clips.slice(start, _AT_ONCE) for start in range(0, len(clips), _AT_ONCE))):
            parts.append(part)
            advance(min(len(clips), (len(parts) - 1) * _AT_ONCE))
    found = pa.concat_tables(parts).combine_chunks()
    present = utterances["table"].filter(pc.fill_null(pc.not_equal(found["problem"], MISSING), True)).unique()
    found = with_columns(found, problem=pc.if_else(pc.is_in(utterances["table"], present), found["problem"], None))
    frames = pc.subtract(pc.floor(pc.multiply(found["seconds"], 100)).cast(pa.int64()), 2)  # a frame spans 25 ms
    return found.append_column("frames", frames)


def _look(clips: pa.Table) -> pa.Table:
    reader, rows = recordings.Reader(), list[dict[str, object]]()
    for clip in clips.to_pylist():
        try:
            content = reader.read(clip["file"], clip["part"])
            rows.append({"seconds": recordings.seconds(content, clip["file"]), "digest": recordings.digest(content)})
        except AudioError as error:
            rows.append({"problem": error.reason})
    return pa.Table.from_pylist(rows, _SCHEMA)


def hours(clips: pa.Table) -> float | None:
    """None if no clip's length is known."""
    seconds = pc.sum(clips["seconds"]).as_py()
    return None if seconds is None else seconds / 3600
