"""Checkpoints: when they fall, what they hold, and their average."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_map_only

from tolmach.config import Training
from tolmach.core.loop import Learner

FORMAT = 1

State = dict[str, Any]


def is_due(settings: Training, step: int) -> bool:
    """Checkpoints are counted back from the last step, so that the averaged ones are evenly spaced."""
    apart = min(settings.checkpoint_every, settings.steps // settings.checkpoints)
    return (settings.steps - step) % max(1, apart) == 0


def state_of(learner: Learner, dev_nll: float | None, wanted: bool = True) -> State | None:
    """A copy on the host, which further steps leave alone. Every worker must call this, and the first gets it."""
    optimisers = learner.updater.state()
    if not wanted:
        return None
    state = {"step": learner.step, "model": learner.weights, "optimisers": optimisers, "dev_nll": dev_nll}
    copied = tree_map_only(Tensor, lambda tensor: tensor.detach().to("cpu", copy=True), state)
    return {"format": FORMAT, "skipped": int(learner.skipped), **copied}


def assign(learner: Learner, weights: dict[str, Tensor]) -> None:
    for name, parameter in learner.weights.items():
        parameter.detach().copy_(weights[name])


def restore(learner: Learner, state: State) -> None:
    assign(learner, state["model"])
    learner.updater.restore(state["optimisers"])
    learner.step = state["step"]
    learner.skipped.fill_(state.get("skipped", 0))


def average(states: Iterable[State]) -> dict[str, Tensor]:
    """The mean of the checkpoints' weights."""
    total, count = dict[str, Tensor](), 0
    for state in states:
        total = {name: total[name].add_(own) if count else own for name, own in state["model"].items()}
        count += 1
    return {name: weights / count for name, weights in total.items()}
