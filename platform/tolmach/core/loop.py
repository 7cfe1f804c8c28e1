"""The training step, the same on one worker and on many."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tolmach.config import Precision, Training
from tolmach.core.batch import Batch, Pass, merged, pack
from tolmach.core.cuda import Replayer, Uploader, compile_parts
from tolmach.core.dropout import QUIET, Noise
from tolmach.core.gradients import Gradients, add_over_workers
from tolmach.core.loss import Criterion, Losses, losses, surprise
from tolmach.core.model import Model, has_flash
from tolmach.core.muon import Muon

_NARROWEST_FOR_BF16 = 256
_FEWEST_FRAMES_TO_COMPILE = 10**9  # compiling takes about a minute
_SHARE_OF_FREE_MEMORY = 0.55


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
    wide = model.shape.width >= _NARROWEST_FOR_BF16
    return wide and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def _optimisers(model: Model, settings: Training, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
    parts = [model.encoder, model.decoder.blocks] if settings.optimiser == "muon" else []
    hidden = [layer.weight for part in parts for layer in part.modules() if isinstance(layer, torch.nn.Linear)]
    taken = set(hidden)
    rest = [parameter for parameter in model.parameters() if parameter not in taken]
    adam = torch.optim.AdamW(rest, betas=(0.9, settings.beta2), weight_decay=settings.weight_decay, fused=True)
    return [adam, Muon(hidden, settings.weight_decay, dtype)] if hidden else [adam]


class Learner:
    """A model, its optimisers and the number of steps taken: all the state that training has."""

    def __init__(
        self, model: Model, settings: Training, precision: Precision, seed: int, rank: int = 0, merges: bool = False
    ) -> None:
        """With `merges`, a GPU takes as many of a step's batches in one pass as its memory allows."""
        self.model, self.settings, self.step = model, settings, 0
        self.bf16 = _gains_from_bf16(model) if precision == "auto" else precision == "bf16"
        self.optimisers = _optimisers(model, settings, torch.bfloat16 if self.bf16 else torch.float32)
        self._gradients = Gradients(model)
        self._sums = torch.zeros(len(Losses._fields), device=model.device)
        self._noise = Noise(settings.dropout, settings.dropout if settings.inner_dropout else 0.0)
        self._seed = [seed, rank]
        self._upload = Uploader() if model.device.type == "cuda" else lambda rows: rows
        self._criterion: Criterion = surprise
        self._frozen, self._memory = False, 0.0
        self.replayer: Replayer | None = None
        if self.bf16 and has_flash(model.device) and not model.ctc:  # CTC's loss waits for the host
            self.replayer = Replayer(2**model.shape.convolutions)
            if settings.steps * settings.batch_frames >= _FEWEST_FRAMES_TO_COMPILE:
                self._criterion = compile_parts(model)
            if merges:
                moments = 2 * sum(parameter.nbytes for parameter in model.parameters())
                self._memory = _SHARE_OF_FREE_MEMORY * (torch.cuda.mem_get_info()[0] - moments)

    def learn(self, batches: Sequence[Batch]) -> dict[str, Tensor]:
        """Take a step on this worker's part of the global batch, which may be empty. Returns the step's measures."""
        settings, model = self.settings, self.model
        if self._frozen != (self.step < settings.freeze_encoder):
            self._frozen = not self._frozen
            model.encoder.requires_grad_(not self._frozen)
            if self.replayer:
                self.replayer.forget()
        self._gradients.clear()
        self._sums.zero_()
        for number, batch in enumerate(merged(model, batches, self._memory) if self._memory else batches):
            self._seed_dropout(number)
            if self.replayer:
                self.replayer.run(self._add, self._upload(pack(model, batch, regular=True)))
            else:
                self._add(self._upload(pack(model, batch)))
        self._gradients.exchange()
        total = self._total()
        norm = self._gradients.norm() / total.tokens
        # One pass both divides by the global batch's tokens and clips.
        self._gradients.scale((settings.clip_norm / (norm + 1e-6)).clamp(max=1) / total.tokens)
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate(settings, self.step)
            optimiser.step()
        self.step += 1
        measures = {"loss": total.smoothed / total.tokens, "nll": total.nll / total.tokens, "gradient_norm": norm}
        return measures | ({"ctc": total.ctc / total.tokens} if model.ctc else {})

    @torch.no_grad()
    def measure(self, batches: Sequence[Batch]) -> Tensor:
        """The negative log-likelihood of a token, over every worker's batches."""
        self._sums.zero_()
        with torch.compiler.set_stance("force_eager"):
            for batch in batches:
                self._add(self._upload(pack(self.model, batch)))
        total = self._total()
        return total.nll / total.tokens

    def _add(self, rows: Pass) -> None:
        """Add a pass's losses to the sums and, when learning, its gradients to the others."""
        learning, settings = torch.is_grad_enabled(), self.settings
        with torch.autocast(self.model.device.type, torch.bfloat16, enabled=self.bf16):
            noise = self._noise if learning else QUIET
            loss = losses(self.model, rows, settings.label_smoothing, noise, self._criterion)
        if learning:
            self._gradients.add(loss.smoothed + settings.ctc_weight * loss.ctc)
        self._sums += torch.stack(loss).detach()

    def _total(self) -> Losses:
        add_over_workers(self._sums)
        return Losses(*self._sums)

    def _seed_dropout(self, number: int) -> None:
        """Dropout follows from the numbers of the step and the pass, so a checkpoint needs no random state."""
        device = self.model.device
        generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
        generator.manual_seed(int(np.random.SeedSequence([*self._seed, self.step, number]).generate_state(1)[0]))
