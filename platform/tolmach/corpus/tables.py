"""Read a table of text, as released or as a spreadsheet saved it, knowing each row's line."""

import csv
import functools
import io
import itertools
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tolmach.errors import InputError
from tolmach.storage import Location

MAX_CELL_CHARACTERS = 10_000
JSON_LINES = (".jsonl", ".ndjson", ".json")
_MAX_ROW_CHARACTERS = 1_000_000
_HEADER_WITHIN = 20
_QUOTED_CELL = '^"([^"]|"")*"$'

Columns = Mapping[str, Sequence[str]]  # each column's name, and the other names that it goes by
_NO_ALIASES: Columns = {}


def read_table(
    file: Location | Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Columns = _NO_ALIASES,
    escapes: bool = False,
) -> pa.Table:
    """Those of the named columns that the table has, as text, and `line`. Blank rows are skipped.

    With `escapes`, a backslash makes the next character plain text.
    """
    path = Location.of(file)
    names = {name: (name, *aliases.get(name, ())) for name in (*required, *optional)}
    if path.suffix in JSON_LINES:
        columns, lines = _read_json_lines(path, names, required)
    else:
        columns, lines = _read_delimited(path, names, required, escapes)
    return tidy(path, columns, lines)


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


def has_columns(path: Location, required: Sequence[str], aliases: Columns = _NO_ALIASES) -> bool:
    names = {name: (name, *aliases.get(name, ())) for name in required}
    return _find_header(path, names, required) is not None


def _plain(name: str) -> str:
    """`Start time (s)`, `start-time` and `startTime` are one name."""
    return re.sub(r"\((s|sec|seconds)\)|[\W_]", "", name.lower())


def _match(header: Sequence[str], names: Columns) -> dict[str, list[int]]:
    """Where each column stands, under the first of its names that the header has."""
    plain = list(map(_plain, header))
    found = {
        name: next((alias for alias in map(_plain, known) if alias in plain), None) for name, known in names.items()
    }
    return {name: [place for place, own in enumerate(plain) if own == alias] for name, alias in found.items() if alias}


def _find_header(path: Location, names: Columns, required: Sequence[str]) -> tuple[int, str, list[str], bool] | None:
    """The header's line, its separator, its names, and whether they are quoted."""
    with io.TextIOWrapper(path.open(), "utf-8-sig", "replace") as file:
        lines = [file.readline(MAX_CELL_CHARACTERS) for _ in range(_HEADER_WITHIN)]
    candidates = []
    for (number, line), separator in itertools.product(enumerate(lines, 1), "\t,;|"):
        header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        if set(required) <= (found := _match(header, names)).keys() and "\0" not in line:
            candidates.append((-len(found), (number, separator, header, line.startswith('"'))))
    return min(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def _read_delimited(
    path: Location, names: Columns, required: Sequence[str], escapes: bool
) -> tuple[dict[str, pa.ChunkedArray], np.ndarray]:
    if not (found := _find_header(path, names, required)):
        raise InputError(
            f"{path}: found no header with the columns {', '.join(required)}; the table must be UTF-8 text"
        )
    header_line, separator, header, quoted_header = found
    places = _match(header, names)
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


def _read_json_lines(
    path: Location, names: Columns, required: Sequence[str]
) -> tuple[dict[str, pa.ChunkedArray], np.ndarray]:
    cells: dict[str, list[str]] = {name: [] for name in names}
    present, lines = set[str](), []
    keys_of = functools.cache(lambda keys: {name: keys[where[0]] for name, where in _match(keys, names).items()})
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


def one_line(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Scores are kept a sentence a line."""
    return pc.replace_substring_regex(cells, r"[\r\n]+", " ")
