"""The Parquet layout of CoVoST 2's copies on Hugging Face: `<source>_<target>/<split>-*.parquet`, audio inside."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tolmach.corpus.cells import column, one_line, tidy
from tolmach.corpus.draft import Draft, firsts, gather, with_columns
from tolmach.corpus.naming import languages_of, split_of
from tolmach.errors import InputError
from tolmach.manifest import SPEAKER_TRAITS
from tolmach.storage import Location

_TEXT = ("client_id", "file", "id", "sentence", "translation", *SPEAKER_TRAITS)
_READERS = 16  # a remote file costs mostly waiting


def read_hub(root: Location, paths: Sequence[Location]) -> Draft:
    """English audio stands in every target's files. Each clip is taken from the first, and the others are not read."""
    place = {"train": 0, "dev": 1, "test": 2, "": 3}
    paths = sorted(paths, key=lambda path: (languages_of(path, root), place[_split(path)], path))
    with ThreadPoolExecutor(_READERS) as pool:
        rows = pa.concat_tables(pool.map(functools.partial(_read, root), paths))
    # Within a direction every row is a clip of its own, even if it looks like another. The nth of those that look alike
    # is the nth in the other directions too.
    looks = firsts(*(rows[name] for name in ("language", "split", "name", "speaker", "text")))
    alike = firsts(pa.chunked_array([looks]), rows["target"])
    order, nth = np.argsort(alike, kind="stable"), np.empty(len(rows), np.int64)
    nth[order] = np.arange(len(rows)) - np.searchsorted(alike[order], alike[order])
    return gather(rows, firsts(pa.chunked_array([looks]), pa.chunked_array([nth])))


def _split(path: Location) -> str:
    return split_of(path) or split_of(path.parent)


def _read(root: Location, path: Location) -> pa.Table:
    source, target = languages_of(path, root)
    if not target:
        raise InputError(f"{path}: cannot tell its languages; its folder must be named like fr_en")
    try:
        with path.open() as file:
            parquet = pq.ParquetFile(file)
            names = parquet.schema_arrow.names
            has_audio = any(
                leaf.path == "audio.bytes" for leaf in map(parquet.schema.column, range(len(parquet.schema)))
            )
            if not (has_audio and {"sentence", "translation"} <= set(names)):
                raise InputError(f"{path} needs the columns audio (with its bytes), sentence and translation")
            table = parquet.read([name for name in _TEXT if name in names], use_threads=False)
        texts = {name: one_line(pc.fill_null(table[name].cast(pa.string()), "")) for name in table.column_names}
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"{path} cannot be read as Parquet; is its download whole? {error}") from None
    numbers = np.arange(len(table))
    rows = tidy(
        path,
        texts | {"part": pc.binary_join_element_wise("row=", pa.array(numbers).cast(pa.string()), "")},
        numbers + 1,
    )
    names = pc.replace_substring_regex(column(rows, "file"), r".*[/\\]", "")
    unnamed = pc.binary_join_element_wise(path.under(root), rows["part"], "#")
    names = pc.if_else(pc.equal(names, ""), column(rows, "id"), names)
    kept = {"speaker": column(rows, "client_id"), **{trait: column(rows, trait) for trait in SPEAKER_TRAITS}}
    kept |= {"name": names, "clip": pc.if_else(pc.equal(names, ""), unnamed, names)}
    kept |= {"text": rows["sentence"], "transcribed": True, "file": str(path), "language": source}
    rows = rows.select(["translation", "part", "line"])
    return with_columns(rows, **kept, target=target, split=_split(path), table=path.under(root))
