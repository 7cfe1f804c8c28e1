"""A stage's measures over its steps. They stay in its folder, so every run that uses the stage can have them."""

import json
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tolmach import artifacts

_FILE = "curve.jsonl"


@dataclass(frozen=True)
class Point:
    measures: Mapping[str, float]
    step: int = 0
    time: int = field(default_factory=lambda: int(time.time() * 1000))  # in milliseconds, as MLflow has it


def read_curve(folder: Path) -> list[Point]:
    lines = (folder / _FILE).read_text("utf-8").split("\n") if (folder / _FILE).exists() else []
    return [Point(**json.loads(line)) for line in lines[:-1]]  # the last is empty, or a kill has cut it


def rewind(folder: Path, step: int) -> list[Point]:
    """Forget the points after `step`, which will be measured again. Returns the others."""
    kept = [point for point in read_curve(folder) if point.step <= step]
    artifacts.write_text(folder / _FILE, "".join(map(_line, kept)))
    return kept


def extend(folder: Path, point: Point) -> None:
    with (folder / _FILE).open("a", encoding="utf-8") as file:
        file.write(_line(point))


def _line(point: Point) -> str:
    return json.dumps(asdict(point)) + "\n"
