"""Train one stage from its latest checkpoint to its final model."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch

from tolmach import artifacts
from tolmach.config import Precision, Training
from tolmach.core import checkpoint
from tolmach.core.batch import Batch
from tolmach.core.loop import Learner, learning_rate
from tolmach.core.model import Model
from tolmach.loader import Loader
from tolmach.modelcard import ModelCard
from tolmach.saved import load_weights, save_model
from tolmach.vocab import Vocabulary
from tolmach.workers.decode import Decode
from tolmach.workers.meter import Meter
from tolmach.workers.seat import Seat
from tolmach.workers.translate import Translator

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
    sample: Decode | None = None  # dev rows to translate at each checkpoint
    tasks: Sequence[str] = ()  # their names
    merges: bool = False  # a GPU may join a step's batches into larger passes

    def __call__(self, seat: Seat, steps: Iterable[Sequence[Batch]]) -> None:
        """Learn from this worker's batches for each step from `start` on.

        The first worker does all the writing, and reports: the steps done, the means since its last report, and any
        hypotheses for the `sample`.
        """
        settings, learner = self.settings, self._learner(seat)
        most = math.inf if settings.keep == "best" else _DEV_STEPS * settings.batch_frames
        dev = self.dev.sample(seat.rank, seat.workers, most) if self.dev else []
        meter = Meter(self.tasks)
        for batches in steps:
            meter.fetched(batches)
            meter.learnt(learner.learn(batches))
            step, saving = learner.step, checkpoint.is_due(settings, learner.step)
            if saving or step - self.start in _EARLY_REPORTS or step % min(100, settings.steps // 100 + 1) == 0:
                measures = meter.read() | {"learning_rate": learning_rate(settings, step - 1)}
                if saving and self.dev:
                    measures["dev_nll"] = learner.measure(dev).item()
                measures |= meter.shares() if saving else {}
                hypotheses = self._translate(learner, seat) if saving else []
                if seat.rank == 0:
                    seat.report((step, measures, hypotheses))
                if saving and seat.rank == 0:
                    self._save(learner, measures.get("dev_nll"))
                meter.restart()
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

    def _translate(self, learner: Learner, seat: Seat) -> list[str]:
        if not self.sample:
            return []
        with torch.compiler.set_stance("force_eager"):
            mine = self.sample.by(
                Translator(self.card, self.vocabulary, [learner.model]), Seat(seat.rank, seat.workers)
            )
        parts: list[Any] = [mine] * seat.workers
        if seat.workers > 1:
            torch.distributed.all_gather_object(parts, mine)
        return pa.concat_tables(parts).sort_by("row")["hypothesis"].to_pylist()

    def _save(self, learner: Learner, dev_nll: float | None) -> None:
        with artifacts.replacing(checkpoint.path_of(self.folder, learner.step)) as scratch:
            checkpoint.save(learner, scratch, dev_nll)
        for step in {*checkpoint.saved_steps(self.folder)} - {
            learner.step,
            *checkpoint.kept_steps(self.folder, self.settings),
        }:
            checkpoint.path_of(self.folder, step).unlink()
