"""Ray Data carries out work that is already planned: extracting shards, and building each worker's batches."""

from __future__ import annotations

import functools
import math
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import ray
from ray.data import DataIterator, Dataset, Datasource, ReadTask
from ray.data._internal.execution.execution_callback import ExecutionCallback
from ray.data.block import BlockMetadata

if TYPE_CHECKING:  # Ray Train's own processes load this module, and would spend seconds importing torch
    from tolmach.core.batch import Batch
    from tolmach.features import Shard
    from tolmach.loader import Loader

_FRAMES_IN_TASK = 400_000  # 64 MB: enough that Ray's cost for each task does not show
_MOST_TASKS_AT_ONCE = 6  # as many as a worker's buffer has room for
_PAUSE_SECONDS = 0.05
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


class _Pause(ExecutionCallback):
    """Once its buffer is full, Ray Data's scheduler spins. It is a thread of the training process, so it would take
    the interpreter lock from training and make each step three times as long."""

    def on_execution_step(self, executor: Any) -> None:
        time.sleep(_PAUSE_SECONDS)


def _dataset(read: Callable[[Any], Iterator[pa.Table]], pieces: Sequence[Any], **options: Any) -> Dataset:
    ray.data.DataContext.get_current().custom_execution_callback_classes = [_Pause]
    return ray.data.read_datasource(_Pieces(read, pieces), override_num_blocks=len(pieces), **options)


def _write(shard: Shard) -> Iterator[pa.Table]:
    yield pa.table({"clips": [shard.write()]})


def write_shards(shards: Sequence[Shard]) -> Iterator[int]:
    """Write the shards on all cores, yielding the number of clips in each as it is done."""
    for row in _dataset(_write, shards).iter_rows():
        yield row["clips"]


def _load(loader: ray.ObjectRef[Loader], rank: int, workers: int, steps: range) -> Iterator[pa.Table]:
    source = ray.get(loader)
    for step in steps:
        # A step's batches differ in number and shape, so they travel as one opaque row.
        yield pa.table({"batches": pa.array([pickle.dumps(source.batches(step, rank, workers))], pa.large_binary())})


def batch_datasets(loader: Loader, steps: range, workers: int, cores_each: int) -> list[Dataset]:
    """For each worker, a dataset with a row for each step."""
    shared = ray.put(loader)
    size = math.ceil(_FRAMES_IN_TASK * workers / loader.plan.batch_frames)
    runs = [steps[start : start + size] for start in range(0, len(steps), size)] or [steps]
    # Tasks are limited by their number and reserve next to nothing. One that held a core while its worker's buffer was
    # full could keep another worker from ever getting its batch.
    options = {"num_cpus": TOKEN_CPU, "compute": ray.data.TaskPoolStrategy(size=min(cores_each, _MOST_TASKS_AT_ONCE))}
    return [_dataset(functools.partial(_load, shared, rank, workers), runs, **options) for rank in range(workers)]


def read_steps(rows: DataIterator) -> Iterator[list[Batch]]:
    for block in rows.iter_batches(batch_size=None, batch_format="pyarrow"):  # type: ignore[arg-type]
        for step in block["batches"]:
            yield pickle.loads(step.as_buffer())
