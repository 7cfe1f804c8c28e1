"""TSV and CSV, as released or as a spreadsheet saved them."""

import csv
import io
import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tolmach.corpus.cells import MAX_CELL_CHARACTERS, Columns, match_columns, refuse
from tolmach.errors import InputError
from tolmach.storage import Location

_HEADER_WITHIN = 20
_QUOTED_CELL = '^"([^"]|"")*"$'


def find_header(path: Location, names: Columns, required: Sequence[str]) -> tuple[int, str, list[str], bool] | None:
    """The header's line, its separator, its names, and whether they are quoted."""
    with io.TextIOWrapper(path.open(), "utf-8-sig", "replace") as file:
        lines = [file.readline(MAX_CELL_CHARACTERS) for _ in range(_HEADER_WITHIN)]
    candidates = []
    for (number, line), separator in itertools.product(enumerate(lines, 1), "\t,;|"):
        header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        if set(required) <= (found := match_columns(header, names)).keys() and "\0" not in line:
            candidates.append((-len(found), (number, separator, header, line.startswith('"'))))
    return min(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def read_delimited(
    path: Location, names: Columns, required: Sequence[str], escapes: bool
) -> tuple[dict[str, pa.ChunkedArray], np.ndarray]:
    if not (found := find_header(path, names, required)):
        raise InputError(
            f"{path}: found no header with the columns {', '.join(required)}; the table must be UTF-8 text"
        )
    header_line, separator, header, quoted_header = found
    places = match_columns(header, names)
    if repeated := [name for name, where in places.items() if len(where) > 1]:
        raise InputError(f"{path}, line {header_line}: two columns are named {repeated[0]!r}")
    wanted = {name: str(where[0]) for name, where in places.items()}
    blank_lines: list[int] = []
    misfits: list[pyarrow.csv.InvalidRow] = []

    def on_misfit(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f" \t\x1a{separator}"):
            misfits.append(row)
            return "error"
        blank_lines.append(row.number)
        return "skip"

    try:
        with path.open() as file:
            table = pyarrow.csv.read_csv(
                file,
                pyarrow.csv.ReadOptions(
                    skip_rows=header_line,
                    column_names=list(map(str, range(len(header)))),
                    use_threads=False,
                    block_size=2**24,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    # Released tables hold unbalanced quotes, at which a CSV reader merges rows.
                    quote_char=False if separator == "\t" else '"',
                    escape_char="\\" if escapes else False,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_misfit,
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=list(wanted.values()), column_types=dict.fromkeys(wanted.values(), pa.string())
                ),
            )
    except pa.ArrowInvalid as error:
        for row in misfits:
            counts = f"{row.actual_columns} columns where the header has {row.expected_columns}"
            raise InputError(f"{path}, line {row.number}: {counts}") from None
        if "straddl" in str(error):
            raise InputError(f"{path} has a row of over 16 MB, or a quote that is not closed") from None
        if "Empty CSV" in str(error) or "Could not skip" in str(error):
            raise InputError(f"{path} has no rows under its header") from None
        raise InputError(f"{path} is not a UTF-8 table: {error}") from None

    lines = np.arange(header_line + 1, header_line + 1 + len(table) + len(blank_lines))
    lines = np.setdiff1d(lines, blank_lines, True) if blank_lines else lines
    columns = {name: table[place] for name, place in wanted.items()}
    for name, cells in columns.items():
        broken = pc.or_(pc.match_substring(cells, "\n"), pc.match_substring(cells, "\r"))
        refuse(path, lines, broken, f"{name} runs over lines: it holds a line break, or a quote is not closed")
    if separator == "\t" and (quoted_header or _is_quoted(list(columns.values()))):
        columns = {name: _unquote(cells) for name, cells in columns.items()}
    return columns, lines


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
