"""Whether systems really differ from a baseline, task by task."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from tolmach.errors import InputError
from tolmach.scoring.metrics import metrics_of
from tolmach.scoring.outputs import Output
from tolmach.scoring.statistics import RESAMPLES, SHUFFLES, holm, interval, paired_p_value, resample
from tolmach.tasks import Task

LEVEL = 0.05


@dataclass(frozen=True)
class Difference:
    """`system` less `baseline` in the paper's metric. `low` and `high` bound its 95% interval, uncorrected."""

    system: str
    baseline: str
    task: str
    metric: str
    value: float
    baseline_value: float
    difference: float
    low: float
    high: float
    n: int
    signature: str
    p: float
    p_corrected: float = 1.0
    significant: bool = False


def compare(systems: Mapping[str, Mapping[Task, Output]]) -> list[Difference]:
    """Each later system against the first, on the tasks that they share, corrected for all these tests together."""
    (baseline, theirs), *others = systems.items()
    found = []
    for system, ours in others:
        if not (shared := sorted(ours.keys() & theirs.keys())):
            raise InputError(f"{system} and {baseline} have no task in common")
        found += [_difference(system, baseline, task, ours[task], theirs[task]) for task in shared]
    corrected = holm([difference.p for difference in found])
    return [replace(d, p_corrected=p, significant=p < LEVEL) for d, p in zip(found, corrected, strict=True)]


def _difference(system: str, baseline: str, task: Task, ours: Output, theirs: Output) -> Difference:
    by_clip = ours.clips is not None and theirs.clips is not None
    (our_keys, our_text), (their_keys, their_text) = _in_order(ours, by_clip), _in_order(theirs, by_clip)
    if our_keys != their_keys:
        sizes = f"{len(our_keys):,} and {len(their_keys):,} sentences"
        why = sizes if len(our_keys) != len(their_keys) else "other clips or references"
        raise InputError(f"{system} and {baseline} have different test sets for {task} ({why}), and cannot be compared")
    references, metric = [reference for _, reference in our_keys], metrics_of(task)[0]
    new, old = metric(our_text, references, task.target), metric(their_text, references, task.target)
    if ours.repeats or theirs.repeats:
        new, old = new.pooled(references), old.pooled(references)
    new_values, old_values = resample([new, old])
    signature = f"{new.signature}|interval:paired-bootstrap-{RESAMPLES}|test:randomisation-{SHUFFLES}|correction:holm"
    return Difference(
        *(system, baseline, str(task), new.metric, new.value, old.value, new.value - old.value),
        *interval(new_values - old_values),
        n=len(references),
        signature=signature + "|corpus:synthetic-demo" * (ours.synthetic or theirs.synthetic),
        p=paired_p_value(old, new),
    )


def _in_order(output: Output, by_clip: bool) -> tuple[list[tuple[str, str]], list[str]]:
    """Each row's (clip, reference), and the hypotheses. Rows pair up by clip where both sides know it, else by line."""
    clips = output.clips if by_clip and output.clips else [""] * len(output.references)
    rows = sorted(zip(clips, output.references, output.hypotheses, strict=True), key=lambda row: row[0])
    return [(clip, reference.rstrip()) for clip, reference, _ in rows], [hypothesis for *_, hypothesis in rows]
