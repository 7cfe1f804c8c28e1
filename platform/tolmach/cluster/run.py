"""Seat the workers: together under Ray Train to fit a model, or each by itself to decode."""

import contextlib
import math
import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, TypeVar

import ray
import ray.train
import torch
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.util.placement_group import PlacementGroup
from ray.util.queue import Queue

from tolmach.cluster.connect import EMBEDDED_MARK, Cluster
from tolmach.cluster.data import TOKEN_CPU, batch_datasets, read_steps
from tolmach.errors import InputError
from tolmach.loader import Loader
from tolmach.workers.fit import Fit
from tolmach.workers.seat import Seat

T = TypeVar("T")
Item = TypeVar("Item")
Listener = Callable[[Any], None]

_PREFETCH_BYTES = 2**29
_idle_queues: list[Queue] = []  # each is a process, which takes a second to start


def train(cluster: Cluster, fit: Fit, loader: Loader, listen: Listener) -> None:
    """Run `fit` on every worker, fed by Ray Data, and pass their reports to `listen`."""
    spare = cluster.cores // (cluster.workers * cluster.models) - 1
    datasets = batch_datasets(loader, range(fit.start, fit.settings.steps), cluster.workers, max(1, spare))
    limits = ray.data.ExecutionResources.for_limits(object_store_memory=_PREFETCH_BYTES)
    options = ray.data.ExecutionOptions(preserve_order=True, resource_limits=limits)

    def launch(news: Queue) -> None:
        with tempfile.TemporaryDirectory(prefix="tolmach-") as scratch:
            _Trainer(
                _fit,
                train_loop_config={"fit": [ray.put(fit)], "news": news, "sharing": _sharing(cluster)},
                torch_config=_OneMachine(meeting=Path(scratch, "meeting")) if cluster.nodes == 1 else TorchConfig(),
                scaling_config=ray.train.ScalingConfig(
                    num_workers=cluster.workers,
                    use_gpu=bool(cluster.gpus),
                    resources_per_worker={"CPU": TOKEN_CPU} | ({"GPU": 1} if cluster.gpus else {}),
                    placement_strategy="PACK" if cluster.gpus else "SPREAD",
                ),
                # Ray Train keeps only its own bookkeeping here; a new name keeps it from resuming by itself.
                run_config=ray.train.RunConfig(name=Path(scratch).name, storage_path=str(fit.folder / "ray")),
                datasets={str(rank): dataset for rank, dataset in enumerate(datasets)},
                dataset_config=ray.train.DataConfig(datasets_to_split=[], execution_options=options),
            ).fit()

    seats: list[PlacementGroup] = []
    try:
        relay(launch, lambda item: seats.append(item) if isinstance(item, PlacementGroup) else listen(item))
    except BaseException:
        for group in seats:  # or a trial that fails or is stopped would keep its GPUs from the next
            ray.util.remove_placement_group(group)
        raise


class _Trainer(TorchTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        """Ray's cleaner asks the dashboard, which an embedded cluster lacks, and then delays a stage's end by 12 s."""
        usual, embedded = super()._create_default_callbacks(), os.environ.get(EMBEDDED_MARK)  # type: ignore[misc]
        return [each for each in usual if not (embedded and isinstance(each, PlacementGroupCleanerCallback))]


def _fit(given: dict[str, Any]) -> None:
    context = ray.train.get_context()
    rank = context.get_world_rank()
    if rank == 0 and (group := ray.util.get_current_placement_group()):
        given["news"].put(group)
    with _seated(
        rank,
        context.get_world_size(),
        max(given["sharing"], context.get_local_world_size()),
        str(get_device()),
        given["news"],
    ) as seat:
        ray.get(given["fit"][0])(seat, read_steps(ray.train.get_dataset_shard(str(rank))))


def each(cluster: Cluster, work: Callable[[Seat], T], listen: Listener) -> list[T]:
    """What `work` returns on each worker."""

    @ray.remote(num_cpus=TOKEN_CPU, num_gpus=min(1, cluster.gpus), scheduling_strategy="SPREAD")
    def run(work: Callable[[Seat], T], rank: int, news: Queue) -> T:
        device = "cuda:0" if cluster.gpus and torch.cuda.is_available() else "cpu"
        with _seated(rank, cluster.workers, _sharing(cluster), device, news) as seat:
            return work(seat)

    shared = ray.put(work)
    return relay(lambda news: ray.get([run.remote(shared, rank, news) for rank in range(cluster.workers)]), listen)


def side_by_side(cluster: Cluster, work: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
    """Call `work` on the items in their order, `cluster.at_once` at a time. The first error ends it."""
    if cluster.at_once == 1:
        return [work(item) for item in items]
    with ThreadPool(cluster.at_once) as pool:  # unlike an executor's, its threads do not hold up an exit
        results = dict(pool.imap_unordered(lambda number: (number, work(items[number])), range(len(items))))
    return [results[number] for number in range(len(items))]


def _sharing(cluster: Cluster) -> int:
    """How many of the job's workers a node gets."""
    return math.ceil(cluster.workers * cluster.models / cluster.nodes)


@contextlib.contextmanager
def _seated(rank: int, workers: int, on_this_node: int, device: str, news: Queue) -> Iterator[Seat]:
    here = ray.get_runtime_context().get_node_id()
    cores = next(int(node["Resources"].get("CPU", 1)) for node in ray.nodes() if node["NodeID"] == here)
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    torch.set_num_threads(max(1, cores // on_this_node) if device == "cpu" else 1)
    try:
        yield Seat(rank, workers, device, news.put)
    except (InputError, OSError) as error:
        news.put(getattr(error, "cause", error))  # as it is, before Ray wraps it in tracebacks
        raise
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            news.put(InputError(f"out of memory on {device}: lower --pass-frames, or the model's size"))
        raise


def relay(launch: Callable[[Queue], T], listen: Listener) -> T:
    """Run `launch` in a thread, and `listen` here. Off the main thread, Ray Train leaves Ctrl-C to us."""
    try:
        news = _idle_queues.pop()
    except IndexError:
        news = Queue(actor_options={"num_cpus": 0})
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(launch(news))
        except Exception as error:
            outcome.set_exception(error)
        news.put(None)

    threading.Thread(target=work, daemon=True).start()
    while (item := news.get()) is not None:
        if isinstance(item, Exception):
            raise item
        listen(item)
    result = outcome.result()
    _idle_queues.append(news)
    return result


@dataclass
class _OneMachine(TorchConfig):
    """Workers meet through a file. torch's usual rendezvous listens on every interface, without authentication."""

    meeting: Path = Path()

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        if len(worker_group) > 1:
            worker_group.execute(_meet, backend_config.meeting)


def _meet(meeting: Path) -> None:
    context = ray.train.get_context()
    backend = "nccl" if get_device().type == "cuda" else "gloo"
    torch.distributed.init_process_group(
        backend, meeting.as_uri(), rank=context.get_world_rank(), world_size=context.get_world_size()
    )
