"""A corpus as its tables give it, before splits are made and rows left out. Each layout is read into one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach.corpus.cells import column
from tolmach.corpus.losses import is_too_much
from tolmach.corpus.text import bare
from tolmach.errors import InputError
from tolmach.manifest import LEFT_OUT, SPEAKER_TRAITS

# The first three are SPLITS. Those after `train_covost` are more recordings of evaluation sentences.
RAW_SPLITS = ("train", "dev", "test", "train_covost", "dev_covost", "test_covost", "dev_dup", "test_dup")
UTTERANCE = ("clip", "file", "part", "language", "text", "transcribed", "speaker", *SPEAKER_TRAITS, "table", "line")
USE = ("utterance", "language", "text", "split", "table", "line", "labeller")  # the model that wrote it, if one did
_MOST_IN_CONFLICT = 0.05


@dataclass(frozen=True)
class Draft:
    utterances: pa.Table  # as UTTERANCE. One that has no use is left out
    uses: pa.Table  # as USE: a translation or, without a language, just the clip. `split` is of RAW_SPLITS, or empty
    left_out: pa.Table = field(default_factory=LEFT_OUT.empty_table)
    ready_made: bool = False  # some clips are features, not audio


def with_columns(table: pa.Table, /, **columns: pa.ChunkedArray | pa.Array | np.ndarray | str | bool) -> pa.Table:
    """Add or replace columns. A single value fills its column."""
    filled = {name: pa.repeat(c, len(table)) if isinstance(c, str | bool) else c for name, c in columns.items()}
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | filled)


def listed(rows: pa.Table, reason: str) -> pa.Table:
    """Rows as LEFT_OUT lists them."""
    columns = [pa.repeat(reason, len(rows)), rows["table"], rows["line"], rows["clip"], column(rows, "split")]
    return pa.table(columns, schema=LEFT_OUT)


def listed_uses(uses: pa.Table, utterances: pa.Table, reason: str) -> pa.Table:
    return listed(with_columns(uses, clip=utterances["clip"].take(uses["utterance"])), reason)


def firsts(*keys: pa.ChunkedArray) -> np.ndarray:
    """For each row, the first row that has the same keys."""
    joined = pc.binary_join_element_wise(
        *(key.cast(pa.large_string()) for key in keys), pa.scalar("\0", pa.large_string())
    )
    return pc.index_in(joined, joined.combine_chunks()).to_numpy().astype(np.int64)


def repeats(key: np.ndarray, text: pa.ChunkedArray) -> np.ndarray:
    """Which rows have the key and the text of an earlier one. Texts are compared only where a key comes twice."""
    ordered, found = np.sort(key), np.zeros(len(key), bool)
    if len(rows := np.flatnonzero(np.isin(key, ordered[1:][ordered[1:] == ordered[:-1]]))):
        found[rows] = firsts(pa.chunked_array([key[rows]]), text.take(rows)) != np.arange(len(rows))
    return found


def gather(rows: pa.Table, same: np.ndarray, ready_made: bool = False) -> Draft:
    """From a row for each use, with UTTERANCE, target, translation and split. `same` comes from `firsts`."""
    uses = with_columns(rows, utterance=np.arange(len(rows)), language=rows["target"], text=rows["translation"])
    uses = with_columns(uses, labeller=column(rows, "labeller"))
    return _unite(Draft(rows.select(UTTERANCE), uses.select(USE), ready_made=ready_made), same)


def combine(drafts: Sequence[Draft], shared: bool) -> Draft:
    """With `shared`, the drafts may hold the same clips."""
    if len(drafts) == 1:
        return drafts[0]
    offsets = np.cumsum([0, *(len(draft.utterances) for draft in drafts)])
    uses = [
        with_columns(d.uses, utterance=pc.add(d.uses["utterance"], n)) for d, n in zip(drafts, offsets, strict=False)
    ]
    spoken, left_out = (
        pa.concat_tables(tables) for tables in zip(*((d.utterances, d.left_out) for d in drafts), strict=True)
    )
    whole = Draft(spoken, pa.concat_tables(uses), left_out, any(draft.ready_made for draft in drafts))
    return _unite(whole, firsts(spoken["language"], spoken["file"], spoken["part"])) if shared else whole


def _unite(draft: Draft, same: np.ndarray) -> Draft:
    """Keep one row for each clip: its first that has a transcript, or else its first."""
    spoken, (_, clip) = draft.utterances, np.unique(same, return_inverse=True)
    order = np.lexsort((pc.equal(spoken["text"], "").to_numpy(), clip))
    kept = spoken.take(order[np.flatnonzero(np.diff(clip[order], prepend=-1))])
    differs = pc.and_(
        pc.not_equal(spoken["text"], ""), pc.not_equal(spoken["text"], kept["text"].take(clip))
    ).to_numpy()
    differs = differs.copy()
    differs[differs] = pc.not_equal(
        bare(spoken["text"].filter(differs)), bare(kept["text"].take(clip[differs]))
    ).to_numpy()
    if is_too_much(int(differs.sum()), len(spoken), _MOST_IN_CONFLICT):
        first = spoken.filter(differs).slice(0, 1).to_pylist()[0]
        raise InputError(
            f"{first['table']}, line {first['line']}: {first['clip']} has another transcript in an earlier row, as"
            f" {differs.sum():,} rows do. For parts of a recording, name the columns of times `start` and `end`"
        )
    owner = draft.uses["utterance"].to_numpy()
    doubtful = differs[owner] & pc.is_in(draft.uses["split"], pa.array(["", "train", "train_covost"])).to_numpy()
    united = replace(draft, utterances=kept, uses=with_columns(draft.uses, utterance=clip[owner]))
    return without(united, doubtful, "the transcript differs from an earlier row's for this clip")


def without(draft: Draft, uses: np.ndarray, reason: str) -> Draft:
    """Leave out the `uses` that are true."""
    rows = listed_uses(draft.uses.filter(uses), draft.utterances, reason)
    return replace(draft, uses=draft.uses.filter(~uses), left_out=pa.concat_tables([draft.left_out, rows]))
