"""One system's results, as its run's folder holds them."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tolmach.errors import InputError, check_format
from tolmach.scoring.outputs import FORMAT, HYPOTHESES_FILE
from tolmach.scoring.scores import GroupScore, Score

DETAILS_FILE, REPORT_FILE = "details.json", "report.html"
RESULT_FILES = ("run.json", "scores.json", "groups.json", DETAILS_FILE, HYPOTHESES_FILE)


@dataclass(frozen=True)
class Example:
    kind: str  # best or worst
    task: str
    clip: str
    transcript: str
    reference: str
    hypothesis: str
    metric: str
    value: float
    audio: str  # an MP3 in base 64, or empty


@dataclass(frozen=True)
class Details:
    """What only the report needs. A run of Tolmach 0.1 has none."""

    examples: list[Example] = field(default_factory=list)
    hours: dict[str, float] = field(default_factory=dict)  # of training speech, for each task
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Result(Details):
    name: str
    system: str
    folder: Path
    split: str
    synthetic: bool
    scores: list[Score]
    groups: list[GroupScore]
    faults: dict[str, dict[str, int]]

    def headline(self, kind: str) -> dict[str, Score]:
        """The paper's metric for each task of a kind."""
        return {score.task: score for score in self.scores if score.task.startswith(kind) and score.metric != "chrF"}


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text("utf-8"))
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from None


def read_result(folder: Path) -> Result:
    run = read_json(folder / "run.json")
    check_format(folder / "run.json", run["format"], FORMAT)
    details = read_json(folder / DETAILS_FILE) if (folder / DETAILS_FILE).exists() else {}
    return Result(
        **details | {"examples": [Example(**example) for example in details.get("examples", [])]},
        name=run["system"],
        system=run["system"],
        folder=folder,
        split=run["settings"]["split"],
        synthetic=run["synthetic"],
        scores=[Score(**score) for score in read_json(folder / "scores.json")],
        groups=[GroupScore(**group) for group in read_json(folder / "groups.json")],
        faults=run["faults"],
    )
