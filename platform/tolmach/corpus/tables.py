"""Read a table of text in any of its formats, knowing each row's line."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from tolmach.corpus.cells import Columns, tidy
from tolmach.corpus.delimited import find_header, read_delimited
from tolmach.corpus.json_lines import read_json_lines
from tolmach.storage import Location

JSON_LINES = (".jsonl", ".ndjson", ".json")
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
        columns, lines = read_json_lines(path, names, required)
    else:
        columns, lines = read_delimited(path, names, required, escapes)
    return tidy(path, columns, lines)


def has_columns(path: Location, required: Sequence[str], aliases: Columns = _NO_ALIASES) -> bool:
    names = {name: (name, *aliases.get(name, ())) for name in required}
    return find_header(path, names, required) is not None
