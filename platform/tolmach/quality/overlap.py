"""Speakers, sentences and audio that splits share, within a direction or across directions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach.corpus.draft import firsts
from tolmach.corpus.text import bare
from tolmach.manifest import SPLITS, Manifest


class Shared(NamedTuple):
    """Rows are numbered through the utterances and then through the translations."""

    what: str
    rows: np.ndarray
    others: np.ndarray  # for each, a row of a later split that it shares this with


def both(manifest: Manifest, name: str) -> pa.ChunkedArray:
    return pa.concat_tables(table.select([name]) for table in (manifest.utterances, manifest.translations))[name]


def overlaps(manifest: Manifest, clips: pa.Table) -> Iterator[Shared]:
    split = pc.index_in(both(manifest, "split"), pa.array(SPLITS)).to_numpy()
    keys = {
        "speaker": [manifest.utterances["speaker"]],
        "sentence": [bare(both(manifest, "text")), both(manifest, "language")],
        "audio": [pc.fill_null(clips["digest"], "")],
    }
    for what, key in keys.items():
        same, own = firsts(*key), split[: len(key[0])]
        latest = np.arange(len(same))
        for number in range(len(SPLITS)):
            latest[same[own == number]] = np.flatnonzero(own == number)
        rows = np.flatnonzero((own < own[latest[same]]) & pc.not_equal(key[0], "").to_numpy())
        yield Shared(what, rows, latest[same[rows]])
