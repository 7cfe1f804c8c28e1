"""Columns of text: finding them by name, and refusing a faulty cell with its line."""

import functools
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tolmach.errors import InputError
from tolmach.storage import Location

MAX_CELL_CHARACTERS = 10_000
Columns = Mapping[str, Sequence[str]]  # each column's name, and the other names that it goes by


def tidy(path: Location, columns: Mapping[str, pa.ChunkedArray], lines: np.ndarray) -> pa.Table:
    for name, cells in columns.items():
        too_long = pc.greater(pc.utf8_length(cells), MAX_CELL_CHARACTERS)
        refuse(path, lines, too_long, f"{name} is longer than {MAX_CELL_CHARACTERS:,} characters")
    # Text keeps any other space at its ends, as published references do.
    columns = {
        name: pc.utf8_trim(cells, " " if name in ("sentence", "translation", "transcript") else " \t\xa0\u200b\ufeff")
        for name, cells in columns.items()
    }
    filled = functools.reduce(pc.or_, (pc.not_equal(cells, "") for cells in columns.values()))
    table = pa.table({**columns, "line": lines})
    return table if pc.all(filled).as_py() else table.filter(filled)


def column(table: pa.Table, name: str) -> pa.ChunkedArray:
    """Empty cells if the table lacks it."""
    return table[name] if name in table.column_names else pa.chunked_array([pa.repeat("", len(table))])


def refuse(
    path: Location,
    lines: np.ndarray | pa.ChunkedArray,
    faulty: pa.ChunkedArray,
    fault: str,
    cells: pa.ChunkedArray | None = None,
) -> None:
    """Stop at the first `faulty` row. Its cell of `cells` takes the place of `{}` in `fault`."""
    if (row := pc.index(faulty, True).as_py()) >= 0:
        raise InputError(
            f"{path}, line {lines[row]}: {fault if cells is None else fault.format(repr(cells[row].as_py()))}"
        )


def one_line(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Scores are kept a sentence a line."""
    return pc.replace_substring_regex(cells, r"[\r\n]+", " ")


def match_columns(header: Sequence[str], names: Columns) -> dict[str, list[int]]:
    """Where each column stands, under the first of its names that the header has."""
    plain = list(map(_plain, header))
    found = {
        name: next((alias for alias in map(_plain, known) if alias in plain), None) for name, known in names.items()
    }
    return {name: [place for place, own in enumerate(plain) if own == alias] for name, alias in found.items() if alias}


def _plain(name: str) -> str:
    """`Start time (s)`, `start-time` and `startTime` are one name."""
    return re.sub(r"\((s|sec|seconds)\)|[\W_]", "", name.lower())
