"""Text alone: tables named `<source>_<target>.tsv`, with the columns sentence, translation and, optionally, split."""

import re
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach.corpus.tables import read_table, refuse
from tolmach.corpus.text import bare, is_among
from tolmach.manifest import LEFT_OUT, SPEAKER_TRAITS, SPLITS, Manifest
from tolmach.tasks import PAIR, canonical, primary

TABLE_NAME = re.compile(rf"{PAIR}\.[ct]sv", re.IGNORECASE)
_ONE_IN = 20  # dev and test each get this share of a table that has no splits


def read_parallel(root: Path, tables: list[Path]) -> Manifest:
    utterances: list[pa.Table] = []
    translations, left_out = [], []
    for path in tables:
        match = TABLE_NAME.fullmatch(path.name)
        assert match
        source, target = canonical(match["source"]), canonical(match["target"])
        rows = read_table(path, ("sentence", "translation"), ("split",))
        rows, leaks = _split(path, rows, by="sentence" if primary(source) == "en" else "translation")
        gone, rows = rows.filter(leaks), rows.filter(pc.invert(leaks))
        labels = (pa.repeat(text, len(gone)) for text in ("sentence is also in dev or test", path.name, ""))
        reason, table, clip = labels
        left_out.append(pa.table([reason, table, gone["line"], clip, gone["split"]], schema=LEFT_OUT))

        common = {"split": rows["split"], "table": pa.repeat(path.name, len(rows)), "line": rows["line"]}
        nobody = {name: pa.repeat("", len(rows)) for name in ("clip", "speaker", *SPEAKER_TRAITS)}
        numbers = np.arange(len(rows)) + sum(map(len, utterances))
        utterances.append(
            pa.table(common | nobody | {"text": rows["sentence"], "language": pa.repeat(source, len(rows))})
        )
        translated = {"text": rows["translation"], "language": pa.repeat(target, len(rows)), "utterance": numbers}
        translations.append(pa.table(common | translated))
    written, translated, unused = map(pa.concat_tables, (utterances, translations, left_out))
    return Manifest(root.resolve(), written, translated, unused, speech=False)


def _split(path: Path, rows: pa.Table, by: str) -> tuple[pa.Table, pa.ChunkedArray | pa.Array]:
    """The rows with their splits, and which of them must be left out.

    Without splits of its own, a row's follows from its sentence in the column `by`. So an English sentence falls into
    the same split in every table, and no multilingual model trains on it in one language and is tested in another.
    """
    splits, column = pc.utf8_lower(rows["split"]), rows.column_names.index("split")
    if pc.any(pc.not_equal(splits, "")).as_py():
        unknown = pc.invert(pc.is_in(splits, pa.array(SPLITS)))
        refuse(path, rows["line"].to_numpy(), unknown, f"split is not one of {', '.join(SPLITS)}")
        return rows.set_column(column, "split", splits), pa.repeat(False, len(rows))
    lots = np.array([zlib.crc32(text.encode()) % _ONE_IN for text in bare(rows[by]).to_pylist()], np.int64)
    rows = rows.set_column(column, "split", pa.array(SPLITS).take(np.where(lots < len(SPLITS), lots, 0)))
    other, training = rows["translation" if by == "sentence" else "sentence"], pc.equal(rows["split"], "train")
    return rows, pc.and_(training, is_among(other, other.filter(pc.invert(training))))
