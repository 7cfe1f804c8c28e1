"""From a draft to the manifest: give every row its split, and list those that cannot be used."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach.audio import RATE
from tolmach.corpus.draft import RAW_SPLITS, Draft, listed, repeats, with_columns
from tolmach.corpus.resplit import PLAIN, fill_splits, highest, raw_splits
from tolmach.corpus.splitter import NONE, TRAIN
from tolmach.manifest import SPLITS, Manifest
from tolmach.storage import Location


def settle(draft: Draft, roots: Sequence[Location], extended: bool, synthetic: bool = False) -> Manifest:
    """With `extended`, dev and test also get the other recordings of their sentences."""
    unlisted = np.bincount(draft.uses["utterance"].to_numpy(), minlength=len(draft.utterances)) == 0
    draft = fill_splits(draft)
    uses, owner, raw = draft.uses, draft.uses["utterance"].to_numpy(), raw_splits(draft.uses)
    split, is_extended = PLAIN[raw], raw > RAW_SPLITS.index("train_covost")
    faults = {
        # A clip that any direction evaluates on is kept from training in all of them.
        "clip is also in a dev or test set": (split == TRAIN) & (highest(draft, split)[owner] > TRAIN),
        "extended dev or test split": is_extended & (not extended),
        "duplicate of an earlier row": _duplicates(uses, owner, split == TRAIN),
    }
    kept = np.ones(len(uses), bool)
    left_out = [draft.left_out, listed(draft.utterances.filter(unlisted), "clip is in no table of translations")]
    for reason, faulty in faults.items():
        rows = np.flatnonzero(faulty & kept)
        left_out.append(
            listed(with_columns(uses.filter(faulty & kept), clip=draft.utterances["clip"].take(owner[rows])), reason)
        )
        kept[rows] = False

    precedence, original = (highest(draft, np.where(mask, split, NONE)) for mask in (kept, kept & ~is_extended))
    used, is_plain = precedence != NONE, highest(draft, np.where(raw < len(SPLITS), split, NONE)) != NONE
    kept &= pc.not_equal(uses["language"], "").to_numpy()
    labels = {"split": _names(precedence[used]), "extended": original[used] == NONE, "original": is_plain[used]}
    links = {"split": _names(split[kept]), "extended": is_extended[kept], "utterance": (used.cumsum() - 1)[owner[kept]]}
    rate = None if draft.ready_made else RATE
    columns = [dict(zip(table.column_names, table.columns, strict=True)) for table in (draft.utterances, uses)]
    del draft, uses
    spoken, translations = _compacted(columns[0], used, labels), _compacted(columns[1], kept, links)
    return Manifest(roots, spoken, translations, pa.concat_tables(left_out), synthetic, True, rate)


def _compacted(columns: dict[str, pa.ChunkedArray], kept: np.ndarray, new: dict[str, object]) -> pa.Table:
    """The `kept` rows in one chunk. Each column is replaced in its turn, so that memory never holds the table twice."""
    for name in columns.keys() - new.keys():
        columns[name] = columns[name].filter(kept)
        columns[name] = pa.table([columns[name]], [name]).combine_chunks()[name]
        pa.default_memory_pool().release_unused()
    return pa.table(columns | new)


def _names(splits: np.ndarray) -> pa.Array:
    return pa.array(SPLITS).take(splits)


def _duplicates(uses: pa.Table, owner: np.ndarray, among: np.ndarray) -> np.ndarray:
    languages = uses["language"].unique()
    key = owner * len(languages) + pc.index_in(uses["language"], languages).to_numpy()
    return repeats(np.where(among, key, -1 - np.arange(len(key))), uses["text"])
