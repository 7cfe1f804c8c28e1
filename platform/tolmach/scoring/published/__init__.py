"""The scores that Wang, Wu and Pino (2020) published, and the sizes of the test sets that they were measured on."""

import csv
import functools
from pathlib import Path
from typing import NamedTuple

from tolmach.scoring.scores import Score


class Published(NamedTuple):
    value: str
    source: str


@functools.cache
def _rows(name: str) -> list[dict[str, str]]:
    with (Path(__file__).parent / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def published(score: Score, table: int) -> Published | None:
    """The paper's figure for a score's system and task, only if the score is on the whole published test set."""
    languages = score.task.partition(":")[2]
    sizes = {
        int(r["sentences"])
        for r in _rows("test_sizes.csv")
        if languages in (r["source"], f"{r['source']}-{r['target']}")
    }
    if score.n not in sizes or "|split:test|" not in score.signature or "corpus:synthetic" in score.signature:
        return None
    rows = [row for row in _rows("scores.csv") if (row["system"], row["task"]) == (score.system, score.task)]
    # The paper gives some systems in two tables.
    rows.sort(key=lambda row: row["table"] != str(table))
    return Published(rows[0]["value"], rows[0]["source"]) if rows else None
