"""The optimisers' step: skipped where the gradient is not finite and, if wanted, shared out among the workers."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.utils._pytree import tree_map_only

from tolmach.config import Training
from tolmach.core.gradients import is_distributed
from tolmach.core.model import Model
from tolmach.core.muon import Muon


def _optimisers(model: Model, settings: Training, dtype: torch.dtype) -> list[tuple[torch.optim.Optimizer, float]]:
    """Each with its share of the learning rate."""

    def adam(parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            parameters, betas=(0.9, settings.beta2), weight_decay=settings.weight_decay, fused=True
        )

    parts, (gentle, share) = [model.encoder, model.decoder.blocks] if settings.optimiser == "muon" else [], model.gentle
    layers = (layer for part in parts for layer in part.modules() if type(layer) is nn.Linear)
    hidden = [layer.weight for layer in layers if layer.weight.requires_grad]
    taken = {*hidden, *gentle}
    rest = adam(parameter for parameter in model.parameters() if parameter.requires_grad and parameter not in taken)
    muon = [(Muon(hidden, settings.weight_decay, dtype), 1.0)] if hidden else []
    return [(rest, 1.0), *muon, *([(adam(gentle), share)] if gentle else [])]


def _dealt(parameters: list[nn.Parameter], workers: int) -> list[list[nn.Parameter]]:
    """Whole parameters for each worker, in nearly equal amounts."""
    shares: list[list[nn.Parameter]] = [[] for _ in range(workers)]
    for parameter in sorted(parameters, key=lambda parameter: -parameter.numel()):
        min(shares, key=lambda share: sum(each.numel() for each in share)).append(parameter)
    return shares


class Updater:
    """When `sharded`, a worker updates its own share of the parameters, and so holds state for those alone.

    Its `state` is the same either way, so a checkpoint serves any number of workers.
    """

    def __init__(self, model: Model, settings: Training, dtype: torch.dtype, sharded: bool) -> None:
        self.optimisers, self._rates = zip(*_optimisers(model, settings, dtype), strict=True)
        learnt = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._shares = _dealt(learnt, distributed.get_world_size()) if sharded and is_distributed() else []
        self._hosts: Any = distributed.new_group(backend="gloo") if self._shares else None  # NCCL would gather on a GPU
        own = set(self._shares[distributed.get_rank()] if self._shares else learnt)
        self._all = [optimiser.param_groups[0]["params"] for optimiser in self.optimisers]
        self._own = [{number: p for number, p in enumerate(parameters) if p in own} for parameters in self._all]

    def step(self, rate: float, faulty: Tensor) -> None:
        """`faulty` is 0, or 1 to leave the weights and the state as they are."""
        for optimiser, factor, every, own in zip(self.optimisers, self._rates, self._all, self._own, strict=True):
            optimiser.param_groups[0].update(lr=rate * factor, params=list(own.values()))
            optimiser.found_inf = faulty
            if not isinstance(optimiser, Muon) or not faulty:  # fused Adam reads `found_inf` without the host
                optimiser.step()
            optimiser.param_groups[0]["params"] = every
        with torch.no_grad():
            for owner, share in enumerate(self._shares):
                if learning := [parameter for parameter in share if parameter.requires_grad]:
                    distributed.broadcast(values := nn.utils.parameters_to_vector(learning), owner)
                    parts = values.split([parameter.numel() for parameter in learning])
                    torch._foreach_copy_(learning, list(map(Tensor.view_as, parts, learning)))  # type: ignore[arg-type]

    def state(self) -> list[dict[str, Any]]:
        """Every worker must call this. It is whole on the first."""
        states = [optimiser.state_dict() for optimiser in self.optimisers]
        if self._shares:
            parts: list[Any] = [[] for _ in self._shares]
            own = tree_map_only(Tensor, Tensor.cpu, [state["state"] for state in states])
            distributed.gather_object(own, parts if distributed.get_rank() == 0 else None, 0, self._hosts)
            for part in parts:
                for state, more in zip(states, part, strict=False):
                    state["state"] = state["state"] | more
        return states

    def restore(self, states: list[dict[str, Any]]) -> None:
        for optimiser, own, saved in zip(self.optimisers, self._own, states, strict=True):
            optimiser.load_state_dict(saved | {"state": {n: each for n, each in saved["state"].items() if n in own}})
