"""Checkpoints: when they fall, what they hold, and their average."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from tolmach.config import Training
from tolmach.core.loop import Learner
from tolmach.errors import check_format

FORMAT = 1


def is_due(settings: Training, step: int) -> bool:
    """Checkpoints are counted back from the last step, so that the averaged ones are evenly spaced."""
    return (settings.steps - step) % max(1, min(settings.checkpoint_every, settings.steps // 10)) == 0


def path_of(folder: Path, step: int) -> Path:
    return folder / f"checkpoint-{step}.pt"


def saved_steps(folder: Path) -> list[int]:
    return sorted(int(path.stem.removeprefix("checkpoint-")) for path in folder.glob("checkpoint-*.pt"))


def kept_steps(folder: Path, settings: Training) -> list[int]:
    """The checkpoints that the final model would be the mean of, if training ended now."""
    steps = saved_steps(folder)
    if settings.keep == "best":
        return [min(steps, key=lambda step: _load(path_of(folder, step))["dev_nll"])]
    return steps[-settings.average :]


def save(learner: Learner, path: Path, dev_nll: float | None) -> None:
    optimisers = [optimiser.state_dict() for optimiser in learner.optimisers]
    state = {"step": learner.step, "model": learner.model.state_dict(), "optimisers": optimisers, "dev_nll": dev_nll}
    with path.open("wb") as file:
        torch.save({"format": FORMAT, **state}, file)


def restore(learner: Learner, path: Path) -> None:
    state = _load(path)
    learner.model.load_state_dict(state["model"])
    for optimiser, saved in zip(learner.optimisers, state["optimisers"], strict=True):
        optimiser.load_state_dict(saved)
    learner.step = state["step"]


def average(paths: Sequence[Path]) -> dict[str, Tensor]:
    """The mean of the checkpoints' weights."""
    total = _load(paths[0])["model"]
    for path in paths[1:]:
        for name, weights in _load(path)["model"].items():
            total[name] += weights
    return {name: weights / len(paths) for name, weights in total.items()}


def _load(path: Path) -> dict[str, Any]:
    state = torch.load(path, map_location="cpu", weights_only=True)
    check_format(path, state["format"], FORMAT)
    return state
