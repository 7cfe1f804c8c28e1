"""The training step, the same on one worker and on many."""

import functools
import gc
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.utils.checkpoint
from torch import Tensor

from tolmach.config import Precision, Training
from tolmach.core.batch import Batch, Pass, halves, merged, pack
from tolmach.core.cpu import fast_products, keep_memory
from tolmach.core.cuda import Replayer, Uploader, compile_parts
from tolmach.core.dropout import QUIET, Noise
from tolmach.core.gradients import Gradients, add_over_workers
from tolmach.core.layers import Block
from tolmach.core.loss import Criterion, Losses, losses, surprise
from tolmach.core.model import Model, has_flash
from tolmach.core.update import Updater

_NARROWEST_FOR_BF16 = 256
_FEWEST_FRAMES_TO_COMPILE = 10**9  # compiling takes about a minute
_SHARE_OF_FREE_MEMORY = 0.55
_SHARE_AFTER_RUNNING_OUT = 0.75  # of the frames in the pass that failed


class Thrift(NamedTuple):
    """Ways to save memory at some cost in time. They leave the weights as they would be."""

    shard_optimiser: bool = False
    recompute: bool = False


LAVISH = Thrift()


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
    wide = model.widest >= _NARROWEST_FOR_BF16
    return wide and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error)


def _recompute(model: Model) -> None:
    """Keep only each block's input for the backward pass."""

    def again(forward: Callable[..., Tensor], *arguments: Any, **named: Any) -> Tensor:
        if not torch.is_grad_enabled():
            return forward(*arguments, **named)
        return torch.utils.checkpoint.checkpoint(forward, *arguments, use_reentrant=False, **named)

    for block in model.modules():
        if isinstance(block, Block):
            block.forward = functools.partial(again, block.forward)  # type: ignore[method-assign]


class Learner:
    """A model, its optimisers and the number of steps taken: all the state that training has."""

    def __init__(
        self,
        model: Model,
        settings: Training,
        precision: Precision,
        seed: int,
        rank: int = 0,
        merges: bool = False,
        thrift: Thrift = LAVISH,
    ) -> None:
        """With `merges`, a GPU takes as many of a step's batches in one pass as its memory allows."""
        self.model, self.settings, self.step = model, settings, 0
        self.weights = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
        self._freezable = [parameter for parameter in model.freezable.parameters() if parameter.requires_grad]
        self.bf16 = _gains_from_bf16(model) if precision == "auto" else precision == "bf16"
        self.updater = Updater(model, settings, torch.bfloat16 if self.bf16 else torch.float32, thrift.shard_optimiser)
        # Steps whose gradient was not finite: all of them, those just now in a row, and the longest such run.
        self.skipped, self.skipping, self.longest_skip = torch.zeros(3, device=model.device)
        self.most_frames = math.inf  # in a pass; lowered whenever memory runs out
        self._gradients = Gradients(list(self.weights.values()))
        self._sums = torch.zeros(len(Losses._fields), device=model.device)
        self._noise = Noise(settings.dropout, settings.dropout if settings.inner_dropout else 0.0)
        self._seed = [seed, rank]
        self._upload = Uploader() if model.device.type == "cuda" else lambda rows: rows
        self._criterion: Criterion = surprise
        self._frozen, self._memory = False, 0.0
        if model.device.type == "cpu":
            keep_memory()
        self.replayer: Replayer | None = None
        if thrift.recompute:  # it saves and restores the random state, which a CUDA graph cannot
            _recompute(model)
        # CTC's loss waits for the host, as do the models that read samples.
        elif self.bf16 and has_flash(model.device) and not model.ctc and type(model) is Model:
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
            for parameter in self._freezable:
                parameter.requires_grad_(not self._frozen)
            if self.replayer:
                self.replayer.forget()
        self._add_all(merged(model, batches, self._memory) if self._memory else batches)
        self._gradients.exchange()
        total = self._total()
        norm = self._gradients.norm() / total.tokens
        # One pass both divides by the global batch's tokens and clips.
        self._gradients.scale((settings.clip_norm / (norm + 1e-6)).clamp(max=1) / total.tokens)
        faulty = (norm + total.smoothed).isfinite().logical_not().float()  # the same on every worker
        self.updater.step(learning_rate(settings, self.step), faulty)
        self.step += 1
        self.skipped += faulty
        self.skipping.add_(1).mul_(faulty)
        self.longest_skip.clamp_(min=self.skipping)
        measures = {"loss": total.smoothed / total.tokens, "nll": total.nll / total.tokens, "gradient_norm": norm}
        return measures | ({"ctc": total.ctc / total.tokens} if model.ctc else {})

    @torch.no_grad()
    def measure(self, batches: Sequence[Batch]) -> Tensor:
        """The negative log-likelihood of a token, over every worker's batches."""
        with torch.compiler.set_stance("force_eager"):
            self._add_all(batches)
        total = self._total()
        return total.nll / total.tokens

    def _add_all(self, batches: Sequence[Batch]) -> None:
        """Where memory runs out, begin again in smaller passes: the failed one may have left half a gradient."""
        learning = torch.is_grad_enabled()
        while True:
            self._sums.zero_()
            if learning:
                self._gradients.clear()
            for number, batch in enumerate(self._cut(batches)):
                try:
                    self._seed_dropout(number)
                    if self.replayer and learning:
                        self.replayer.run(self._add, self._upload(pack(self.model, batch, regular=True)))
                    else:
                        self._add(self._upload(pack(self.model, batch)))
                except (MemoryError, RuntimeError) as error:
                    if not is_out_of_memory(error) or len(halves(batch)) == 1:
                        raise
                    self.most_frames = len(batch.features) * _SHARE_AFTER_RUNNING_OUT
                    break
            else:
                return
            if self.replayer:  # the failed pass filled its pool, which nothing else can draw on
                torch.cuda.synchronize()
                self.replayer = Replayer(2**self.model.shape.convolutions)
                gc.collect()
            torch.cuda.empty_cache()

    def _cut(self, batches: Sequence[Batch]) -> Iterator[Batch]:
        for batch in batches:
            parts = halves(batch) if len(batch.features) > self.most_frames else [batch]
            yield from self._cut(parts) if len(parts) > 1 else parts

    def _add(self, rows: Pass) -> None:
        """Add a pass's losses to the sums and, when learning, its gradients to the others."""
        learning, settings = torch.is_grad_enabled(), self.settings
        with fast_products(self.model.device, self.model.widest):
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
