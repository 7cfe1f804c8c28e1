"""Train one stage from its latest checkpoint to its final model."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from tolmach import artifacts
from tolmach.config import Precision, Training
from tolmach.core import checkpoint
from tolmach.core.batch import Batch
from tolmach.core.gradients import add_over_workers
from tolmach.core.loop import Learner, learning_rate
from tolmach.core.model import Model
from tolmach.errors import InputError
from tolmach.loader import Loader
from tolmach.modelcard import ModelCard
from tolmach.saved import load_weights, save_model
from tolmach.vocab import Vocabulary
from tolmach.workers.seat import Seat

MODEL_FOLDER = "model"
_DEV_STEPS = 4  # unless it chooses the checkpoint, the dev loss is measured on a fixed sample of this many steps' rows
_EARLY_REPORTS = (1, 2, 4, 8, 16, 32, 64)  # so that a slow job soon knows how long it will take


@dataclass(frozen=True)
class Fit:
    folder: Path
    start: int  # the step to go on from: 0, or that of a checkpoint
    card: ModelCard
    vocabulary: Vocabulary
    settings: Training
    precision: Precision
    seed: int
    encoder: Path | None = None  # a model whose encoder this one starts from
    takes_ctc: bool = False  # from that model too
    dev: Loader | None = None
    merges: bool = False  # a GPU may join a step's batches into larger passes

    def __call__(self, seat: Seat, steps: Iterable[Sequence[Batch]]) -> None:
        """Learn from this worker's batches for each step from `start` on.

        The first worker does all the writing, and reports (steps done, the means since its last report).
        """
        settings, learner = self.settings, self._learner(seat)
        most = math.inf if settings.keep == "best" else _DEV_STEPS * settings.batch_frames
        dev = self.dev.sample(seat.rank, seat.workers, most) if self.dev else []
        meter = _Meter()
        for batches in steps:
            meter.fetched(batches)
            meter.learnt(learner.learn(batches))
            step, saving = learner.step, checkpoint.is_due(settings, learner.step)
            if saving or step - self.start in _EARLY_REPORTS or step % min(100, settings.steps // 100 + 1) == 0:
                measures = meter.read() | {"learning_rate": learning_rate(settings, step - 1)}
                if saving and self.dev:
                    measures["dev_nll"] = learner.measure(dev).item()
                if saving and seat.rank == 0:
                    self._save(learner, measures.get("dev_nll"))
                if seat.rank == 0:
                    seat.report((step, measures))
        if learner.step != settings.steps:
            raise RuntimeError(f"the batches ended at step {learner.step} of {settings.steps}")
        if seat.rank == 0:
            last = checkpoint.kept_steps(self.folder, settings)
            weights = checkpoint.average([checkpoint.path_of(self.folder, step) for step in last])
            save_model(self.folder / MODEL_FOLDER, self.card, self.vocabulary, weights)

    def _learner(self, seat: Seat) -> Learner:
        torch.manual_seed(self.seed)
        model = Model(self.card.architecture, len(self.vocabulary), self.card.ctc_tokens)
        if self.encoder and not self.start:
            taken = ("encoder.", "ctc.") if self.takes_ctc else "encoder."
            pretrained = {
                name: weights for name, weights in load_weights(self.encoder).items() if name.startswith(taken)
            }
            model.load_state_dict({name: pretrained.get(name, own) for name, own in model.state_dict().items()})
        learner = Learner(model.to(seat.device), self.settings, self.precision, self.seed, seat.rank, self.merges)
        if self.start:
            checkpoint.restore(learner, checkpoint.path_of(self.folder, self.start))
        return learner

    def _save(self, learner: Learner, dev_nll: float | None) -> None:
        with artifacts.replacing(checkpoint.path_of(self.folder, learner.step)) as scratch:
            checkpoint.save(learner, scratch, dev_nll)
        for step in {*checkpoint.saved_steps(self.folder)} - {
            learner.step,
            *checkpoint.kept_steps(self.folder, self.settings),
        }:
            checkpoint.path_of(self.folder, step).unlink()


class _Meter:
    """Keeps measures on the device between reports, so that a step never waits for them."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._steps: list[dict[str, Tensor]] = []
        self._frames, self._waited = 0, 0.0
        self._began = self._idle_since = time.perf_counter()

    def fetched(self, batches: Sequence[Batch]) -> None:
        self._waited += time.perf_counter() - self._idle_since
        self._frames += sum(int(batch.frames.sum()) for batch in batches)

    def learnt(self, measures: dict[str, Tensor]) -> None:
        self._steps.append(measures)
        self._idle_since = time.perf_counter()

    def read(self) -> dict[str, float]:
        """Every worker must call this at the same step."""
        means = {name: torch.stack([step[name] for step in self._steps]).mean() for name in self._steps[0]}
        if not torch.stack(list(means.values())).isfinite().all():
            raise InputError("training diverged, as the loss is no longer finite: lower the stage's learning rate")
        frames = means["loss"].new_tensor(self._frames)
        add_over_workers(frames)
        seconds = time.perf_counter() - self._began
        speed = {"frames_per_second": frames.item() / seconds, "share_waiting_for_data": self._waited / seconds}
        self._reset()
        return {name: mean.item() for name, mean in means.items()} | speed
