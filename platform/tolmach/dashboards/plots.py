"""Gain over bilingual models, scores by the speaker's traits, and learning curves."""

from collections import Counter
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from tolmach.dashboards.heatmap import Differences
from tolmach.dashboards.results import Result
from tolmach.dashboards.style import FAINT, WIDTH, colour, legend, panels, short
from tolmach.scoring.scores import GroupScore
from tolmach.tasks import parse_task

_MOST_GROUPS, _MOST_CURVES = 6, 12
_AGES = ["teens", "twenties", "thirties", "fourties", "fifties", "sixties", "seventies", "eighties", "nineties"]


def gain(bilingual: Result, others: Sequence[Result], tested: Differences) -> Figure | None:
    """The directions from one language have the same hours. If they are many, they get a panel of their own."""
    hours = {task: value for result in (*others, bilingual) for task, value in result.hours.items() if value}
    if not (tasks := sorted({task for _, task in tested} & hours.keys())):
        return None
    source, count = Counter(parse_task(task).source for task in tasks).most_common(1)[0]
    apart = [task for task in tasks if parse_task(task).source == source and count > 2]
    rest = [task for task in tasks if task not in apart]
    figure = Figure((WIDTH, 4.0), layout="constrained")
    shares = [share for share, some in ((24, rest), (3 + 0.6 * len(apart), apart)) if some]
    every = figure.subplots(1, len(shares), sharey=True, squeeze=False, width_ratios=shares)[0]
    for number, result in enumerate(others):
        shift, found = (
            number - (len(others) - 1) / 2,
            {t: each for (name, t), each in tested.items() if name == result.name},
        )
        every[0].plot([], [], "o", color=colour(number), label=short(result.name))
        for task in (task for task in tasks if task in found):
            axes, x = (
                (every[-1], apart.index(task) + shift * 0.6 / len(others))
                if task in apart
                else (every[0], hours[task] * 1.04**shift)
            )
            axes.vlines(x, found[task].low, found[task].high, colour(number), linewidth=1.2)
            fill = colour(number) if found[task].significant else "white"
            axes.plot(x, found[task].difference, "o", color=colour(number), markerfacecolor=fill, markersize=5.5)
    for task in rest:
        place = hours[task] * 1.02 ** (len(others) - 1), max(d.difference for (_, t), d in tested.items() if t == task)
        name = task.partition(":")[2].removesuffix("-en")
        every[0].annotate(name, place, (5, 1), textcoords="offset points", size=8.5)
    if rest:
        every[0].set(xscale="log", xlabel="hours of training speech", xmargin=0.08)
        _plain_numbers(every[0].xaxis)
    if apart:
        every[-1].set_xticks(range(len(apart)), [parse_task(task).target for task in apart], rotation=90 * (count > 5))
        every[-1].set(xlabel=f"from {source}, on {max(hours[t] for t in apart):.3g} h", xlim=(-0.7, len(apart) - 0.3))
    for axes in every:
        axes.axhline(0, color=FAINT, linewidth=1, zorder=1)
    every[0].set(ylabel=f"BLEU gained over {short(bilingual.name)}", ymargin=0.1)
    legend(figure)
    return figure


def _plain_numbers(axis: Axis) -> None:
    """For a log scale."""
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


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
            _plain_numbers(axes.yaxis)
    legend(figure)
    return figure
