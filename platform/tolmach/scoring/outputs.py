"""A system's output with its references, from a run's folder or from text files."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

from tolmach.errors import InputError, check_format
from tolmach.scoring.script import scripts
from tolmach.tasks import Task, is_unspaced, parse_task

FORMAT = 1
HYPOTHESES_FILE = "hypotheses.parquet"
MAX_BYTES = 2**28


@dataclass(frozen=True)
class Output:
    hypotheses: list[str]
    references: list[str]
    clips: list[str] | None = None  # file names; text files do not have them
    synthetic: bool = False
    repeats: bool = False  # rows with the same reference are recordings of one sentence


def _read_lines(path: Path) -> list[str]:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES // 2**20} MB")
    content = path.read_bytes()
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text") from None
    # Not splitlines(), which also cuts at characters that real sentences hold, such as U+2028.
    lines = text.split("\n" if "\n" in text else "\r")
    return [line.rstrip() for line in (lines if lines[-1] else lines[:-1])]


def read_files(task: Task, hypotheses: Path, references: Path) -> Output:
    """Files with a sentence on each line."""
    ours, theirs = _read_lines(hypotheses), _read_lines(references)
    if any(ours[len(theirs) :]) or any(theirs[len(ours) :]):  # blank lines may trail either file
        raise InputError(
            f"{hypotheses} has {len(ours):,} lines but {references} has {len(theirs):,}: they must pair up"
        )
    if not any(theirs):
        raise InputError(f"{references} has no text")
    letters = scripts("".join(theirs[:1000]))
    if letters and (2 * letters["CJK"] > letters.total()) != is_unspaced(task.target):
        found = "is not" if is_unspaced(task.target) else "is"
        raise InputError(f"{references} {found} Chinese or Japanese, but {task} writes {task.target}: check --task")
    last = max(number for lines in (ours, theirs) for number, line in enumerate(lines, 1) if line)
    return Output(ours[:last], theirs[:last])


def read_run(folder: Path) -> dict[Task, Output]:
    path = folder / HYPOTHESES_FILE
    if not path.is_file():
        raise InputError(f"{folder} is not a finished run's folder: it has no {HYPOTHESES_FILE}")
    table = pq.read_table(path, columns=["task", "clip", "hypothesis", "reference"])
    notes = table.schema.metadata or {}
    check_format(path, int(notes.get(b"format", 0)), FORMAT)
    gathered = [(name, "list") for name in ("clip", "hypothesis", "reference")]
    return {
        parse_task(row["task"]): Output(
            row["hypothesis_list"],
            row["reference_list"],
            [clip.rpartition("/")[2] for clip in row["clip_list"]],
            notes[b"synthetic"] == b"true",
            notes.get(b"repeats") == b"true",
        )
        for row in table.group_by("task", use_threads=False).aggregate(gathered).to_pylist()
    }
