"""Scores with their intervals: for a whole task, for groups of its speakers, and averaged over tasks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from tolmach.scoring.metrics import Counts, metrics_of
from tolmach.scoring.statistics import RESAMPLES, interval, resample, widening
from tolmach.tasks import Task

FEWEST_SPEAKERS = 10
FEWEST_SENTENCES = 50

INTO_ENGLISH = {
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


def scores(system: str, task: Task, counts: Sequence[Counts], sentences: Sequence[str] | None = None) -> list[Score]:
    """Where a split has several rows for a sentence, `sentences` names each row's, and they are resampled together."""
    units = [each.pooled(sentences) for each in counts] if sentences else counts
    method = f"|interval:bootstrap-{RESAMPLES}"
    return [
        Score(system, str(task), each.metric, each.value, *interval(values), len(each.table), each.signature + method)
        for each, values in zip(counts, resample(units), strict=True)
    ]


def group_scores(
    task: Task, counts: Counts, speakers: Sequence[str], traits: Mapping[str, Sequence[str]]
) -> list[GroupScore]:
    """Scores by each trait that any row states."""
    found = []
    for trait, stated in traits.items():
        groups = np.array([_SAME_GROUP.get(value.lower(), value.lower()) for value in stated], object)
        for group in sorted(set(groups)) if any(stated) else []:
            members = np.flatnonzero(groups == group).tolist()
            part, voices = replace(counts, table=counts.table[members]), [speakers[row] for row in members]
            low, high = _speaker_interval(part, voices)
            signature = f"{counts.signature}|interval:speaker-bootstrap-{RESAMPLES}"
            sizes = len(members), len(set(voices))
            found.append(
                GroupScore(str(task), trait, group, part.metric, part.value, low, high, *sizes, low is None, signature)
            )
    return found


def _speaker_interval(counts: Counts, speakers: Sequence[str]) -> tuple[float, float] | tuple[None, None]:
    """A speaker's sentences are alike, so speakers are resampled whole."""
    # Kish's effective number: a few speakers who say most of the sentences count as few.
    effective = len(speakers) ** 2 / sum(rows**2 for rows in Counter(speakers).values())
    if effective < FEWEST_SPEAKERS or len(speakers) < FEWEST_SENTENCES:
        return None, None
    value = counts.value
    low, high = (value + (end - value) * widening(effective) for end in interval(*resample([counts.pooled(speakers)])))
    return max(0.0, low), high


def means(every: Sequence[Score], by_resources: bool = True) -> list[Mean]:
    """Each metric's mean over all its tasks and, for directions into English, over CoVoST 2's resource groups."""
    sets = {"all": every}
    for name, sources in INTO_ENGLISH.items() if by_resources else ():
        sets[name] = [s for s in every if s.task.partition(":")[2] in {f"{source}-en" for source in sources.split()}]
    found = []
    for name, members in sets.items():
        for metric in dict.fromkeys(score.metric for score in members):
            values = [score.value for score in members if score.metric == metric]
            found.append(Mean(name, metric, fmean(values), len(values)))
    return found
