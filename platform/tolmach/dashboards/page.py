"""Gather runs' results, and lay the figures out in one page that needs nothing else."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2

from tolmach import __version__, artifacts
from tolmach.dashboards import plots
from tolmach.dashboards.ablation import ablation
from tolmach.dashboards.heatmap import differences, heat_map
from tolmach.dashboards.outcomes import SWEEP_FILE, TRIALS_FOLDER, Sweep, ranked
from tolmach.dashboards.results import Result, read_json, read_result
from tolmach.dashboards.style import drawn
from tolmach.errors import InputError, as_given

_KINDS = {"st": "Speech translation, BLEU", "mt": "Text translation, BLEU", "asr": "Recognition, WER or CER"}
_BILINGUAL = ("st", "e-st")
_MOST_SETTINGS = 12

Swept = tuple[Sweep, Path]


def read_folder(folder: Path) -> tuple[list[Result], list[Swept]]:
    """A job's, a sweep's, or the paper's, which has a folder for each system."""
    if not (folder / "scores.json").is_file():
        raise InputError(f"{folder} is not a finished run's folder: it has no scores.json")
    if (folder / "run.json").is_file():
        return [read_result(folder)], [(Sweep.load(folder), folder)] if (folder / SWEEP_FILE).is_file() else []
    systems = dict.fromkeys(score["system"] for score in read_json(folder / "scores.json"))
    return [read_result(folder / system) for system in systems], []


def write_report(path: Path, folders: Sequence[Path], baseline: str | None) -> None:
    read = [(folder, *read_folder(folder)) for folder in folders]
    if len(kinds := {result.synthetic: folder for folder, results, _ in read for result in results}) > 1:
        made, real = as_given(kinds[True]), as_given(kinds[False])
        raise InputError(f"{made} is on the synthetic demo and {real} is not: draw them in two reports")
    names = Counter(result.name for _, results, _ in read for result in results)
    results = [
        replace(result, name=f"{result.name} ({as_given(folder)})") if names[result.name] > 1 else result
        for folder, some, _ in read
        for result in some
    ]
    if baseline is not None:
        chosen = [
            r
            for r in results
            if baseline.lower() == r.name.lower() or Path(baseline).resolve() == Path(as_given(r.folder)).resolve()
        ]
        if not chosen:
            raise InputError(f"--baseline is {baseline!r}: choose from {', '.join(result.name for result in results)}")
        results = [chosen[0], *(result for result in results if result is not chosen[0])]
    write_page(path, results, [sweep for *_, sweeps in read for sweep in sweeps], baseline is not None)


def write_page(path: Path, results: Sequence[Result], sweeps: Sequence[Swept], chosen: bool = False) -> None:
    """If `chosen`, the first of `results` is the baseline. Otherwise a bilingual system is, if there is one."""
    bilingual = next((r for name in _BILINGUAL for r in results if r.system.lower() == name), None)
    ordered = list(results) if chosen else sorted(results, key=lambda result: result is not bilingual)
    others = [r for r in results if r.headline("st") and r.system.split()[0].lower()[:3] in ("a2a", "a2e", "e2a")]
    page = {
        "title": f"Sweep: {sweeps[0][0].name}"
        if sweeps and len(results) == 1
        else ", ".join(r.name for r in results[:6]),
        "version": __version__,
        "synthetic": any(result.synthetic for result in results),
        "sweeps": [_sweep(*sweep) for sweep in sweeps],
        "maps": list(_maps(ordered)),
        "gain": bilingual and others and drawn(plots.gain, bilingual, others, differences([bilingual, *others], "st")),
        "learning": "" if sweeps and len(results) == 1 else drawn(plots.learning, results),
        "systems": [(result, drawn(plots.traits, result)) for result in results],
    }
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    artifacts.write_text(path, templates.get_template("report.html").render(page))


def _maps(results: Sequence[Result]) -> Iterator[dict[str, Any]]:
    for kind, title in _KINDS.items():
        if some := [result for result in results if result.headline(kind)]:
            tested = differences(some, kind) if len(some) > 1 else {}
            signatures = sorted({score.signature for result in some for score in result.headline(kind).values()})
            figure, baseline = drawn(heat_map, some, kind, tested), some[0].name * bool(tested)
            yield {
                "title": title,
                "split": some[0].split,
                "baseline": baseline,
                "figure": figure,
                "signatures": signatures,
            }


def _sweep(sweep: Sweep, folder: Path) -> dict[str, Any]:
    done = [outcome for outcome in sweep.outcomes if outcome.score is not None]
    trials = {outcome.name: read_result(folder / TRIALS_FOLDER / outcome.folder) for outcome in done}
    best = [some[0] for some in ranked(done)][:_MOST_SETTINGS]
    best.sort(key=lambda outcome: (outcome.values != sweep.usual, done.index(outcome)))
    firsts = [replace(trials[outcome.name], name=outcome.setting or outcome.name) for outcome in best]
    return {
        "sweep": sweep,
        "unfinished": [outcome for outcome in sweep.outcomes if outcome.score is None],
        "curve": drawn(ablation, sweep, trials),
        "maps": list(_maps(firsts)),
        "learning": drawn(plots.learning, firsts),
    }
