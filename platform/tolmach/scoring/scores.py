"""Scores with their intervals: for a whole task, for groups of its speakers, and averaged over tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from tolmach.scoring.metrics import Counts, metrics_of
from tolmach.scoring.statistics import RESAMPLES, interval, resample
from tolmach.tasks import Task

FEWEST_SPEAKERS = 10
FEWEST_SENTENCES = 50

_INTO_ENGLISH = {
    "high resource": "fr de es ca",
    "mid resource": "fa it ru pt zh-CN",
    "low resource": "et mn nl tr ar sv-SE lv sl ta ja id cy",
}
_SAME_GROUP = {"male_masculine": "male", "female_feminine": "female", "": "unknown"}  # Common Voice renamed these


@dataclass(frozen=True)
class Score:
    """A row of `scores.json`. `low` and `high` bound the 95% interval, and `n` counts sentences."""

    system: str
    task: str
    metric: str
    value: float
    low: float
    high: float
    n: int
    signature: str


@dataclass(frozen=True)
class GroupScore:
    """A row of `groups.json`. A group that is too small to judge has no interval."""

    task: str
    trait: str
    group: str
    metric: str
    value: float
    low: float | None
    high: float | None
    n: int
    speakers: int
    too_small: bool
    signature: str


@dataclass(frozen=True)
class Mean:
    """The plain mean of some tasks' scores."""

    group: str
    metric: str
    value: float
    tasks: int


def count(task: Task, hypotheses: Sequence[str], references: Sequence[str]) -> list[Counts]:
    if len(hypotheses) != len(references):
        raise ValueError(f"{len(hypotheses)} hypotheses for {len(references)} references")
    return [metric(hypotheses, references, task.target) for metric in metrics_of(task)]


def scores(system: str, task: Task, counts: Sequence[Counts]) -> list[Score]:
    method = f"|interval:bootstrap-{RESAMPLES}"
    return [
        Score(system, str(task), each.metric, each.value, *interval(values), len(each.table), each.signature + method)
        for each, values in zip(counts, resample(counts), strict=True)
    ]


def group_scores(
    task: Task, counts: Counts, speakers: Sequence[str], traits: Mapping[str, Sequence[str]]
) -> list[GroupScore]:
    """Scores by each trait that any row states. A speaker's sentences are alike, so speakers are resampled whole."""
    _, speaker = np.unique(np.array(speakers, object), return_inverse=True)
    signature, found = f"{counts.signature}|interval:speaker-bootstrap-{RESAMPLES}", []
    for trait, stated in traits.items():
        groups = np.array([_SAME_GROUP.get(value.lower(), value.lower()) for value in stated], object)
        for group in sorted(set(groups)) if any(stated) else []:
            members = groups == group
            distinct, member_speaker = np.unique(speaker[members], return_inverse=True)
            table = np.zeros((len(distinct), counts.table.shape[1]), np.int64)
            np.add.at(table, member_speaker, counts.table[members])
            value, n = counts.formula(table.sum(0).tolist()), int(members.sum())
            small = len(table) < FEWEST_SPEAKERS or n < FEWEST_SENTENCES
            low, high = (None, None) if small else interval(resample([counts], [table])[0])
            found.append(
                GroupScore(str(task), trait, group, counts.metric, value, low, high, n, len(table), small, signature)
            )
    return found


def means(every: Sequence[Score], by_resources: bool = True) -> list[Mean]:
    """Each metric's mean over all its tasks and, for directions into English, over CoVoST 2's resource groups."""
    sets = {"all": every}
    for name, sources in _INTO_ENGLISH.items() if by_resources else ():
        sets[name] = [s for s in every if s.task.partition(":")[2] in {f"{source}-en" for source in sources.split()}]
    found = []
    for name, members in sets.items():
        for metric in dict.fromkeys(score.metric for score in members):
            values = [score.value for score in members if score.metric == metric]
            found.append(Mean(name, metric, fmean(values), len(values)))
    return found
