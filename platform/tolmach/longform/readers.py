"""Read many files in other processes. With a small model, or on a GPU, reading takes longer than translating."""

import itertools
import math
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from tolmach.longform.cutting import Cutting
from tolmach.longform.pieces import Audio, End, Piece, batched, listen
from tolmach.modelcard import ModelCard

_FEWEST_FILES = 16  # that repay a process
_MOST_READERS = 16
_CLIPS_IN_MESSAGE = 8


@dataclass
class _Share(IterableDataset[list[Piece | End]]):
    files: Sequence[Audio]
    card: ModelCard
    cutting: Cutting

    def __iter__(self) -> Iterator[list[Piece | End]]:
        return batched(listen(self.files, None, self.card, self.cutting), _CLIPS_IN_MESSAGE)


def _depend_on_parent(_: int) -> None:
    """Left to torch, a reader that is interrupted or orphaned waits for ever to hand over what it has read."""
    parent: Any = multiprocessing.parent_process()

    def watch() -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def listen_ahead(files: Sequence[Audio], card: ModelCard, cutting: Cutting, ahead: int) -> Iterator[Piece | End]:
    """What `listen` yields. The readers take the files in turn, and hold about `ahead` clips' worth between them."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1  # elsewhere, each would import torch anew
    if cores == 1 or not (readers := min(cores, _MOST_READERS, len(files) // _FEWEST_FILES)):
        yield from listen(files, None, card, cutting)
        return
    loaders = [
        DataLoader(
            _Share(files[number::readers], card, cutting),
            batch_size=None,
            collate_fn=list,
            num_workers=1,
            multiprocessing_context="fork",
            worker_init_fn=_depend_on_parent,
            prefetch_factor=math.ceil(ahead / readers / _CLIPS_IN_MESSAGE),
        )
        for number in range(readers)
    ]
    streams = [itertools.chain.from_iterable(iter(loader)) for loader in loaders]
    for stream in itertools.islice(itertools.cycle(streams), len(files)):
        while isinstance(part := next(stream), Piece):
            yield part
        yield part
