"""Tracked runs for a report: fetch their files, and attach the report to them."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from mlflow import MlflowClient

from tolmach.errors import InputError
from tolmach.tracking.runs import open_store, plain_errors, run_of


def fetch(local: Path, run_id: str, folder: Path) -> None:
    """Make `folder` like the run's own, without its models."""
    with plain_errors(f"read the run {run_id} from"):
        client = open_store(local)
        if "scores.json" not in (paths := list(_files(client, run_id, None))):
            raise InputError(f"the run {run_id} has no scores: it did not finish")
        for path in paths:
            client.download_artifacts(run_id, path, str(folder))


def _files(client: MlflowClient, run_id: str, under: str | None) -> Iterator[str]:
    for file in client.list_artifacts(run_id, under):
        if file.path not in ("model", "models"):
            yield from _files(client, run_id, file.path) if file.is_dir else [file.path]


def attach(local: Path, runs: Iterable[str | Path], report: Path) -> int:
    """Runs are ids or folders. Returns how many of them the store has."""
    with plain_errors("attach the report in"):
        client = open_store(local)
        found = [run_id for run in runs if (run_id := run_of(client, run) if isinstance(run, Path) else run)]
        for run_id in found:
            client.log_artifact(run_id, str(report), "comparisons")
    return len(found)
