"""JSON Lines, whose rows may differ in their keys and in the types of their values."""

import functools
import io
import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tolmach.corpus.cells import Columns, match_columns, one_line
from tolmach.errors import InputError
from tolmach.storage import Location

_MAX_ROW_CHARACTERS = 1_000_000


def read_json_lines(
    path: Location, names: Columns, required: Sequence[str]
) -> tuple[dict[str, pa.ChunkedArray], np.ndarray]:
    cells: dict[str, list[str]] = {name: [] for name in names}
    present, lines = set[str](), []
    keys_of = functools.cache(lambda keys: {name: keys[where[0]] for name, where in match_columns(keys, names).items()})
    with io.TextIOWrapper(path.open(), "utf-8-sig", "surrogateescape") as file:
        for number, line in enumerate(iter(lambda: file.readline(_MAX_ROW_CHARACTERS), ""), 1):
            if not line.strip():
                continue
            if len(line) == _MAX_ROW_CHARACTERS:
                raise InputError(f"{path}, line {number}: a row is over {_MAX_ROW_CHARACTERS:,} characters")
            try:
                row = json.loads(line.lstrip("\ufeff"), parse_float=str, parse_int=str, parse_constant=lambda _: None)
                keys = keys_of(tuple(row.keys()))
                for name, values in cells.items():
                    values.append(_cell(name, row[keys[name]]) if name in keys else "")
            except (ValueError, AttributeError, RecursionError) as error:
                why = getattr(error, "msg", error if isinstance(error, ValueError) else "it is no object")
                raise InputError(
                    f"{path}, line {number}: expected one JSON object on each line, in UTF-8: {why}"
                ) from None
            present.update(keys)
            lines.append(number)
    if absent := [name for name in required if name not in present]:
        raise InputError(f"{path}: no row has the key {absent[0]!r}")
    columns = {name: one_line(pa.chunked_array([cells[name]], pa.string())) for name in names if name in present}
    return columns, np.array(lines, np.int64)


def _cell(name: str, value: object) -> str:
    if not isinstance(value, str | None):
        raise ValueError(f"{name} must be text or a number")
    (value or "").encode()  # refuses bytes that were not UTF-8, and half a surrogate pair
    return value or ""
