"""Translate many recordings on Ray Data: tasks read and cut them, and a pool of models translates the pieces."""

import contextlib
import functools
import os
import pickle
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import ray
import torch

import tolmach
from tolmach import hub
from tolmach.audio import AudioError
from tolmach.checks import check_ranges
from tolmach.cluster.capacity import offered
from tolmach.cluster.connect import connect
from tolmach.cluster.data import TOKEN_CPU, dataset_of, keep_order, packed
from tolmach.cluster.run import has_gpu, own_cores, sharing
from tolmach.cluster.supply import Room, Say
from tolmach.config import Run, Search
from tolmach.errors import InputError
from tolmach.longform.cutting import Cutting
from tolmach.longform.files import audio_in
from tolmach.longform.pieces import End, batched, gather, listen
from tolmach.longform.timed import Timed, check_hears, targets
from tolmach.modelcard import ModelCard
from tolmach.storage import Location
from tolmach.workers.translate import Translator

_CLIPS_ON_CPU, _CLIPS_ON_GPU = 64, 1024  # in a batch; few enough that one recording keeps several models busy
_TASK_BYTES = 2**26  # of audio files
_BLOCK_BYTES = 2**20  # under a batch's, so that a task hands each on at once
_BUFFER_BYTES = 2**28  # of features that wait, for each model


@contextlib.contextmanager
def on_ray(
    model: str | os.PathLike[str],
    audio: Sequence[str | os.PathLike[str]],
    to: str | Sequence[str] | None,
    workers: int,
    search: Search = Search(),  # noqa: B008
    cutting: Cutting = Cutting(),  # noqa: B008
    say: Say = print,
) -> Iterator[Iterator[Timed]]:
    """What `Translator.timed` yields for these files and folders, from `workers` copies of the model."""
    check_ranges(Run(workers=workers, search=search))
    check_hears(card := ModelCard.load(local := tolmach.local_model(model)))
    is_folder = not hub.is_named(model) and Location.of(model).is_local  # else each node fetches its own copy
    name = Location.of(local).text if is_folder else str(model)
    languages, files = targets(card, to), [file for path in audio for file in audio_in(path)]
    if not files:
        raise InputError("name at least one audio file or folder")
    here = Path.cwd()
    shared = [Path(os.path.commonpath([(here / file).parent for file in files]))]
    with (
        connect(workers, shared + [Path(name)] * is_folder) as cluster,
        Room.for_workers(cluster, say) as room,
    ):
        room.wait()
        cores, clips = offered("CPU"), _CLIPS_ON_GPU if cluster.gpus else _CLIPS_ON_CPU
        # As in training, tasks and models reserve next to nothing and are limited by number, so neither starves.
        heard = dataset_of(
            functools.partial(_read, here, card, cutting, clips),
            list(_tasks(files, clips)),
            num_cpus=TOKEN_CPU,
            compute=ray.data.TaskPoolStrategy(size=cores if cluster.gpus else cluster.workers),
        )
        keep_order(heard, _BUFFER_BYTES * cluster.workers)
        heard.context.target_max_block_size = _BLOCK_BYTES
        translated = heard.map_batches(
            _Worker,
            fn_constructor_args=(name, languages, search, sharing(cluster, cluster.workers)),
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(size=cluster.workers, max_tasks_in_flight_per_actor=2),
            num_cpus=2 * TOKEN_CPU,  # with equal shares Ray would fuse the two, and one model get all of a recording
            num_gpus=min(1, cluster.gpus),
        )
        blocks: Any = iter(translated.iter_batches(batch_size=None, batch_format="pyarrow"))
        with contextlib.closing(blocks):  # while Ray is still there
            yield gather((part for block in blocks for batch in _unpacked(block) for part in batch), languages)


def _tasks(files: Sequence[str], clips: int) -> Iterator[list[str]]:
    task: list[str] = []
    size = 0
    for file in files:
        task.append(file)
        with contextlib.suppress(OSError):  # the task will say what is wrong
            size += os.path.getsize(file)
        if len(task) == clips or size >= _TASK_BYTES:
            yield task
            task, size = [], 0
    if task:
        yield task


def _unpacked(block: pa.Table) -> Iterator[Any]:
    for row in block["batch"]:
        if isinstance(value := pickle.loads(row.as_buffer()), Exception):
            raise value
        yield value


def _read(here: Path, card: ModelCard, cutting: Cutting, clips: int, files: list[str]) -> Iterator[pa.Table]:
    """Paths start from the driver's folder `here`, and are reported as they were given."""
    torch.set_num_threads(1)
    parts = (
        End(file, AudioError(file, part.error.reason) if part.error else None) if isinstance(part, End) else part
        for file in files
        for part in listen([here / file], None, card, cutting)
    )
    yield from map(packed, batched(parts, clips))


class _Worker:
    def __init__(self, name: str, languages: list[str], search: Search, neighbours: int) -> None:
        self._name, self._languages, self._search = name, languages, search
        self._device = "cuda:0" if has_gpu() else "cpu"
        self._threads = own_cores(neighbours) if self._device == "cpu" else 1

    @functools.cached_property
    def _translator(self) -> Translator:
        return tolmach.load(self._name, self._device)

    def __call__(self, block: pa.Table) -> pa.Table:
        torch.set_num_threads(self._threads)
        try:
            parts = [part for batch in _unpacked(block) for part in batch]
            return packed(self._translator.segments(parts, self._languages, self._search))
        except (InputError, OSError) as error:
            return packed(error)  # as it is, before Ray wraps it in tracebacks
