"""A model's gradients, and their sum over workers."""

import functools
from dataclasses import dataclass, field

import torch
from torch import Tensor, distributed, nn

_PIECE_VALUES = 2**23


def is_distributed() -> bool:
    return distributed.is_initialized() and distributed.get_world_size() > 1


def add_over_workers(tensor: Tensor) -> None:
    if is_distributed():
        distributed.all_reduce(tensor)


@dataclass
class _Piece:
    """Neighbouring parameters, whose gradients are exchanged together."""

    parameters: list[nn.Parameter]
    values: Tensor
    # An external event is also recorded when a CUDA graph that holds it is replayed.
    done: torch.cuda.Event | None = None
    awaited: set[int] = field(default_factory=set)


class Gradients:
    """They lie in one buffer that never moves. On GPUs a piece is exchanged while the backward pass goes on."""

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        sizes = [parameter.numel() for parameter in parameters]
        self._values = parameters[0].new_zeros(sum(sizes))
        self._views = {p: part.view_as(p) for p, part in zip(parameters, self._values.split(sizes), strict=True)}
        overlaps = self._values.is_cuda and is_distributed()
        self._stream = torch.cuda.Stream() if overlaps else None
        self._pieces: list[_Piece] = []
        first = 0
        for last in range(1, len(sizes) + 1):
            if last == len(sizes) or sum(sizes[first:last]) >= _PIECE_VALUES:
                piece = _Piece(parameters[first:last], self._values[sum(sizes[:first]) : sum(sizes[:last])])
                self._pieces.insert(0, piece)  # in the order of the backward pass
                first = last
                if overlaps:
                    piece.done = torch.cuda.Event(external=True)
                    for parameter in piece.parameters:
                        parameter.register_post_accumulate_grad_hook(functools.partial(_arrived, piece))

    def clear(self) -> None:
        """Begin a step. A frozen parameter gets no gradient, so that optimisers pass it by."""
        self._values.zero_()
        for parameter, view in self._views.items():
            if parameter.requires_grad == (parameter.grad is None):
                parameter.grad = view if parameter.requires_grad else None
        for piece in self._pieces:
            if piece.done:
                piece.done.record()  # for a worker that has no rows in this step

    def add(self, loss: Tensor) -> None:
        watched = [piece for piece in self._pieces if piece.done]
        for piece in watched:
            piece.awaited = {id(parameter) for parameter in piece.parameters if parameter.requires_grad}
        loss.backward()
        if any(piece.awaited for piece in watched):
            raise RuntimeError("a parameter got no gradient, so its piece would be exchanged too early")

    def exchange(self) -> None:
        """Replace the gradients by their sum over all workers."""
        for piece in self._pieces:
            if any(parameter.requires_grad for parameter in piece.parameters):
                if self._stream and piece.done:
                    self._stream.wait_event(piece.done)
                with torch.cuda.stream(self._stream):
                    add_over_workers(piece.values)
        if self._stream:
            torch.cuda.current_stream().wait_stream(self._stream)

    def norm(self) -> Tensor:
        # One sum over the whole buffer would lose digits on a CPU.
        return nn.utils.get_total_norm(list(self._views.values()), foreach=True)

    def scale(self, factor: Tensor) -> None:
        self._values.mul_(factor)


def _arrived(piece: _Piece, parameter: Tensor) -> None:
    piece.awaited.discard(id(parameter))
    if piece.done and not piece.awaited:
        piece.done.record()
