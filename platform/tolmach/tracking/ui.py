"""MLflow's own pages on the local store, for this machine alone."""

import os
import socket
import subprocess
import sys
import time
import webbrowser
from pathlib import Path

from tolmach.errors import InputError
from tolmach.tracking.store import database_of, store_uri

_HOST = "127.0.0.1"


def serve(local: Path, port: int, browse: bool) -> None:
    """Until it is interrupted."""
    uri, address = store_uri(local), f"http://{_HOST}:{port}"
    if uri.startswith("http"):
        raise InputError("runs go to the server at MLFLOW_TRACKING_URI, which has these pages itself")
    if (database := database_of(uri)) and not database.is_file():
        raise InputError(f"{database} does not exist: run a job first, or name the folder of runs with --runs")
    if _answers(port):
        raise InputError(f"port {port} is in use: choose another with --port")
    command = [sys.executable, "-m", "mlflow", "server", "--host", _HOST, "--port", str(port), "--workers", "1"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_BACKEND_STORE_URI": uri}
    with (log := local / "dashboard.log").open("wb") as file:
        server = subprocess.Popen(command, env=environment, cwd=local, stdout=file, stderr=file)
    try:
        while not _answers(port) and server.poll() is None:
            time.sleep(0.2)
        if server.poll() is None:
            print(f"MLflow is at {address}; Ctrl-C ends it", flush=True)
            if browse:
                webbrowser.open(f"{address}/#/experiments")
        if server.wait():
            raise InputError(f"MLflow's server ended with an error: see {log}")
    finally:
        server.terminate()


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
