"""A job's run, and a sweep's run with a child for each trial."""

import contextlib
import functools
import hashlib
import json
import os
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient, MlflowException
from mlflow.entities import Metric, Param, Run, RunTag
from sqlalchemy.exc import SQLAlchemyError

import tolmach
from tolmach import artifacts
from tolmach.config import as_text, deciding
from tolmach.curves import Point
from tolmach.errors import InputError
from tolmach.tracking.outbox import Outbox
from tolmach.tracking.store import database_of, store_uri

NOTE_FILE = "mlflow.json"
_PATIENCE_SECONDS = 60
_PARENT, _TRIAL, _SAMPLES = "mlflow.parentRunId", "trial", "samples.json"


class Tracker:
    """One MLflow run. Its methods return at once."""

    def __init__(self, client: MlflowClient, outbox: Outbox, run_id: Callable[[], str]) -> None:
        self._client, self._outbox, self._run_id = client, outbox, functools.cache(run_id)

    def _put(self, call: Callable[..., object], *arguments: Any, **named: Any) -> None:
        self._outbox.put(lambda: call(self._run_id(), *arguments, **named))

    def log(self, points: Iterable[Point], prefix: str = "") -> None:
        """MLflow keeps one of each point that has the same time, so a curve may be sent again."""
        self._put(self._client.log_batch, _metrics(points, prefix))

    def log_scores(self, scores: Mapping[str, float]) -> None:
        """Those that the run already has are not logged again."""

        def send(run_id: str) -> None:
            known = self._client.get_run(run_id).data.metrics
            new = Point({name: value for name, value in scores.items() if known.get(name) != value})
            self._client.log_batch(run_id, _metrics([new], ""))

        self._put(send)

    def tag(self, tags: Mapping[str, str]) -> None:
        self._put(self._client.log_batch, tags=[RunTag(name, value) for name, value in tags.items()])

    def attach(self, root: Path, files: Iterable[Path]) -> None:
        for path in files:
            folder = path.parent.relative_to(root).as_posix()
            self._put(self._client.log_artifact, str(path), None if folder == "." else folder)

    def attach_samples(self, columns: dict[str, list[Any]]) -> None:
        """As a table that MLflow's pages show. Its own `log_table` would add the rows again each time."""
        table = {"columns": list(columns), "data": [list(row) for row in zip(*columns.values(), strict=True)]}
        self._put(self._client.log_dict, table, _SAMPLES)
        self.tag({"mlflow.loggedArtifacts": json.dumps([{"path": _SAMPLES, "type": "table"}])})

    def attach_model(self, folder: Path, name: str) -> None:
        from tolmach.tracking.model import log_model

        self._put(functools.partial(log_model, self._client), folder, name)

    def end(self, status: str = "FINISHED") -> None:
        self._put(self._client.set_terminated, status)

    def child(self, key: str, name: str, settings: Mapping[str, object], tags: Mapping[str, str]) -> "Tracker":
        """The run of the trial `key`: the one that it has, or else a new one."""

        def find() -> str:
            parent = self._client.get_run(self._run_id())
            found = [run.info.run_id for run in _children(self._client, parent, f"tags.{_TRIAL} = '{key}'")]
            labels = {**tags, _PARENT: parent.info.run_id, _TRIAL: key}
            run_id = found[0] if found else _create(self._client, parent.info.experiment_id, name, labels)
            _describe(self._client, run_id, settings)
            return run_id

        return Tracker(self._client, self._outbox, find)

    def reopen(self) -> None:
        self._put(self._client.update_run, "RUNNING")

    def unless_tagged(self, name: str, value: str, record: Callable[[], None]) -> None:
        """Call `record` if the run lacks this tag."""
        self._put(lambda run_id: None if self._client.get_run(run_id).data.tags.get(name) == value else record())


def _metrics(points: Iterable[Point], prefix: str) -> list[Metric]:
    return [Metric(prefix + name, value, p.time, p.step) for p in points for name, value in p.measures.items()]


def _children(client: MlflowClient, parent: Run, condition: str) -> Sequence[Run]:
    query = f"tags.`{_PARENT}` = '{parent.info.run_id}' and {condition}"
    return client.search_runs([parent.info.experiment_id], query)


def open_store(local: Path) -> MlflowClient:
    local.mkdir(parents=True, exist_ok=True)
    if database := database_of(uri := store_uri(local)):  # MLflow would retry for minutes
        database.parent.mkdir(parents=True, exist_ok=True)
        database.open("a").close()
    with FileLock(local / "mlflow.lock"):  # two jobs must not create the database at once
        return MlflowClient(uri)


