"""Record a job in MLflow. Nothing else imports it."""

import contextlib
import json
import logging
import os
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

# MLflow reads these when it is imported. Its default retries would hold a job for minutes when a server is away.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")

from filelock import FileLock
from mlflow import MlflowClient, MlflowException
from mlflow.entities import Metric, Param
from sqlalchemy.exc import SQLAlchemyError

from tolmach import __version__, artifacts
from tolmach.config import PRACTICAL
from tolmach.errors import InputError

_RETRY_SECONDS = 30


class Tracker:
    """One MLflow run. Points that the store refuses are kept and sent again, so it cannot stop training."""

    def __init__(self, client: MlflowClient, run_id: str) -> None:
        self._client, self.run_id = client, run_id
        self._unsent: list[Metric] = []
        self._retry_at = 0.0
        self._turn = threading.Lock()  # stages that run side by side log from their own threads

    def log(self, measures: Mapping[str, float], step: int = 0) -> None:
        now = int(time.time() * 1000)
        with self._turn:
            self._unsent += [Metric(name, value, now, step) for name, value in measures.items()]
            if time.monotonic() >= self._retry_at:
                try:
                    self._send()
                except MlflowException as error:
                    logging.warning("MLflow did not take %d points: %s", len(self._unsent), error)
                    self._retry_at = time.monotonic() + _RETRY_SECONDS

    def _send(self) -> None:
        self._client.log_batch(self.run_id, self._unsent)
        self._unsent = []

    def finish(self, tags: Mapping[str, str], files: list[Path]) -> None:
        try:
            self._send()
            for name, value in tags.items():
                self._client.set_tag(self.run_id, name, value)
            for path in files:
                self._client.log_artifact(self.run_id, str(path))
            self._client.set_terminated(self.run_id)
        except MlflowException as error:
            raise InputError(f"the results are in {files[0].parent}, but MLflow did not take them: {error}") from None


def _store_uri(local: Path) -> str:
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{local / 'mlflow.db'}"
    if "://" not in uri and uri != "databricks":
        raise InputError(f"MLFLOW_TRACKING_URI is {uri!r}: write it like http://host:5000 or sqlite:///mlflow.db")
    if uri.startswith("sqlite:///"):  # MLflow would retry for minutes
        (database := Path(uri.removeprefix("sqlite:///").partition("?")[0])).parent.mkdir(parents=True, exist_ok=True)
        database.open("a").close()
    return uri


@contextlib.contextmanager
def track(local: Path, out: Path, name: str, settings: Mapping[str, object], tags: dict[str, str]) -> Iterator[Tracker]:
    """A run in the store at MLFLOW_TRACKING_URI, or else in the folder `local`.

    An unfinished run of the same settings in `out` is continued, so a killed job does not stay "running" for ever.
    """
    local.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(local / "mlflow.lock"):  # two jobs must not create the database at once
            client = MlflowClient(_store_uri(local))
            experiment = _experiment(client, local)
        note, key = (
            out / "mlflow.json",
            artifacts.fingerprint([client.tracking_uri, name, {k: settings[k] for k in settings.keys() - PRACTICAL}]),
        )
        run_id = _unfinished(client, note, key)
        if run_id:
            client.update_run(run_id, "RUNNING")
        else:
            run_id = client.create_run(experiment, run_name=name, tags={**tags, "version": __version__}).info.run_id
            client.log_batch(run_id, params=[Param(setting, _text(value)) for setting, value in settings.items()])
            artifacts.write_json(note, {"run_id": run_id, "key": key})
    except (MlflowException, ImportError, SQLAlchemyError) as error:  # a database's driver may be missing
        raise InputError(f"cannot record to MLflow (check MLFLOW_TRACKING_URI): {error}") from None
    try:
        yield Tracker(client, run_id)
    except BaseException as error:
        with contextlib.suppress(MlflowException):
            client.set_terminated(run_id, "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
        raise


def _text(value: object) -> str:
    return " ".join(value) if isinstance(value, tuple) else str(value)


def _experiment(client: MlflowClient, local: Path) -> str:
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "tolmach")
    if found := client.get_experiment_by_name(name):
        return found.experiment_id
    # Without a server, MLflow would put files under the working directory, which Ray may delete.
    served = not client.tracking_uri.startswith("sqlite:")
    return client.create_experiment(name, None if served else (local / "mlflow-artifacts").as_uri())


def _unfinished(client: MlflowClient, note: Path, key: str) -> str | None:
    earlier = json.loads(note.read_text("utf-8")) if note.exists() else {}
    if earlier.get("key") == key:
        with contextlib.suppress(MlflowException):  # the store may have been emptied since
            info = client.get_run(earlier["run_id"]).info
            if info.status != "FINISHED" and info.lifecycle_stage == "active":
                return info.run_id
    return None
