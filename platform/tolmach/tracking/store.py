"""Find the MLflow store: the one at MLFLOW_TRACKING_URI, or else the database in the folder of runs."""

import os
from pathlib import Path

from tolmach.errors import InputError

DATABASE = "mlflow.db"


def store_uri(local: Path) -> str:
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{local / DATABASE}"
    if "://" not in uri and uri != "databricks":
        raise InputError(f"MLFLOW_TRACKING_URI is {uri!r}: write it like http://host:5000 or sqlite:///mlflow.db")
    return uri


def database_of(uri: str) -> Path | None:
    return Path(uri.removeprefix("sqlite:///").partition("?")[0]) if uri.startswith("sqlite:///") else None