@contextlib.contextmanager
def plain_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except (MlflowException, ImportError, SQLAlchemyError) as error:  # a database's driver may be missing
        raise InputError(f"cannot {doing} MLflow (check MLFLOW_TRACKING_URI): {error}") from None


@contextlib.contextmanager
def track(
    local: Path, out: Path, name: str, settings: Mapping[str, object], tags: dict[str, str], lasting: bool = False
) -> Iterator[Tracker]:
    """The run in `out` is continued if it has the same settings and is unfinished or, as a sweep's is, `lasting`."""
    with plain_errors("record to"):
        client = open_store(local)
        key = artifacts.fingerprint([client.tracking_uri, name, deciding(settings)])
        earlier, earlier_key = _earlier(client, out)
        if earlier:
            _end_all(client, earlier.info.run_id, "KILLED")  # this job holds the lock on `out`, so that one is dead
        if earlier and earlier_key == key and (lasting or earlier.info.status != "FINISHED"):
            client.update_run(run_id := earlier.info.run_id, "RUNNING")
        else:
            with FileLock(local / "mlflow.lock"):
                run_id = _create(client, _experiment(client, local), name, tags)
            artifacts.write_json(out / NOTE_FILE, {"run_id": run_id, "key": key})
        _describe(client, run_id, settings)
    outbox = Outbox(lambda: client.get_run(run_id))
    try:
        yield (tracker := Tracker(client, outbox, lambda: run_id))
    except BaseException as error:
        outbox.put(functools.partial(_end_all, client, run_id, "FAILED" if isinstance(error, Exception) else "KILLED"))
        outbox.drain(0)
        raise
    fault = outbox.drain(_PATIENCE_SECONDS)
    tracker.end("FAILED" if fault else "FINISHED")
    if fault := outbox.drain(0 if fault else _PATIENCE_SECONDS):
        raise InputError(f"the results are in {out}, but MLflow did not take them; submit again to send them: {fault}")


def _end_all(client: MlflowClient, run_id: str, status: str) -> None:
    run = client.get_run(run_id)
    for child in _children(client, run, "attributes.status = 'RUNNING'"):
        client.set_terminated(child.info.run_id, "KILLED")
    if run.info.status == "RUNNING":
        client.set_terminated(run_id, status)


def _create(client: MlflowClient, experiment: str, name: str, tags: Mapping[str, str]) -> str:
    return client.create_run(experiment, run_name=name, tags={**tags, **_code_version()}).info.run_id


def _describe(client: MlflowClient, run_id: str, settings: Mapping[str, object]) -> None:
    """Log the settings that a run lacks: an earlier attempt may have made it and got no further."""
    known = client.get_run(run_id).data.params
    client.log_batch(run_id, params=[Param(name, as_text(settings[name])) for name in settings.keys() - known.keys()])


@functools.cache
def _code_version() -> dict[str, str]:
    """The hash of the source also tells apart uncommitted changes, and copies that have no commit."""
    package = Path(tolmach.__file__).parent
    source = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(package.rglob("*.py")))).hexdigest()[:16]
    tags = {"version": tolmach.__version__, "code": source}
    if (package.parents[1] / ".git").exists():
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            asked = subprocess.run(
                ["git", "rev-parse", "HEAD"], cwd=package, capture_output=True, text=True, check=True
            )
            tags["mlflow.source.git.commit"] = asked.stdout.strip()
    return tags


def _experiment(client: MlflowClient, local: Path) -> str:
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "tolmach")
    if found := client.get_experiment_by_name(name):
        return found.experiment_id
    # Without a server, MLflow would put files under the working directory, which Ray may delete.
    place = (local / "mlflow-artifacts").as_uri() if database_of(client.tracking_uri) else None
    return client.create_experiment(name, place, {"mlflow.experimentKind": "custom_model_development"})


def _earlier(client: MlflowClient, out: Path) -> tuple[Run | None, str]:
    """The run that last wrote to `out`, and the hash of its settings."""
    if (out / NOTE_FILE).exists():
        note = json.loads((out / NOTE_FILE).read_text("utf-8"))
        try:
            if (run := client.get_run(note["run_id"])).info.lifecycle_stage == "active":
                return run, note["key"]
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":  # the store may have been emptied since
                raise
    return None, ""


def run_of(client: MlflowClient, out: Path) -> str | None:
    run, _ = _earlier(client, out)
    return run.info.run_id if run else None
