"""A sweep's results, as its folder holds them, and the order of its settings."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from tolmach import artifacts
from tolmach.dashboards.results import RESULT_FILES, Result, read_json
from tolmach.errors import check_format

FORMAT = 1
SWEEP_FILE, TRIAL_FILE, TRIALS_FOLDER = "sweep.json", "trial.json", "trials"


@dataclass(frozen=True)
class Outcome:
    name: str
    setting: str  # the name without the seed
    values: dict[str, Any]
    seed: int
    status: str  # finished, stopped early or failed
    cause: str
    score: float | None  # as `measure` gives it
    folder: str
    key: str  # a hash of all that decides the score


def measure(result: Result, metric: str) -> float:
    """The mean over tasks, so small ones count in full. Higher is better: error rates are negated."""
    values = [score.value for score in result.scores if score.metric == metric]
    return fmean(values or [-score.value for score in result.scores])


def standing_of(trials: Sequence[Outcome]) -> tuple[int, float]:
    """Of one setting; the lower, the better."""
    return -len(trials), -fmean(each.score or 0 for each in trials)


def ranked(outcomes: Sequence[Outcome]) -> list[list[Outcome]]:
    """Each setting's finished trials, by their mean. One that lost a seed comes after those that did not."""
    settings: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        if outcome.score is not None:
            settings.setdefault(outcome.setting, []).append(outcome)
    return sorted(settings.values(), key=standing_of)


@dataclass(frozen=True)
class Sweep:
    name: str
    measure: str
    outcomes: list[Outcome]
    usual: dict[str, Any]  # what the varied settings would be in a plain job

    def rows(self) -> Iterator[list[str]]:
        """The ranking, as text: a setting, its mean, its lowest and highest score, and its number of seeds."""
        for some in ranked(self.outcomes):
            scores = [abs(each.score or 0) for each in some]
            yield [some[0].setting, *(f"{pick(scores):.2f}" for pick in (fmean, min, max)), str(len(some))]

    def save(self, out: Path) -> None:
        artifacts.write_json(out / SWEEP_FILE, {"format": FORMAT, **asdict(self)})

    def files(self, out: Path) -> list[Path]:
        finished = (out / TRIALS_FOLDER / each.folder for each in self.outcomes if each.score is not None)
        return [out / SWEEP_FILE, *(folder / name for folder in finished for name in RESULT_FILES)]

    @classmethod
    def load(cls, out: Path) -> "Sweep":
        stored = read_json(out / SWEEP_FILE)
        check_format(out / SWEEP_FILE, stored.pop("format"), FORMAT)
        return cls(**stored | {"outcomes": [Outcome(**outcome) for outcome in stored["outcomes"]]})
