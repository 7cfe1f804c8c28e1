"""Keep a GPU busy: copy batches to it beside its work, fuse small kernels, and replay each pass as one CUDA graph.

Python needs longer to launch a pass's two thousand kernels than the GPU needs to run them.
"""

import collections
from collections.abc import Callable, Hashable

import torch

from tolmach.core.batch import Pass, Tensors
from tolmach.core.layers import Block, Halving
from tolmach.core.loss import Criterion, surprise
from tolmach.core.model import Model

_PASSES_AHEAD = 16  # bounds the pinned memory that waits for the GPU
_MOST_GRAPHS = 400


def compile_parts(model: Model) -> Criterion:
    """Fuse all that lies between the matrix products. Blocks of one kind share their kernels, whatever the shapes."""
    from torch.fx.experimental import _config

    _config.use_duck_shape = False  # or sizes that happen to be equal in the first pass would have to stay so
    for part in model.modules():
        if isinstance(part, Block | Halving):
            part.compile(dynamic=True)
    return torch.compile(surprise, dynamic=True)


class Uploader:
    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()
        self._reached: collections.deque[torch.cuda.Event] = collections.deque()

    def __call__(self, rows: Pass) -> Pass:
        work = torch.cuda.current_stream()
        self._reached.append(work.record_event())
        if len(self._reached) > _PASSES_AHEAD:
            self._reached.popleft().synchronize()
        with torch.cuda.stream(self._stream):
            tensors = Tensors(*(tensor.pin_memory().cuda(non_blocking=True) for tensor in rows.tensors))
        work.wait_stream(self._stream)
        for tensor in tensors:
            tensor.record_stream(work)
        return rows._replace(tensors=tensors)


class Replayer:
    """Calls `work` on regular passes. It is captured when a shape comes for the second time, and then replayed.

    `work` must leave its results in tensors that never move. `scale` is the most inputs that a state is made of.
    """

    def __init__(self, work: Callable[[Pass], None], scale: int) -> None:
        self._work, self._scale = work, scale
        self._pool = torch.cuda.graph_pool_handle()
        self._seen: set[Hashable] = set()
        self.graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Pass]] = {}

    def __call__(self, rows: Pass) -> None:
        shape = (len(rows.tensors.frames), rows.speech, rows.text)
        graph, fixed = self.graphs.get(shape) or (None, self._room_for(rows))
        for room, tensor in zip(fixed.tensors[:-1], rows.tensors, strict=False):  # all but the transcripts
            room[: len(tensor)].copy_(tensor)
        if not graph and shape in self._seen and len(self.graphs) < _MOST_GRAPHS:
            graph = torch.cuda.CUDAGraph()
            # Other threads, such as NCCL's watchdog, go on calling CUDA meanwhile.
            with torch.cuda.graph(graph, self._pool, capture_error_mode="thread_local"):
                self._work(fixed)
            self.graphs[shape] = graph, fixed
        self._seen.add(shape)
        if graph:
            graph.replay()
        else:
            self._work(fixed)

    def _room_for(self, rows: Pass) -> Pass:
        inputs, *others = rows.tensors
        room = inputs.new_zeros(rows.speech.positions * self._scale, *inputs.shape[1:])
        return rows._replace(tensors=Tensors(room, *map(torch.empty_like, others)))
