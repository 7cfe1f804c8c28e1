"""Read a table of text, as released or as a spreadsheet saved it, knowing each row's line."""

import csv
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tolmach.errors import InputError

MAX_CELL_CHARACTERS = 10_000
_HEADER_WITHIN = 20
_QUOTED_CELL = '^"([^"]|"")*"$'


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> pa.Table:
    """The named columns as text, and `line`. Blank rows are skipped, and an absent optional column is empty."""
    header_line, separator, header, quoted_header = _find_header(path, required)
    first_line = header_line + 1
    wanted = [name for name in (*required, *optional) if name in header]
    if repeated := [name for name in wanted if header.count(name) > 1]:
        raise InputError(f"{path}, line {header_line}: two columns are named {repeated[0]!r}")
    blank_lines: list[int] = []
    misfits: list[pyarrow.csv.InvalidRow] = []

    def on_misfit(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f" \t{separator}"):
            misfits.append(row)
            return "error"
        blank_lines.append(row.number)
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(skip_rows=header_line, column_names=header, use_threads=False, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                # Released tables hold unbalanced quotes, at which a CSV reader merges rows.
                quote_char=False if separator == "\t" else '"',
                ignore_empty_lines=False,
                invalid_row_handler=on_misfit,
            ),
            pyarrow.csv.ConvertOptions(include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())),
        )
    except pa.ArrowInvalid as error:
        for row in misfits:
            found = f"{row.actual_columns} columns where the header has {row.expected_columns}"
            raise InputError(f"{path}, line {row.number}: {found}") from None
        raise InputError(f"{path} is not a UTF-8 table: {error}") from None

    lines = np.setdiff1d(np.arange(first_line, first_line + len(table) + len(blank_lines)), blank_lines, True)
    columns = {name: table[name] for name in wanted}
    for name, cells in columns.items():
        refuse(path, lines, pc.match_substring_regex(cells, "[\r\n]"), f"{name} runs over lines: a quote is not closed")
        too_long = pc.greater(pc.utf8_length(cells), MAX_CELL_CHARACTERS)
        refuse(path, lines, too_long, f"{name} is longer than {MAX_CELL_CHARACTERS:,} characters")
    if separator == "\t" and (quoted_header or _is_quoted(list(columns.values()))):
        columns = {name: _unquote(cells) for name, cells in columns.items()}
    columns = {name: pc.utf8_trim(cells, " ") for name, cells in columns.items()}
    filled = functools.reduce(pc.or_, (pc.not_equal(cells, "") for cells in columns.values()))
    absent = {name: pa.repeat("", len(table)) for name in optional if name not in columns}
    return pa.table({**columns, **absent, "line": lines}).filter(filled)


def refuse(path: Path, lines: np.ndarray, faulty: pa.ChunkedArray, fault: str) -> None:
    if (row := pc.index(faulty, True).as_py()) >= 0:
        raise InputError(f"{path}, line {lines[row]}: {fault}")


def _find_header(path: Path, required: Sequence[str]) -> tuple[int, str, list[str], bool]:
    """The header's line, its separator, its names in lower case, and whether they are quoted."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = [file.readline(MAX_CELL_CHARACTERS) for _ in range(_HEADER_WITHIN)]
    for (number, line), separator in itertools.product(enumerate(lines, 1), "\t,;|"):
        names = [name.strip().lower() for name in next(csv.reader([line], delimiter=separator), [])]
        if set(required) <= set(names):
            return number, separator, names, line.startswith('"')
    raise InputError(f"{path}: found no header with the columns {', '.join(required)}; the table must be UTF-8 text")


def _is_quoted(columns: list[pa.ChunkedArray]) -> bool:
    """Whether a CSV writer put the quotes there, as in early Common Voice releases, or they belong to the text.

    A writer leaves no quote outside a quoted cell. That also fits a raw table whose only quotation is a whole sentence,
    so there must be a second sign: a doubled quote.
    """
    cells = [column.filter(pc.match_substring(column, '"')) for column in columns]
    every = pa.chunked_array([chunk for column in cells for chunk in column.chunks], pa.string())
    return bool(
        pc.all(pc.match_substring_regex(every, _QUOTED_CELL)).as_py()
        and pc.any(pc.match_substring(every, '""')).as_py()
    )


def _unquote(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring(pc.replace_substring_regex(cells, '^"(.*)"$', r"\1"), '""', '"')
