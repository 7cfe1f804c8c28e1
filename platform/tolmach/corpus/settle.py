"""From a draft to the manifest: give every row its split, and list those that cannot be used."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach.audio import RATE
from tolmach.corpus.draft import Draft, listed, listed_uses, repeats, with_columns
from tolmach.corpus.resplit import PLAIN, fill_splits, highest, is_extra, raw_splits
from tolmach.corpus.splitter import NONE, TRAIN
from tolmach.manifest import SPLITS, Manifest
from tolmach.storage import Location

_EDGE_SECONDS = 0.5  # by which neighbouring segments often overlap


def settle(draft: Draft, roots: Sequence[Location], extended: bool, synthetic: bool = False) -> Manifest:
    """With `extended`, dev and test also get the other recordings of their sentences."""
    unlisted = np.bincount(draft.uses["utterance"].to_numpy(), minlength=len(draft.utterances)) == 0
    draft = fill_splits(draft)
    uses, owner, raw = draft.uses, draft.uses["utterance"].to_numpy(), raw_splits(draft.uses)
    split, is_extended = PLAIN[raw], is_extra(raw)
    clip_split = highest(draft, split)
    by_model = pc.not_equal(uses["labeller"], "").to_numpy()
    faults = {
        # A clip that any direction evaluates on is kept from training in all of them.
        "clip is also in a dev or test set": (split == TRAIN) & (clip_split[owner] > TRAIN),
        "clip overlaps a dev or test clip": (split == TRAIN)
        & _overlapping(draft.utterances, clip_split > TRAIN)[owner],
        "a model's label is no reference": (split > TRAIN) & by_model,
        "extended dev or test split": is_extended & (not extended),
        "duplicate of an earlier row": _duplicates(uses, owner, split == TRAIN),
    }
    kept = np.ones(len(uses), bool)
    left_out = [draft.left_out, listed(draft.utterances.filter(unlisted), "clip is in no table of translations")]
    for reason, faulty in faults.items():
        left_out.append(listed_uses(uses.filter(faulty & kept), draft.utterances, reason))
        kept &= ~faulty

    labelled = dict(Counter(uses["labeller"].filter(by_model & kept).to_pylist()))
    uses = uses.drop_columns("labeller")
    precedence, original = (highest(draft, np.where(mask, split, NONE)) for mask in (kept, kept & ~is_extended))
    used, is_plain = precedence != NONE, highest(draft, np.where(raw < len(SPLITS), split, NONE)) != NONE
    kept &= pc.not_equal(uses["language"], "").to_numpy()
    labels = {"split": _names(precedence[used]), "extended": original[used] == NONE, "original": is_plain[used]}
    links = {"split": _names(split[kept]), "extended": is_extended[kept], "utterance": (used.cumsum() - 1)[owner[kept]]}
    rate = None if draft.ready_made else RATE
    columns = [dict(zip(table.column_names, table.columns, strict=True)) for table in (draft.utterances, uses)]
    del draft, uses
    spoken, translations = _compacted(columns[0], used, labels), _compacted(columns[1], kept, links)
    return Manifest(roots, spoken, translations, pa.concat_tables(left_out), synthetic, True, rate, labelled)


def _compacted(columns: dict[str, pa.ChunkedArray], kept: np.ndarray, new: dict[str, object]) -> pa.Table:
    """The `kept` rows in one chunk. Each column is replaced in its turn, so that memory never holds the table twice."""
    for name in columns.keys() - new.keys():
        columns[name] = columns[name].filter(kept)
        columns[name] = pa.table([columns[name]], [name]).combine_chunks()[name]
        pa.default_memory_pool().release_unused()
    return pa.table(columns | new)


def _names(splits: np.ndarray) -> pa.Array:
    return pa.array(SPLITS).take(splits)


def _overlapping(spoken: pa.Table, held: np.ndarray) -> np.ndarray:
    """Which clips share more than their edges with a `held` one of the same recording."""
    found, timed = np.zeros(len(spoken), bool), pc.starts_with(spoken["part"], "t=")
    cut = pc.and_(
        pc.is_in(spoken["file"], spoken["file"].filter(timed).unique()), pc.or_(timed, pc.equal(spoken["part"], ""))
    )
    rows = with_columns(spoken.select(["file", "part"]), row=np.arange(len(spoken))).filter(cut)
    for recording in (
        rows.group_by("file", use_threads=False).aggregate([("part", "list"), ("row", "list")]).to_pylist()
    ):
        numbers = np.array(recording["row_list"])
        starts, ends = np.array([(part[2:] or "0,inf").split(",") for part in recording["part_list"]], float).T
        for start, end in zip(starts[held[numbers]], ends[held[numbers]], strict=True):
            found[numbers] |= np.minimum(ends, end) - np.maximum(starts, start) > _EDGE_SECONDS
    return found


def _duplicates(uses: pa.Table, owner: np.ndarray, among: np.ndarray) -> np.ndarray:
    languages = uses["language"].unique()
    key = owner * len(languages) + pc.index_in(uses["language"], languages).to_numpy()
    return repeats(np.where(among, key, -1 - np.arange(len(key))), uses["text"])
