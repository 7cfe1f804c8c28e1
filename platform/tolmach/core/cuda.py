"""Keep a GPU busy: copy batches to it beside its work, fuse small kernels, and replay each pass as one CUDA graph.

Python needs longer to launch a pass's two thousand kernels than the GPU needs to run them.
"""

import collections
import warnings
from collections.abc import Callable, Hashable

import torch

from tolmach.core.batch import Pass, Tensors
from tolmach.core.graphs import Recorder
from tolmach.core.layers import Block, Halving
from tolmach.core.loss import Criterion, surprise
from tolmach.core.model import Model

_PASSES_AHEAD = 4  # bounds the pinned memory that waits for the GPU
_MOST_GRAPHS = 400


def compile_parts(model: Model) -> Criterion:
    """Fuse all that lies between the matrix products. Blocks of one kind share their kernels, whatever the shapes."""
    from torch.fx.experimental import _config

    _config.use_duck_shape = False  # or sizes that happen to be equal in the first pass would have to stay so
    warnings.filterwarnings("ignore", r"\s*Online softmax is disabled")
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
    """Runs regular passes. A shape is recorded when it comes for the second time, and replayed from then on.

    `scale` is the most inputs that a state is made of.
    """

    def __init__(self, scale: int) -> None:
        self.graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Pass]] = {}
        self._scale, self._recorder = scale, Recorder()
        self._seen: set[Hashable] = set()
        self._inputs: dict[int, torch.Tensor] = {}  # by size: these are too large for each graph to have its own

    def forget(self) -> None:
        """Call this when other parameters are to learn: neither graphs nor compiled code notice that."""
        self.graphs.clear()
        self._seen.clear()
        torch.compiler.reset()

    def run(self, work: Callable[[Pass], None], rows: Pass) -> None:
        """`work` is always the same, and leaves its results in tensors that never move."""
        shape = (len(rows.tensors.frames), rows.speech, rows.text)
        graph, fixed = self.graphs.get(shape) or (None, self._room_for(rows))
        for room, tensor in zip(fixed.tensors[:-1], rows.tensors, strict=False):  # all but the transcripts
            room[: len(tensor)].copy_(tensor)
        if not graph and shape in self._seen and len(self.graphs) < _MOST_GRAPHS:
            with self._recorder.recording() as graph:
                work(fixed)
            self.graphs[shape] = graph, fixed
        self._seen.add(shape)
        if graph:
            graph.replay()
        else:
            with self._recorder.rehearsing():
                work(fixed)

    def _room_for(self, rows: Pass) -> Pass:
        inputs, *others = rows.tensors
        if (size := rows.speech.positions * self._scale) not in self._inputs:
            self._inputs[size] = inputs.new_zeros(size, *inputs.shape[1:])
        return rows._replace(tensors=Tensors(self._inputs[size], *map(torch.empty_like, others)))
