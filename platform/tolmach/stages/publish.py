"""Put a run's results in its folder, in MLflow and on the screen."""

import csv
import statistics
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from rich import box
from rich.table import Table

from tolmach import __version__, artifacts
from tolmach.config import flatten
from tolmach.saved import copy_model
from tolmach.stages.evaluate import FAULTS, Evaluation
from tolmach.stages.job import Job
from tolmach.stages.train import Stage

FORMAT = 1


def account(job: Job, goal: Stage) -> None:
    """Say how many rows are left out, and list them."""
    tables = [goal.corpus.manifest.left_out, *(stage.data.left_out for stage in goal.lineage)]
    rows = pa.concat_tables(tables)
    with artifacts.replacing(job.places.out / "left_out.tsv") as scratch, scratch.open("w", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(rows.column_names)
        for batch in rows.to_batches(10_000):
            writer.writerows([_as_text(cell) for cell in row.values()] for row in batch.to_pylist())
    counts = (
        rows.group_by(["reason", "split"])
        .aggregate([([], "count_all")])
        .sort_by([("reason", "ascending"), ("split", "ascending")])
    )
    by_reason: dict[str, list[str]] = {}
    for row in counts.to_pylist():
        by_reason.setdefault(row["reason"], []).append(f"{row['count_all']:,} {row['split']}")
    for reason, splits in by_reason.items():
        job.console.print(f"left out {', '.join(splits)} rows: {reason} (see left_out.tsv)")


def _as_text(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@")) else cell


def publish(job: Job, goal: Stage, model: Path, evaluation: Evaluation) -> None:
    out, split, synthetic = job.places.out, job.config.split, goal.corpus.manifest.synthetic
    # The scores go first and come back last, so they never stand beside another run's model.
    (out / "scores.json").unlink(missing_ok=True)
    copy_model(model, out / "model")
    with artifacts.replacing(out / "hypotheses.parquet") as scratch:
        pq.write_table(evaluation.hypotheses, scratch)
    stages = {stage.name: stage.folder.name for stage in goal.lineage}
    run = {"format": FORMAT, "version": __version__, "system": job.system, "synthetic": synthetic, "stages": stages}
    artifacts.write_json(out / "run.json", run | {"settings": flatten(job.config), "faults": evaluation.faults})
    artifacts.write_json(out / "scores.json", evaluation.scores)

    mean = statistics.fmean(score.value for score in evaluation.scores)
    job.console.print()
    label = "SYNTHETIC demo corpus: not a result on real speech" if synthetic else str(goal.corpus.manifest.root)
    job.console.print(f"{job.system}, preset {job.config.preset}, {split} set of {'the ' * synthetic}{label}")
    job.console.print(_table(evaluation, mean), soft_wrap=False)
    for signature, tasks in _by_signature(evaluation).items():
        job.console.print(f"{' '.join(tasks)}: {signature}")

    measures = {f"{split}/BLEU/mean": mean}
    for score in evaluation.scores:
        found = {"BLEU": score.value, "BLEU_low": score.low, "BLEU_high": score.high, "n": score.n}
        direction = score.task.partition(":")[2]
        measures |= {f"{split}/{name}/{direction}": v for name, v in (found | evaluation.faults[score.task]).items()}
    job.tracker.log(measures)
    tags = {f"stage.{name}": folder for name, folder in stages.items()} | {"out": str(out)}
    job.tracker.finish(tags, [out / "scores.json", out / "run.json"])


def _table(evaluation: Evaluation, mean: float) -> Table:
    table = Table("task", box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0))
    for name in ("BLEU", "95% interval", "n", *FAULTS):
        table.add_column(name.replace("_", " "), justify="right")
    for score in evaluation.scores:
        counts: Sequence[int] = [score.n, *evaluation.faults[score.task].values()]
        table.add_row(score.task, f"{score.value:.1f}", f"{score.low:.1f} to {score.high:.1f}", *map(str, counts))
    table.add_row("mean", f"{mean:.1f}")
    return table


def _by_signature(evaluation: Evaluation) -> dict[str, list[str]]:
    tasks: dict[str, list[str]] = {}
    for score in evaluation.scores:
        tasks.setdefault(score.signature, []).append(score.task)
    return tasks
