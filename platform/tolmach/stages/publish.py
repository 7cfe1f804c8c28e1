"""Put a run's results in its folder, in MLflow and on the screen."""

import csv
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tolmach import __version__, artifacts
from tolmach.config import Run, flatten
from tolmach.saved import copy_model
from tolmach.scoring.outputs import FORMAT, HYPOTHESES_FILE
from tolmach.scoring.scores import Mean, means
from tolmach.stages.evaluate import Evaluation
from tolmach.stages.job import Job
from tolmach.tables import show_scores


def account(job: Job[Run], left_out: Sequence[pa.Table]) -> None:
    """Say how many rows are left out, and list them."""
    rows = pa.concat_tables(left_out)
    with artifacts.replacing(job.places.out / "left_out.tsv") as scratch, scratch.open("w", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(rows.column_names)
        for batch in rows.to_batches(10_000):
            writer.writerows([_as_text(cell) for cell in row.values()] for row in batch.to_pylist())
    for reason in sorted(rows["reason"].unique().to_pylist()):
        splits = Counter(rows["split"].filter(pc.equal(rows["reason"], reason)).to_pylist())
        counts = ", ".join(f"{count:,} {split}" for split, count in sorted(splits.items()))
        job.console.print(f"left out {counts} rows: {reason} (see left_out.tsv)")


def _as_text(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@")) else cell


def publish(job: Job[Run], evaluation: Evaluation, origin: Mapping[str, str], model: Path | None = None) -> None:
    """`origin` names the stages or models that the scores come from. A `model` is copied into the run's folder."""
    out, synthetic = job.places.out, evaluation.synthetic
    averages = means(evaluation.scores, by_resources=not synthetic)
    # The scores go first and come back last, so they never stand beside another run's files.
    for stale in [out / "scores.json", *out.glob("text/*.hyp"), *out.glob("text/*.ref")]:
        stale.unlink(missing_ok=True)
    if model:
        copy_model(model, out / "model")
    _write_hypotheses(out, evaluation.hypotheses)
    run = {"format": FORMAT, "version": __version__, "system": job.system, "synthetic": synthetic, "origin": origin}
    run |= {"settings": flatten(job.config), "means": averages, "faults": evaluation.faults}
    for name, content in {"run.json": run, "groups.json": evaluation.groups, "scores.json": evaluation.scores}.items():
        artifacts.write_json(out / name, content)

    corpus = "the SYNTHETIC demo corpus: not a result on real speech" if synthetic else job.config.corpus
    job.console.print(f"\n{job.system} on the {job.config.split} set of {corpus}\n")
    show_scores(job.console, evaluation.scores, averages, evaluation.faults)
    job.tracker.log({f"{job.config.split}/{name}": value for name, value in _measures(evaluation, averages)})
    tags = {f"origin.{name}": value for name, value in origin.items()} | {"out": str(out)}
    job.tracker.finish(tags, [out / "scores.json", out / "run.json", out / "groups.json"])


def _write_hypotheses(out: Path, table: pa.Table) -> None:
    with artifacts.replacing(out / HYPOTHESES_FILE) as scratch:
        pq.write_table(table, scratch)
    (out / "text").mkdir(exist_ok=True)
    for task in table["task"].unique().to_pylist():
        rows = table.filter(pc.field("task") == task)
        for column, suffix in {"hypothesis": "hyp", "reference": "ref"}.items():
            with artifacts.replacing(out / "text" / f"{task.replace(':', '.')}.{suffix}") as scratch:
                scratch.write_text("".join(f"{line}\n" for line in rows[column].to_pylist()), "utf-8", newline="\n")


def _measures(evaluation: Evaluation, averages: Sequence[Mean]) -> Iterator[tuple[str, float]]:
    for mean in averages:
        yield f"{mean.metric}/mean" + ("" if mean.group == "all" else f"_{mean.group.replace(' ', '_')}"), mean.value
    for score in evaluation.scores:
        found = {score.metric: score.value, f"{score.metric}_low": score.low, f"{score.metric}_high": score.high}
        for name, value in (found | {"n": score.n} | evaluation.faults[score.task]).items():
            yield f"{name}/{score.task.partition(':')[2]}", value
