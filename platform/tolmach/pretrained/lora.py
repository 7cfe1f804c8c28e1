"""LoRA (Hu et al. 2021): a model's weights stay as they are, and each layer's matrices get a change of low rank."""

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from tolmach.core.layers import Block
from tolmach.core.model import Model

_SCALE = 2  # alpha over the rank


class _Change(nn.Module):
    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        bound = layer.in_features**-0.5
        self.down = nn.Parameter(torch.empty(rank, layer.in_features).uniform_(-bound, bound))
        self.up = nn.Parameter(torch.zeros(layer.out_features, rank))

    def forward(self, weight: Tensor) -> Tensor:
        return torch.addmm(weight, self.up, self.down, alpha=_SCALE)


def attach(model: Model, rank: int) -> None:
    model.requires_grad_(False)
    blocks = [part for part in model.modules() if isinstance(part, Block)]
    for layer in [part for block in blocks for part in block.modules() if isinstance(part, nn.Linear)]:
        parametrize.register_parametrization(layer, "weight", _Change(layer, rank))


def merge(model: Model) -> None:
    for layer in [part for part in model.modules() if parametrize.is_parametrized(part)]:
        parametrize.remove_parametrizations(layer, "weight")
