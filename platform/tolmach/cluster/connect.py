"""Join the cluster that the job was submitted to, or start one that stays on this machine."""

import contextlib
import os
import secrets
import site
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import tolmach
from tolmach.cluster import EMBEDDED
from tolmach.errors import InputError

EMBEDDED_MARK = "TOLMACH_EMBEDDED_RAY"  # in the environment of an embedded cluster's workers
_MOST_AT_ONCE = 8  # each costs several of Ray Train's processes on the head


@dataclass(frozen=True)
class Cluster:
    nodes: int
    cores: int
    gpus: int
    asked: int | None  # --workers
    at_once: int = 1  # models that are trained, or decoded with, side by side
    trials: int = 1  # of a sweep, which run side by side and each have `at_once` models

    @property
    def workers(self) -> int:
        """For each model. With GPUs, each worker has one."""
        return self.asked or self.gpus // self.models or 1

    @property
    def models(self) -> int:
        return self.at_once * self.trials

    def shared_among(self, models: int) -> "Cluster":
        room = min(_MOST_AT_ONCE, (self.gpus or self.cores) // (self.asked or 1)) // self.trials
        return replace(self, at_once=max(1, min(models, room)))

    def among_trials(self, trials: int) -> "Cluster":
        return replace(self, trials=self.shared_among(trials).at_once)

    @property
    def seating(self) -> str:
        workers = f"on {self.workers} {'GPU' if self.gpus else 'CPU'} worker{'s' * (self.workers > 1)}"
        return workers if self.at_once == 1 else f"{self.at_once} models at once, each {workers}"

    def __str__(self) -> str:
        place = "embedded in this job" if EMBEDDED else f"of {self.nodes} node{'s' * (self.nodes > 1)}"
        return f"Ray {place}, {self.cores} cores, {self.gpus} GPUs"


@contextlib.contextmanager
def connect(workers: int | None, shared: list[Path]) -> Iterator[Cluster]:
    """A cluster with room for `workers`, on which every node sees the `shared` folders."""
    with tempfile.TemporaryDirectory(prefix="tolmach-") as home:
        try:
            if EMBEDDED:
                _start_embedded(Path(home))
            else:
                _join()
            yield _survey(workers, shared)
        finally:
            ray.shutdown()


def _join() -> None:
    try:
        # Workers run the driver's own copy of the package, whether or not their node has one installed.
        ray.init(runtime_env={"py_modules": list(tolmach.__path__), "excludes": ["__pycache__"]})
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        raise InputError(f"cannot join the Ray cluster at RAY_ADDRESS={os.environ['RAY_ADDRESS']}: {error}") from None


def _start_embedded(home: Path) -> None:
    """Ray's head asks the clouds' metadata addresses where it runs, unless its home holds a cluster's config."""
    (home / "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    os.environ.setdefault("RAY_worker_niceness", "0")  # at Ray's 15, any other busy program starves the job
    os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.5")  # also how late the end of a stage is noticed
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    # Python finds packages installed with `pip install --user` through the home folder too.
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    # Workers must run the driver's own copy of the package, which may be a checkout that is not installed.
    paths = [str(Path(tolmach.__file__).parents[1]), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    real_home = str(Path.home())
    os.environ["HOME"] = str(home)
    try:
        ray.init(
            address="local", include_dashboard=False, runtime_env={"env_vars": {"HOME": real_home, EMBEDDED_MARK: "1"}}
        )
    finally:
        os.environ["HOME"] = real_home


def _survey(workers: int | None, shared: list[Path]) -> Cluster:
    resources = ray.cluster_resources()
    gpus, cores = int(resources.get("GPU", 0)), int(resources.get("CPU", 0))
    nodes = [node for node in ray.nodes() if node["Alive"]]
    if not cores:
        raise InputError("the cluster offers no CPU cores, which Ray Data needs")
    if (workers or 1) > (gpus or max(4, cores)):
        raise InputError(f"--workers is {workers}, but the cluster has {f'{gpus} GPUs' if gpus else f'{cores} cores'}")
    if len(nodes) > 1:
        for folder in shared:
            _check_shared(folder, nodes)
    return Cluster(len(nodes), cores, gpus, workers)


def _check_shared(folder: Path, nodes: list[dict[str, str]]) -> None:
    look = ray.remote(num_cpus=0)(lambda: folder.is_dir())
    pinned = (look.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], False)) for node in nodes)
    for node, seen in zip(nodes, ray.get([task.remote() for task in pinned]), strict=True):
        if not seen:
            raise InputError(
                f"node {node['NodeManagerAddress']} does not see {folder}: put it on a disk that all share"
            )
