"""Seat workers that each work by themselves, as in decoding."""

import contextlib
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.pool import ThreadPool
from typing import TypeVar

import ray
import torch

from tolmach.cluster.capacity import Cluster, nodes
from tolmach.cluster.data import TOKEN_CPU
from tolmach.cluster.news import WAITING_THREAD, Listener, News, relay
from tolmach.cluster.supply import Room, Say
from tolmach.core.loop import is_out_of_memory
from tolmach.errors import InputError
from tolmach.workers.seat import Seat

T = TypeVar("T")
Item = TypeVar("Item")

_RETRIES = 10  # of a task whose node or process is lost


def each(cluster: Cluster, work: Callable[[Seat], T], listen: Listener, say: Say) -> list[T]:
    """What `work` returns on each worker. A lost worker's share is done again, so there may be as few as one."""

    @ray.remote(num_cpus=TOKEN_CPU, num_gpus=min(1, cluster.gpus), scheduling_strategy="SPREAD", max_retries=_RETRIES)
    def run(work: Callable[[Seat], T], rank: int, news: News) -> T:
        with seated(rank, workers, neighbours, "cuda:0" if has_gpu() else "cpu", news) as seat:
            return work(seat)

    with Room.for_workers(cluster, say, least=1) as room:
        workers, shared = room.wait(room.due), ray.put(work)
        neighbours = sharing(cluster, workers)
        return relay(
            lambda news: ray.get([run.remote(shared, rank, news) for rank in range(workers)]),
            lambda item: say(item) if isinstance(item, str) else listen(item),
            lambda news: room.due(),
        )


def side_by_side(cluster: Cluster, work: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
    """Call `work` on the items in their order, `cluster.at_once` at a time. The first error ends it."""
    if cluster.at_once == 1:
        return [work(item) for item in items]

    def numbered(number: int) -> tuple[int, T]:
        (thread := threading.current_thread()).name = WAITING_THREAD
        try:
            return number, work(items[number])
        finally:
            thread.name = "idle"

    with ThreadPool(cluster.at_once) as pool:  # unlike an executor's, its threads do not hold up an exit
        results = dict(pool.imap_unordered(numbered, range(len(items))))
    return [results[number] for number in range(len(items))]


def sharing(cluster: Cluster, workers: int) -> int:
    """How many of the job's workers a node gets."""
    hosts = sum(cluster.resource in node["Resources"] for node in nodes())
    return math.ceil(workers * cluster.models / max(1, hosts))


def has_gpu() -> bool:
    """Ray may give a worker a GPU that torch cannot use."""
    return bool(ray.get_gpu_ids()) and torch.cuda.is_available()


def own_cores(neighbours: int) -> int:
    """A worker's share of its node's cores."""
    here = ray.get_runtime_context().get_node_id()
    cores = next(int(node["Resources"].get("CPU", 1)) for node in ray.nodes() if node["NodeID"] == here)
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    return max(1, cores // neighbours)


@contextlib.contextmanager
def seated(rank: int, workers: int, neighbours: int, device: str, news: News) -> Iterator[Seat]:
    """Errors that another try would meet again go to the driver as news, which ends the job."""
    torch.set_num_threads(own_cores(neighbours) if device == "cpu" else 1)
    if device != "cpu":
        torch.cuda.set_device(device)
    elif ray.get_gpu_ids():
        news.put(f"note     torch finds no GPU on {ray.util.get_node_ip_address()}, so worker {rank} uses its CPU")
    try:
        yield Seat(rank, workers, device, news.put, news.put, news.stop)
    except (InputError, OSError) as error:
        news.put(getattr(error, "cause", error))  # as it is, before Ray wraps it in tracebacks
        raise
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            fix = "use --recompute, --shard-optimiser on several workers, or a smaller model"
            news.put(InputError(f"out of memory on {device}, which smaller passes do not cure: {fix}"))
        raise
