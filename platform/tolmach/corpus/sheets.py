"""Lists for people, which a spreadsheet opens safely."""

import csv
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from tolmach import artifacts


def write_sheet(path: Path, rows: pa.Table, encoding: str = "utf-8") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with artifacts.replacing(path) as scratch, scratch.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(rows.column_names)
        for batch in rows.to_batches(10_000):
            writer.writerows(zip(*(map(_as_text, cells.to_pylist()) for cells in batch.columns), strict=True))


def _as_text(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\t", " ")
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def account(folder: Path, left_out: Sequence[pa.Table]) -> list[str]:
    """List the rows in left_out.tsv, and return a line that counts them for each reason."""
    rows = pa.concat_tables(left_out)
    rows = rows.group_by(rows.column_names, use_threads=False).aggregate([])  # stages may leave out the same row
    write_sheet(folder / "left_out.tsv", rows)
    reasons: dict[str, list[str]] = {}
    counts = rows.group_by(["reason", "split"]).aggregate([([], "count_all")])
    for row in counts.sort_by([("reason", "ascending"), ("split", "ascending")]).to_pylist():
        reasons.setdefault(row["reason"], []).append(f"{row['count_all']:,} {row['split']}".strip())
    return [f"left out {', '.join(parts)} rows: {reason} (see left_out.tsv)" for reason, parts in reasons.items()]
