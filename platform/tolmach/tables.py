"""Scores, comparisons and corpora as tables on the screen."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

from tolmach.scoring.comparison import LEVEL, Difference
from tolmach.scoring.scores import Mean, Score

if TYPE_CHECKING:
    from tolmach.corpus.extend import Usage
    from tolmach.corpus.stats import Size
    from tolmach.dashboards.outcomes import Sweep


def _show(console: Console, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(header[0], box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1))
    for name in header[1:]:
        table.add_column(name, justify="right")
    for row in rows:
        table.add_row(*row)
    console.print(table, soft_wrap=False)


def _show_signatures(console: Console, rows: Iterable[Score | Difference]) -> None:
    tasks: dict[tuple[str, str], dict[str, None]] = {}
    for row in rows:
        tasks.setdefault((row.metric, row.signature), {})[row.task] = None
    for (metric, signature), names in tasks.items():
        alone = sum(other == metric for other, _ in tasks) == 1
        console.print(f"{metric}{'' if alone else ' of ' + ' '.join(names)}: {signature}")


def show_scores(
    console: Console, scores: Sequence[Score], means: Sequence[Mean], faults: Mapping[str, Mapping[str, int]]
) -> None:
    """A row for each task with its intervals, then the means, then the faults that any task had."""
    metrics = list(dict.fromkeys(score.metric for score in scores))
    cells: dict[str, dict[str, str]] = {}
    for s in scores:
        cells.setdefault(s.task, {"n": f"{s.n:,}"})[s.metric] = f"{s.value:.1f} ({s.low:5.1f} to {s.high:5.1f})"
    for mean in means:
        label = f"mean of {mean.tasks}" + ("" if mean.group == "all" else f", {mean.group}")
        cells.setdefault(label, {})[mean.metric] = f"{mean.value:.1f}" + " " * 17
    rows = ([name, *(row.get(column, "") for column in (*metrics, "n"))] for name, row in cells.items())
    _show(console, ["task", *(f"{metric} (95% interval)" for metric in metrics), "n"], rows)
    console.print()
    sizes = {score.task: score.n for score in scores}
    for task, counts in faults.items():
        shares = [f"{n:,} {name.replace('_', ' ')} ({n / sizes[task]:.1%})" for name, n in counts.items() if n]
        if shares:
            console.print(f"faults in {task}: {', '.join(shares)}")
    _show_signatures(console, scores)


def show_differences(console: Console, differences: Sequence[Difference], unpaired: Sequence[str]) -> None:
    header = ["task", "metric", "baseline", "system", "difference (95% interval)", "corrected p", "verdict"]
    for system in dict.fromkeys(d.system for d in differences):
        console.print(f"{system} against {differences[0].baseline}")
        _show(console, header, (_difference_row(d) for d in differences if d.system == system))
        console.print()
    console.print(f"A verdict needs p < {LEVEL}, after Holm's correction for {len(differences)} test(s).")
    if unpaired:
        console.print(f"Not compared, as only one side has them: {' '.join(unpaired)}")
    _show_signatures(console, differences)


def _difference_row(d: Difference) -> list[str]:
    better = (d.difference > 0) != (d.metric in ("WER", "CER"))
    verdict = ("better" if better else "worse") if d.significant else "none"
    gap = f"{d.difference:+.1f} ({d.low:+.1f} to {d.high:+.1f})"
    return [d.task, d.metric, f"{d.baseline_value:.1f}", f"{d.value:.1f}", gap, f"{d.p_corrected:.4f}", verdict]


def _cell(value: object, form: str = ",") -> str:
    return "-" if value is None else format(value, form)


def show_sizes(console: Console, sizes: Sequence[Size], temperature: float) -> None:
    header = [
        "task",
        "split",
        "utterances",
        "hours",
        "speakers",
        "source tokens",
        "target tokens",
        f"share at T={temperature:g}",
    ]
    counts = ("speakers", "source_tokens", "target_tokens")
    rows = (
        [
            s.task,
            s.split,
            _cell(s.utterances),
            _cell(s.hours, ",.2f"),
            *(_cell(getattr(s, n)) for n in counts),
            _cell(s.share, ".1%"),
        ]
        for s in sizes
    )
    _show(console, header, rows)
    # A language's directions have the same speakers, so its recognition task speaks for them.
    for size in [s for s in sizes if s.task.startswith("asr:")] or sizes:
        told = {name: getattr(size, name) for name in ("age", "gender", "accent") if set(getattr(size, name)) - {""}}
        if told and "-" not in size.split:
            console.print(f"\nspeakers of {size.task}, {size.split}")
            for name, groups in told.items():
                console.print(f"  {name:7}" + ", ".join(f"{group or 'not given'} {n:,}" for group, n in groups.items()))


def show_usage(console: Console, usage: Sequence[Usage]) -> None:
    header = ["language", "clips", "hours", "used before", "used after", "train", "dev", "test", "extended"]
    rows = (
        [
            u.language,
            _cell(u.clips),
            _cell(u.hours, ",.2f"),
            f"{u.share_before:.1%}",
            f"{u.share_after:.1%}",
            *map(_cell, (u.train, u.dev, u.test, u.extended)),
        ]
        for u in usage
    )
    _show(console, header, rows)


def show_review(
    console: Console, directions: Sequence[Mapping[str, object]], shared: Sequence[Mapping[str, object]]
) -> None:
    if directions:
        _show(
            console,
            list(directions[0]),
            ([str(task), *map(_cell, counts)] for task, *counts in (row.values() for row in directions)),
        )
    for row in shared:
        console.print("{rows:,} {split} rows share their {what} with {other_split}".format(**row))
    if not shared:
        console.print("No speaker, sentence or audio is in two splits.")


def show_ranking(console: Console, sweep: Sweep) -> None:
    console.print(f"\nThe settings on dev, by the mean over tasks of {sweep.measure}, or of the error rate\n")
    _show(console, ["setting", "mean", "lowest seed", "highest seed", "seeds"], sweep.rows())
    for outcome in (outcome for outcome in sweep.outcomes if outcome.status != "finished"):
        console.print(f"{outcome.name}: {outcome.status}: {outcome.cause}")
