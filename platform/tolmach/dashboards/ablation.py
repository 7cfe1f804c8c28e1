"""A sweep's scores against each setting that it varies, by how much speech a direction has."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from matplotlib.figure import Figure

from tolmach.dashboards.outcomes import Outcome, Sweep
from tolmach.dashboards.results import Result
from tolmach.dashboards.style import INK, colour, legend, panels
from tolmach.scoring.scores import INTO_ENGLISH

_TITLES = {"temperature": "sampling temperature T", "model.width": "model width", "vocab.size": "vocabulary size"}


def resource_groups(result: Result, tasks: Sequence[str]) -> dict[str, list[str]]:
    """CoVoST 2's own groups where they fit. Else three equal parts of the range of hours, on a log scale."""
    named = {
        name: [t for t in tasks if t.partition(":")[2].removesuffix("-en") in codes.split()]
        for name, codes in INTO_ENGLISH.items()
    }
    named["from English"] = [task for task in tasks if task.partition(":")[2].partition("-")[0] == "en"]
    if not result.synthetic and sum(map(len, named.values())) == len(tasks) and sum(map(bool, named.values())) > 2:
        return {name: members for name, members in named.items() if members}
    hours = {task: math.log(result.hours[task]) for task in tasks if result.hours.get(task)}
    low, high = min(hours.values(), default=0), max(hours.values(), default=0)
    groups: dict[str, list[str]] = {name: [] for name in INTO_ENGLISH}
    for task, value in hours.items() if high - low > math.log(2) else ():
        groups[list(groups)[min(2, int(3 * (high - value) / (high - low)))]].append(task)
    return {
        f"{name} ({_span([result.hours[t] for t in members])})": members for name, members in groups.items() if members
    }


def _span(hours: Sequence[float]) -> str:
    return "–".join(dict.fromkeys(f"{float(f'{end:.2g}'):g}" for end in (min(hours), max(hours)))) + " h"


def ablation(sweep: Sweep, trials: Mapping[str, Result]) -> Figure | None:
    """`trials` has the finished ones, by name. A line joins the means, and its band spans the trials at each value."""
    done = [outcome for outcome in sweep.outcomes if outcome.name in trials]
    if not done or not sweep.usual:
        return None
    first = trials[done[0].name]
    metrics = ["BLEU", "chrF"] if any(score.metric == "BLEU" for score in first.scores) else ["error rate"]
    tasks = list(first.headline("asr") if len(metrics) == 1 else first.headline("st") or first.headline("mt"))
    groups = resource_groups(first, tasks) | {"all": tasks}
    shown = [(name, metric) for name in sweep.usual for metric in metrics if len(sweep.usual) == 1 or metric != "BLEU"]
    figure, every = panels(len(shown), 3.4)
    for axes, (name, metric) in zip(every, shown, strict=True):
        values = sorted({outcome.values[name] for outcome in done})
        numeric = not isinstance(values[0], str | bool)
        places = values if numeric else list(range(len(values)))
        for number, (group, members) in enumerate(groups.items()):
            found = [[_mean(trials[o.name], members, metric) for o in _at(done, name, value)] for value in values]
            shade, weight = (INK, 2.2) if group == "all" else (colour(number), 1.4)
            axes.fill_between(
                places, list(map(min, found)), list(map(max, found)), color=shade, alpha=0.12, linewidth=0
            )
            axes.plot(places, list(map(fmean, found)), "o-", color=shade, label=group, linewidth=weight, markersize=4.5)
            dots = [
                (place, value) for place, some in zip(places, found, strict=True) for value in some if len(some) > 1
            ]
            axes.plot(*zip(*dots, strict=True), ".", color=shade, alpha=0.5, markersize=4) if dots else None
        if numeric and 0 < 4 * values[0] <= values[-1]:
            axes.set_xscale("log")
        if len(values) <= 8:
            axes.set_xticks(places, [f"{value:g}" if numeric else str(value) for value in values])
            axes.set_xticks([], minor=True)
        axes.set(xlabel=_TITLES.get(name, name), ylabel=f"dev {metric}")
    legend(figure)
    return figure


def _at(outcomes: Sequence[Outcome], name: str, value: object) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.values[name] == value]


def _mean(result: Result, tasks: Sequence[str], metric: str) -> float:
    return fmean(s.value for s in result.scores if s.task in tasks and metric in (s.metric, "error rate"))
