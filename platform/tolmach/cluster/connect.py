"""Join the cluster that the job was submitted to, or start one that stays on this machine."""

import contextlib
import gc
import os
import secrets
import site
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import ray
from ray._private.ray_logging import global_worker_stdstream_dispatcher

import tolmach
from tolmach.cluster import EMBEDDED
from tolmach.cluster.capacity import Ceiling, Cluster, ceiling, nodes, offered
from tolmach.cluster.news import WAITING_THREAD
from tolmach.cluster.supply import check_reachable, roll_call
from tolmach.config import Run
from tolmach.errors import InputError
from tolmach.startup import importing

EMBEDDED_MARK = "TOLMACH_EMBEDDED_RAY"  # in the environment of an embedded cluster's processes
# Ray Train's watcher is one more process, whose warnings nothing here reads. The interval is also how late the end of
# a stage is noticed.
_TRAIN = {"RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0", "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5"}
_HOOK = {"worker_process_setup_hook": "tolmach.startup.collect_rarely"}


@contextlib.contextmanager
def connect(
    workers: int | None, shared: Sequence[Path], least: int | None = None, wait_minutes: float = Run.wait_minutes
) -> Iterator[Cluster]:
    """A cluster that has or can get room for the `least` workers, and on which every node sees the `shared` paths."""
    os.environ.update(_TRAIN)
    with tempfile.TemporaryDirectory(prefix="tolmach-") as home:
        try:
            with importing("torch"):
                if EMBEDDED:
                    _start_embedded(Path(home))
                else:
                    _join()
            yield _surveyed(Cluster(0, 0, 0, workers, least, wait_minutes * 60, shared=tuple(shared)))
        finally:
            if any(thread.name == WAITING_THREAD for thread in threading.enumerate()):
                # Ray would end the process under that thread, before the error is told. It shuts down at the exit.
                global_worker_stdstream_dispatcher.remove_handler("ray_print_logs")
            else:
                gc.disable()  # if another thread frees one of Ray's objects meanwhile, Ray ends the process
                ray.shutdown()
                gc.enable()


def _join() -> None:
    # Workers run the driver's own copy of the package, whether or not their node has one installed.
    package = {"py_modules": list(tolmach.__path__), "excludes": ["__pycache__"]}
    try:
        ray.init(runtime_env=package | {"env_vars": _TRAIN} | _HOOK)
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        raise InputError(f"cannot join the Ray cluster at RAY_ADDRESS={os.environ['RAY_ADDRESS']}: {error}") from None


def _start_embedded(home: Path) -> None:
    """Ray's head asks the clouds' metadata addresses where it runs, unless its home holds a cluster's config."""
    (home / "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    os.environ.setdefault("RAY_worker_niceness", "0")  # at Ray's 15, any other busy program starves the job
    os.environ[EMBEDDED_MARK] = "1"
    os.environ["RAY_prestart_worker_first_driver"] = "0"  # noqa: SIM112  they would lack the job's environment
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    # Python finds packages installed with `pip install --user` through the home folder too.
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    # Workers must run the driver's own copy of the package, which may be a checkout that is not installed.
    paths = [str(Path(tolmach.__file__).parents[1]), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    real_home = str(Path.home())
    os.environ["HOME"] = str(home)
    try:
        ray.init(address="local", include_dashboard=False, runtime_env={"env_vars": {"HOME": real_home}} | _HOOK)
    finally:
        os.environ["HOME"] = real_home


def _surveyed(wishes: Cluster) -> Cluster:
    most = Ceiling() if EMBEDDED else ceiling()
    cores, gpus = max(offered("CPU"), most.cores), max(offered("GPU"), most.gpus)
    (cluster := replace(wishes, nodes=len(nodes()), cores=cores, gpus=gpus, grows_to=most)).check()
    check_reachable(cluster)
    if cluster.shared:
        roll_call(cluster, set())
    return cluster
