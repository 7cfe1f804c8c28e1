"""Gain over bilingual models, scores by the speaker's traits, and learning curves."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from tolmach.dashboards.heatmap import Differences
from tolmach.dashboards.results import Result
from tolmach.dashboards.style import FAINT, colour, legend, panels, short
from tolmach.scoring.scores import GroupScore

_MOST_GROUPS, _MOST_CURVES = 6, 12
_AGES = ["teens", "twenties", "thirties", "fourties", "fifties", "sixties", "seventies", "eighties", "nineties"]


def gain(bilingual: Result, others: Sequence[Result], tested: Differences) -> Figure | None:
    """Directions that have the same hours, as those from English do, are set a little apart."""
    figure, (axes,) = panels(1, 4.0)
    figure.set_figwidth(8.4)
    hours, best = bilingual.hours or others[0].hours, dict[str, tuple[float, float]]()
    places = {}
    for task in sorted(hours):
        alike = [
            other
            for other in sorted(hours)
            if other[:3] == task[:3] and abs(hours[other] - hours[task]) <= hours[task] / 50
        ]
        places[task] = hours[task] * (1 + 0.4 / max(4, len(alike))) ** (alike.index(task) - (len(alike) - 1) / 2)
    for number, result in enumerate(others):
        found = [each for (name, task), each in tested.items() if name == result.name and hours.get(task)]
        x = np.array([places[each.task] for each in found]) * 1.025 ** (number - (len(others) - 1) / 2)
        y, significant = (
            np.array([each.difference for each in found]),
            np.array([each.significant for each in found], bool),
        )
        axes.vlines(x, [each.low for each in found], [each.high for each in found], colour(number), linewidth=1.2)
        axes.plot(x[~significant], y[~significant], "o", color=colour(number), markerfacecolor="white")
        axes.plot(x[significant], y[significant], "o", color=colour(number), label=short(result.name))
        for place, each in zip(x, found, strict=True):
            best[each.task] = max(best.get(each.task, (-np.inf, 0)), (each.high, place))
    if not best:
        return None
    for task, (height, place) in best.items():
        options = {"textcoords": "offset points", "ha": "center", "va": "bottom", "size": 8.5, "rotation": 90}
        axes.annotate(task.partition(":")[2], (place, height), (0, 4), **options)  # type: ignore[arg-type]
    axes.axhline(0, color=FAINT, linewidth=1)
    axes.set(xscale="log", xlabel="hours of training speech", ylabel=f"BLEU over {short(bilingual.name)}", ymargin=0.2)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    legend(figure)
    return figure


def traits(result: Result) -> Figure | None:
    """Each task's largest groups. Those with too few speakers for an interval are hollow."""
    stated = list(dict.fromkeys(group.trait for group in result.groups))
    tasks = sorted({group.task for group in result.groups})
    if not stated:
        return None
    figure, every = panels(len(stated), 2.2 + 0.42 * len(tasks))
    for axes, trait in zip(every, stated, strict=True):
        rows = [group for group in result.groups if group.trait == trait]
        names = sorted({g.group for g in rows}, key=lambda name: (-sum(g.n for g in rows if g.group == name), name))[
            :_MOST_GROUPS
        ]
        names.sort(key=lambda name: (name == "unknown", _AGES.index(name) if name in _AGES else 0, name))
        for number, name in enumerate(names):
            shade, shift = (
                FAINT if name == "unknown" else colour(number),
                0.7 * (number - (len(names) - 1) / 2) / len(names),
            )
            for group in (group for group in rows if group.group == name):
                _dot(axes, group, tasks.index(group.task) + shift, shade)
            axes.plot([], [], "o", color=shade, label=short(name, 16))
        axes.set_yticks(range(len(tasks)), [task.partition(":")[2] for task in tasks])
        axes.set(
            title=trait, xlabel=" or ".join(sorted({group.metric for group in rows})), ylim=(len(tasks) - 0.5, -0.5)
        )
        axes.grid(False, axis="y")
        for number in range(0, len(tasks), 2):
            axes.axhspan(number - 0.5, number + 0.5, color="#f4f6f8", zorder=0, linewidth=0)
        axes.legend(
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=2,
            fontsize=8.5,
            handletextpad=0,
            columnspacing=0.4,
            borderaxespad=0,
        )
    return figure


def _dot(axes: Axes, group: GroupScore, place: float, shade: str) -> None:
    axes.plot(group.value, place, "o", color=shade, markerfacecolor="white" if group.too_small else shade, markersize=5)
    if group.low is not None and group.high is not None:
        axes.hlines(place, group.low, group.high, shade, linewidth=1.2)


def learning(results: Sequence[Result]) -> Figure | None:
    """The stages of each system's last kind: translation, where it has that."""
    lines: dict[str, dict[str, list[tuple[int, float]]]] = {}
    for result in results:
        stages = list(dict.fromkeys(name.partition("/")[0] for name in result.curves))
        stages = [stage for stage in stages if not stage.startswith("asr")] or stages
        for name, points in result.curves.items():
            stage, _, measure = name.partition("/")
            if stage in stages:
                label = " ".join([result.name] * (len(results) > 1) + [stage] * (len(stages) > 1))
                lines.setdefault(label, {})[measure] = points
    lines = dict(list(lines.items())[:_MOST_CURVES])
    titles = {"nll": "training loss, nats a token", "dev_nll": "dev loss, nats a token"}
    titles |= {f"dev_{metric}/mean": f"dev {metric}, greedy, on a sample" for metric in ("BLEU", "WER", "CER")}
    if not (shown := [measure for measure in titles if any(measure in curves for curves in lines.values())]):
        return None
    figure, every = panels(len(shown), 2.9)
    for axes, measure in zip(every, shown, strict=True):
        for number, (label, curves) in enumerate(lines.items()):
            if measure in curves:
                style = {"color": colour(number), "linestyle": "-" if number < 7 else "--", "label": short(label, 60)}
                axes.plot(*zip(*curves[measure], strict=True), linewidth=1.4, **style)  # type: ignore[arg-type]
        axes.set(title=titles[measure], xlabel="step", yscale="log" if measure.endswith("nll") else "linear")
        if measure.endswith("nll"):
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axes.yaxis.set_minor_formatter(NullFormatter())
    legend(figure)
    return figure
