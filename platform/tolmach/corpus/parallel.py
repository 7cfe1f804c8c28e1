"""Text alone: tables named `<source>_<target>.tsv`, with the columns sentence, translation and, optionally, split."""

import re
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach.corpus.tables import read_table, refuse
from tolmach.corpus.text import bare
from tolmach.errors import InputError
from tolmach.manifest import LEFT_OUT, SPEAKER_TRAITS, SPLITS, Manifest
from tolmach.tasks import PAIR, canonical, primary

TABLE_NAME = re.compile(rf"{PAIR}\.[ct]sv", re.IGNORECASE)
_ONE_IN = 20  # dev and test each get this share of a table that has no splits


def read_parallel(root: Path, paths: list[Path]) -> Manifest:
    tables: dict[tuple[str, str], pa.Table] = {}
    made_splits = False
    for path in paths:
        if not (match := TABLE_NAME.fullmatch(path.name)):
            raise InputError(f"{path}: cannot tell the languages from this name; expected one like fr_en.tsv")
        if (pair := (canonical(match["source"]), canonical(match["target"]))) in tables:
            raise InputError(f"{path} is the second table for {'-'.join(pair)}: keep one")
        rows = read_table(path, ("sentence", "translation"), ("split",))
        has_splits = pc.any(pc.not_equal(rows["split"], "")).as_py()
        english = "sentence" if primary(pair[0]) == "en" else "translation"
        splits = _own_splits(path, rows) if has_splits else _drawn_splits(rows[english])
        made_splits |= not has_splits
        labels = {"table": path.name, "source": pair[0], "target": pair[1]}
        columns = {name: rows[name] for name in ("sentence", "translation", "line")} | {"split": splits}
        tables[pair] = pa.table(columns | {name: pa.repeat(label, len(rows)) for name, label in labels.items()})
    rows = pa.concat_tables(tables.values())
    leaks = _leaks(rows) if made_splits else pa.repeat(False, len(rows))
    gone, rows = rows.filter(leaks), rows.filter(pc.invert(leaks))
    reason, no_clip = (pa.repeat(text, len(gone)) for text in ("sentence is also in dev or test", ""))
    left_out = pa.table([reason, gone["table"], gone["line"], no_clip, gone["split"]], schema=LEFT_OUT)

    common = {name: rows[name] for name in ("split", "table", "line")} | {"extended": pa.repeat(False, len(rows))}
    nobody = {name: pa.repeat("", len(rows)) for name in ("clip", "speaker", *SPEAKER_TRAITS)}
    utterances = pa.table(common | nobody | {"text": rows["sentence"], "language": rows["source"]})
    translated = {"text": rows["translation"], "language": rows["target"], "utterance": np.arange(len(rows))}
    return Manifest(root.resolve(), utterances, pa.table(common | translated), left_out, speech=False)


def _own_splits(path: Path, rows: pa.Table) -> pa.ChunkedArray:
    splits = pc.utf8_lower(rows["split"])
    unknown = pc.invert(pc.is_in(splits, pa.array(SPLITS)))
    refuse(path, rows["line"].to_numpy(), unknown, f"split is not one of {', '.join(SPLITS)}")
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
