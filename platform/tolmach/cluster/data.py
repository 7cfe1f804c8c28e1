"""Ray Data carries out work that is already planned: extracting shards, and building each worker's batches."""

from __future__ import annotations

import functools
import math
import pickle
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import ray
from ray.data import Dataset, Datasource, ReadTask
from ray.data._internal.execution.execution_callback import ExecutionCallback
from ray.data.block import BlockMetadata

from tolmach.cluster.capacity import Cluster
from tolmach.cluster.supply import Room, Say

if TYPE_CHECKING:  # Ray Train's own processes load this module, and would spend seconds importing torch
    from tolmach.core.batch import Batch
    from tolmach.features import Shard
    from tolmach.loader import Loader

_FRAMES_IN_TASK = 400_000  # 64 MB: enough that Ray's cost for each task does not show
_MOST_TASKS_AT_ONCE = 6  # as many as a worker's buffer has room for
_PAUSE_SECONDS = 0.05
_PREFETCH_BYTES = 2**29
_TASKS_IN_DATASET = 2000  # Ray keeps a record of each task until its dataset ends
TOKEN_CPU = 0.01  # Ray refuses a share of zero


class _Pieces(Datasource):
    """A task for each piece. `range(n).map_batches(f)` would do, but its read is not fused with `f` and starves it."""

    def __init__(self, read: Callable[[Any], Iterator[pa.Table]], pieces: Sequence[Any]) -> None:
        super().__init__()
        self._read, self._pieces = read, pieces

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *args: Any, **kwargs: Any) -> list[ReadTask]:
        unknown = BlockMetadata(num_rows=None, size_bytes=None, exec_stats=None, input_files=None)
        return [ReadTask(functools.partial(self._read, piece), unknown) for piece in self._pieces]


class _Restraint(ExecutionCallback):
    def before_execution_starts(self, executor: Any) -> None:
        """Ray Data asks the autoscaler for more than it may use, and gets GPU nodes for their cores. Jobs ask alone."""
        if send := getattr(scaler := executor._cluster_autoscaler, "_send_resource_request", None):
            scaler._send_resource_request = lambda wanted: send([])  # this still gets it a share of what is up

    def on_execution_step(self, executor: Any) -> None:
        """Once its buffer is full, Ray Data's scheduler spins. It is a thread of the training process, so it would take
        the interpreter lock from training and make each step three times as long."""
        time.sleep(_PAUSE_SECONDS)


def dataset_of(read: Callable[[Any], Iterator[pa.Table]], pieces: Sequence[Any], **options: Any) -> Dataset:
    dataset = ray.data.read_datasource(_Pieces(read, pieces), override_num_blocks=len(pieces), **options)
    dataset.context.custom_execution_callback_classes = [_Restraint]
    return dataset


def keep_order(dataset: Dataset, waiting_bytes: int) -> None:
    limits = ray.data.ExecutionResources.for_limits(object_store_memory=waiting_bytes)
    dataset.context.execution_options = ray.data.ExecutionOptions(limits, preserve_order=True)


def packed(value: object) -> pa.Table:
    """Batches differ in number and shape, so they travel as one opaque row."""
    return pa.table({"batch": pa.array([pickle.dumps(value)], pa.large_binary())})


def _write(shard: Shard) -> Iterator[pa.Table]:
    from tolmach.core.cpu import keep_memory

    keep_memory()
    yield pa.table({"clips": [shard.write()]})


def write_shards(cluster: Cluster, shards: Sequence[Shard], say: Say) -> Iterator[int]:
    """Write the shards on all cores, yielding the number of clips in each as it is done."""
    # An autoscaler that is asked for more cores than its CPU nodes have would rent GPUs for theirs.
    cores = min(len(shards), cluster.grows_to.cores or 1)
    with Room(cluster, say, "CPU", 1, cores) as room:
        room.wait(room.due)
    for row in dataset_of(_write, shards).iter_rows():
        yield row["clips"]


@functools.lru_cache(2)
def _opened(loader: ray.ObjectRef[Loader]) -> Loader:
    """A process keeps its loader from task to task, and with it the plan's latest window."""
    return ray.get(loader)


def _load(loader: ray.ObjectRef[Loader], rank: int, workers: int, steps: range) -> Iterator[pa.Table]:
    for step in steps:
        yield packed(_opened(loader).batches(step, rank, workers))


@dataclass(frozen=True)
class Feed:
    """The batches of some steps, for any number of workers."""

    loader: ray.ObjectRef[Loader]
    step_frames: int
    steps: range
    anywhere: bool  # decoding audio takes more cores than a worker's own node has
    at_hand: bool

    @classmethod
    def of(cls, loader: Loader, steps: range) -> Feed:
        decodes = bool(loader.clips and not loader.clips.stored)
        at_hand = not loader.clips or loader.clips.at_hand
        return cls(ray.put(loader), loader.plan.batch_frames, steps, decodes, at_hand)

    def __call__(self, rank: int, workers: int, cores: int, on_cpu: bool) -> Generator[list[Batch]]:
        """Call this on the worker. Its own node builds its batches, from that node's copies of the shards."""
        if on_cpu and self.at_hand:  # training fills every core, so other processes could only interrupt it
            yield from map(functools.partial(ray.get(self.loader).batches, rank=rank, workers=workers), self.steps)
            return
        size = math.ceil(_FRAMES_IN_TASK * workers / self.step_frames)
        runs = [self.steps[start : start + size] for start in range(0, len(self.steps), size)]
        # Tasks are limited by their number and reserve next to nothing. One that held a core while its worker's buffer
        # was full could keep another worker from ever getting its batch.
        options = {
            "compute": ray.data.TaskPoolStrategy(size=min(cores, _MOST_TASKS_AT_ONCE)),
            "num_cpus": TOKEN_CPU if self.anywhere else 0,
            "label_selector": None if self.anywhere else {"ray.io/node-id": ray.get_runtime_context().get_node_id()},
        }
        for start in range(0, len(runs), _TASKS_IN_DATASET):
            load = functools.partial(_load, self.loader, rank, workers)
            dataset = dataset_of(load, runs[start : start + _TASKS_IN_DATASET], **options)
            keep_order(dataset, _PREFETCH_BYTES)
            for block in dataset.iter_batches(batch_size=None, batch_format="pyarrow"):
                yield from (pickle.loads(step.as_buffer()) for step in block["batch"])
