"""What every stage of a running job shares."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from tolmach.cluster.connect import Cluster, connect
from tolmach.config import Config, flatten
from tolmach.manifest import Manifest
from tolmach.places import Places
from tolmach.tracking import Tracker, track


@dataclass(frozen=True)
class Job:
    system: str
    config: Config
    places: Places
    cluster: Cluster
    tracker: Tracker
    console: Console


@contextlib.contextmanager
def start(system: str, config: Config, places: Places, manifest: Manifest, console: Console) -> Iterator[Job]:
    """Open the MLflow run and the cluster."""
    tags = {"system": system, "synthetic": str(manifest.synthetic).lower()}
    name = f"{system} (synthetic demo)" if manifest.synthetic else system
    shared: list[Path] = [manifest.root, places.cache]
    with (
        track(places.tracking, places.out, name, flatten(config), tags) as tracker,
        connect(config.workers, shared) as cluster,
    ):
        console.print(f"cluster  {cluster}")
        yield Job(system, config, places, cluster, tracker, console)
