"""The training step, the same on one worker and on many."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, distributed

from tolmach.config import Precision, Training
from tolmach.core.layers import Noise
from tolmach.core.loss import Batch, Losses, losses
from tolmach.core.model import QUIET, Model
from tolmach.core.muon import Muon

_NARROWEST_FOR_BF16 = 256


def learning_rate(settings: Training, step: int) -> float:
    """The rate of the update that follows `step` finished ones."""
    if step < settings.warmup:
        return settings.learning_rate * step / settings.warmup
    if settings.decay == "linear":
        return settings.learning_rate * (settings.steps - step) / (settings.steps - settings.warmup)
    return settings.learning_rate * math.sqrt(max(1, settings.warmup) / max(1, step))


def _gains_from_bf16(model: Model) -> bool:
    """Without instructions for it, bf16 is far slower than fp32."""
    if model.device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    # A CPU compiles a bf16 kernel for each new batch shape, which costs a narrow model more than bf16 saves.
    wide = model.decoder.embedding.embedding_dim >= _NARROWEST_FOR_BF16
    return wide and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def add_over_workers(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its sum over all workers, in one exchange."""
    if distributed.is_initialized() and distributed.get_world_size() > 1:
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(total.view_as(tensor))


def _optimisers(model: Model, settings: Training, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
    parts = [model.encoder, model.decoder.blocks] if settings.optimiser == "muon" else []
    hidden = [layer.weight for part in parts for layer in part.modules() if isinstance(layer, torch.nn.Linear)]
    taken = set(hidden)
    rest = [parameter for parameter in model.parameters() if parameter not in taken]
    adam = torch.optim.AdamW(rest, betas=(0.9, settings.beta2), weight_decay=settings.weight_decay, fused=True)
    return [adam, Muon(hidden, settings.weight_decay, dtype)] if hidden else [adam]


class Learner:
    """A model, its optimisers and the number of steps taken: all the state that training has."""

    def __init__(self, model: Model, settings: Training, precision: Precision, seed: int, rank: int = 0) -> None:
        self.model, self.settings, self.step = model, settings, 0
        self.bf16 = _gains_from_bf16(model) if precision == "auto" else precision == "bf16"
        self.optimisers = _optimisers(model, settings, torch.bfloat16 if self.bf16 else torch.float32)
        self._parameters = list(model.parameters())
        self._noise = Noise(settings.dropout, settings.dropout if settings.inner_dropout else 0.0)
        self._seed = [seed, rank]

    def learn(self, batches: Sequence[Batch]) -> dict[str, Tensor]:
        """Take a step on this worker's part of the global batch, which may be empty. Returns the step's measures."""
        settings, model = self.settings, self.model
        self._seed_dropout()
        if settings.freeze_encoder:
            model.encoder.requires_grad_(self.step >= settings.freeze_encoder)
        for optimiser in self.optimisers:
            optimiser.zero_grad()
        sums = self._run(batches, self._noise)
        gradients = self._gradients()
        add_over_workers([sums, *gradients])
        total = Losses(*sums)
        norm = torch.nn.utils.get_total_norm(gradients, foreach=True) / total.tokens
        # One pass both divides by the global batch's tokens and clips.
        torch._foreach_mul_(gradients, (settings.clip_norm / (norm + 1e-6)).clamp(max=1) / total.tokens)
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate(settings, self.step)
            optimiser.step()
        self.step += 1
        measures = {"loss": total.smoothed / total.tokens, "nll": total.nll / total.tokens, "gradient_norm": norm}
        return measures | ({"ctc": total.ctc / total.tokens} if model.ctc else {})

    @torch.no_grad()
    def measure(self, batches: Sequence[Batch]) -> Tensor:
        """The negative log-likelihood of a token, over every worker's batches."""
        sums = self._run(batches, QUIET)
        add_over_workers([sums])
        total = Losses(*sums)
        return total.nll / total.tokens

    def _run(self, batches: Sequence[Batch], noise: Noise) -> Tensor:
        """Add up the batches' losses and, when learning, their gradients."""
        sums = torch.zeros(len(Losses._fields), device=self.model.device)
        for batch in batches:
            with torch.autocast(self.model.device.type, torch.bfloat16, enabled=self.bf16):
                loss = losses(self.model, batch, self.settings.label_smoothing, noise)
            if torch.is_grad_enabled():
                (loss.smoothed + self.settings.ctc_weight * loss.ctc).backward()
            sums += torch.stack(loss).detach()
        return sums

    def _seed_dropout(self) -> None:
        """Dropout follows from the step's number, so a checkpoint needs no random state."""
        device = self.model.device
        generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
        generator.manual_seed(int(np.random.SeedSequence([*self._seed, self.step]).generate_state(1)[0]))

    def _gradients(self) -> list[Tensor]:
        gradients = []
        for parameter in self._parameters:
            if parameter.requires_grad:
                if parameter.grad is None:
                    parameter.grad = torch.zeros_like(parameter)
                gradients.append(parameter.grad)
        return gradients
