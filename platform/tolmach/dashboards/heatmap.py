"""Systems by tasks: each score with its interval, and whether it differs from the baseline's."""

from collections.abc import Mapping, Sequence

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from tolmach.dashboards.results import Result
from tolmach.dashboards.style import INK, WIDTH, short
from tolmach.scoring.comparison import Difference, compare
from tolmach.scoring.outputs import read_run

_ACROSS, _CELL_HEIGHT = 9, 0.52

Differences = Mapping[tuple[str, str], Difference]  # by system and task


def differences(results: Sequence[Result], kind: str) -> Differences:
    """From the first of `results`, as `tolmach compare` finds them."""
    outputs = {r.name: {t: o for t, o in read_run(r.folder).items() if t.kind == kind} for r in results}
    sharing = {name: some for name, some in outputs.items() if some.keys() & outputs[results[0].name].keys()}
    return {(found.system, found.task): found for found in compare(sharing)}


def heat_map(results: Sequence[Result], kind: str, tested: Differences) -> Figure:
    """With several systems the colour is the difference from the first; with one, the score.

    Tasks into English come first, from the most hours to the fewest, as in the paper.
    """
    hours = {task: value for result in results for task, value in result.hours.items()}
    tasks = sorted({task for result in results for task in result.headline(kind)})
    tasks.sort(key=lambda task: (not task.endswith("-en"), -float(f"{hours.get(task, 0):.2g}")))
    across = -(-len(tasks) // -(-len(tasks) // _ACROSS))
    bands = [tasks[start : start + across] for start in range(0, len(tasks), across)]
    names = [short(result.name, 52) for result in results]
    margin, rows = 0.2 + 0.08 * max(map(len, names)), len(bands) * (len(results) + 0.8)
    width = min(1.15 * across, max(0.86 * across, WIDTH - margin))
    figure = Figure((margin + width, rows * _CELL_HEIGHT))
    axes = figure.add_axes(
        (margin / (margin + width), 0, width / (margin + width), 1), xlim=(0, across), ylim=(rows, 0)
    )
    axes.set_axis_off()
    sign = -1 if kind == "asr" else 1
    widest = max([5.0, *(abs(found.difference) for found in tested.values())])
    highest = max([20.0, *(score.value for score in results[0].headline(kind).values())])
    for number, band in enumerate(bands):
        top = number * (len(results) + 0.8) + 0.65
        for column, task in enumerate(band):
            axes.text(column + 0.5, top - 0.14, task.partition(":")[2], ha="center", weight="bold")
        for row, (result, name) in enumerate(zip(results, names, strict=True)):
            y, scores = top + row, result.headline(kind)
            axes.text(-0.08, y + 0.5, name, ha="right", va="center")
            for column, score in ((column, scores[task]) for column, task in enumerate(band) if task in scores):
                if found := tested.get((result.name, score.task)):
                    fill = mpl.colormaps["RdBu"](0.5 + 0.26 * sign * found.difference / widest)
                else:
                    fill = (
                        (0.92, 0.93, 0.94, 1) if tested else mpl.colormaps["Blues"](0.04 + 0.42 * score.value / highest)
                    )
                mark = "" if not (found and found.significant) else " ▲" if sign * found.difference > 0 else " ▼"
                axes.add_patch(Rectangle((column, y), 1, 1, facecolor=fill, edgecolor="white", linewidth=2))
                axes.text(
                    column + 0.5,
                    y + 0.47,
                    f"{score.value:.1f}{mark}",
                    ha="center",
                    size=11,
                    color=INK,
                    weight="bold" if mark else "normal",
                )
                axes.text(
                    column + 0.5,
                    y + 0.8,
                    f"{score.low:.1f}–{score.high:.1f}",
                    ha="center",
                    size=7.5,
                    color=INK,
                    alpha=0.75,
                )
    return figure
