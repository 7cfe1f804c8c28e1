"""Read many files in other processes. With a small model, or on a GPU, reading takes longer than translating."""

import itertools
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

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


def listen_ahead(files: Sequence[Audio], card: ModelCard, cutting: Cutting, ahead: int) -> Iterator[Piece | End]:
    """What `listen` yields. The readers take the files in turn, and hold about `ahead` clips' worth between them."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if cores == 1 or not (readers := min(cores, _MOST_READERS, len(files) // _FEWEST_FILES)):
        yield from listen(files, None, card, cutting)
        return
    messages = math.ceil(ahead / readers / _CLIPS_IN_MESSAGE)
    shares = [_Share(files[number::readers], card, cutting) for number in range(readers)]
    loaders = [DataLoader(share, None, num_workers=1, collate_fn=list, prefetch_factor=messages) for share in shares]
    streams = [itertools.chain.from_iterable(iter(loader)) for loader in loaders]
    for stream in itertools.islice(itertools.cycle(streams), len(files)):
        while isinstance(part := next(stream), Piece):
            yield part
        yield part
