"""Text alone: tables named `<source>_<target>.tsv`, with the columns sentence, translation and, optionally, split."""

import re
import zlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach.corpus.cells import column, refuse
from tolmach.corpus.draft import listed, with_columns
from tolmach.corpus.naming import read_splits
from tolmach.corpus.tables import read_table
from tolmach.corpus.text import bare
from tolmach.errors import InputError
from tolmach.manifest import SPEAKER_TRAITS, SPLITS, Manifest
from tolmach.storage import Location
from tolmach.tasks import PAIR, canonical, primary

TABLE_NAME = re.compile(rf"{PAIR}\.[ct]sv", re.IGNORECASE)
_ONE_IN = 20  # dev and test each get this share of a table that has no splits


def read_parallel(roots: Sequence[Location], corpora: Sequence[Sequence[Location]]) -> Manifest:
    tables: dict[tuple[object, ...], pa.Table] = {}
    made_splits = False
    for number, path in ((number, path) for number, paths in enumerate(corpora) for path in paths):
        if not (match := TABLE_NAME.fullmatch(path.name)):
            raise InputError(f"{path}: cannot tell the languages from this name; expected one like fr_en.tsv")
        if (number, *(pair := (canonical(match["source"]), canonical(match["target"])))) in tables:
            raise InputError(f"{path} is the second table for {'-'.join(pair)}: keep one")
        rows = read_table(path, ("sentence", "translation"), ("split",), {"sentence": ["transcript"]})
        has_splits = pc.any(pc.not_equal(column(rows, "split"), "")).as_py()
        english = "sentence" if primary(pair[0]) == "en" else "translation"
        splits = _own_splits(path, rows) if has_splits else _drawn_splits(rows[english])
        made_splits |= not has_splits or len(corpora) > 1
        labels = {"table": str(path) if len(roots) > 1 else path.name, "source": pair[0], "target": pair[1]}
        tables[number, *pair] = with_columns(rows.select(["sentence", "translation", "line"]), split=splits, **labels)
    rows = pa.concat_tables(tables.values())
    leaks = _leaks(rows) if made_splits else pa.repeat(False, len(rows))
    gone, rows = rows.filter(leaks), rows.filter(pc.invert(leaks))
    left_out = listed(with_columns(gone, clip=""), "sentence is also in dev or test")

    common = with_columns(rows.select(["split", "table", "line"]), extended=False)
    nobody = dict.fromkeys(("clip", "file", "part", "speaker", *SPEAKER_TRAITS), "")
    utterances = with_columns(
        common, **nobody, text=rows["sentence"], transcribed=True, original=True, language=rows["source"]
    )
    translated = with_columns(common, text=rows["translation"], language=rows["target"], utterance=np.arange(len(rows)))
    return Manifest(roots, utterances, translated, left_out, speech=False)


def _own_splits(path: Location, rows: pa.Table) -> pa.ChunkedArray:
    splits = read_splits(path, rows)
    unknown = pc.invert(pc.is_in(splits, pa.array(SPLITS)))
    refuse(path, rows["line"], unknown, f"split is not one of {', '.join(SPLITS)}")
    return splits


def _drawn_splits(sentences: pa.ChunkedArray) -> pa.Array:
    """A split follows from the sentence alone, so an English sentence has the same one in every table."""
    lots = np.array([zlib.crc32(text.encode()) % _ONE_IN for text in bare(sentences).to_pylist()], np.int64)
    return pa.array(SPLITS).take(np.where(lots < len(SPLITS), lots, 0))


def _leaks(rows: pa.Table) -> pa.ChunkedArray:
    """The training rows with a sentence that any table evaluates on, in the same language and on either side."""
    sides = (("source", "sentence"), ("target", "translation"))
    keys = [pc.binary_join_element_wise(rows[language], bare(rows[text]), ":") for language, text in sides]
    training = pc.equal(rows["split"], "train")
    held = pa.concat_arrays([key.filter(pc.invert(training)).combine_chunks() for key in keys])
    return pc.and_(training, pc.or_(*(pc.is_in(key, held) for key in keys)))
