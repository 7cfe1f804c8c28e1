"""What every stage of a running job shares."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from rich.console import Console

from tolmach.cluster.connect import Cluster, connect
from tolmach.config import Run, flatten
from tolmach.manifest import Manifest
from tolmach.places import Places
from tolmach.tracking import Tracker, track

Settings = TypeVar("Settings", bound=Run)
_Settings_co = TypeVar("_Settings_co", bound=Run, covariant=True)


@dataclass(frozen=True)
class Job(Generic[_Settings_co]):
    system: str
    config: _Settings_co
    places: Places
    cluster: Cluster
    tracker: Tracker
    console: Console


@contextlib.contextmanager
def start(
    system: str, config: Settings, places: Places, manifest: Manifest, console: Console
) -> Iterator[Job[Settings]]:
    """Open the MLflow run and the cluster."""
    tags = {"system": system, "synthetic": str(manifest.synthetic).lower()}
    name = f"{system} (synthetic demo)" if manifest.synthetic else system
    with (
        track(places.tracking, places.out, name, flatten(config), tags) as tracker,
        connect(
            config.workers, [*(Path(str(root)) for root in manifest.roots if root.is_local), places.cache]
        ) as cluster,
    ):
        console.print(f"cluster  {cluster}")
        yield Job(system, config, places, cluster, tracker, console)
