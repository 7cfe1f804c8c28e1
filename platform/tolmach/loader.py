"""Carry out the plan: from a step's rows to padded batches."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tolmach.config import Augment
from tolmach.core.augment import augment
from tolmach.core.loss import Batch
from tolmach.core.sampler import Plan, Rows, deal, passes, stack
from tolmach.core.tokens import EOS, PAD
from tolmach.features import Clips
from tolmach.vocab import Vocabulary


@dataclass(frozen=True)
class Loader:
    """Builds any worker's batches for any step, and keeps no position of its own."""

    rows: pa.Table  # task, utterance, text, transcript, frames
    clips: Clips
    plan: Plan
    tags: list[int]  # for each task
    vocabulary: Vocabulary
    ctc_vocabulary: Vocabulary | None
    policy: Augment
    seed: int
    pass_frames: int

    def batches(self, step: int, rank: int = 0, workers: int = 1) -> list[Batch]:
        frames = self.rows["frames"].to_numpy()
        parts = deal(self.plan.buckets(step), rank, workers)
        return [self._batch(rows, step) for part in parts for rows in passes(part, frames, self.pass_frames)]

    def _batch(self, rows: Rows, step: int) -> Batch:
        chosen = self.rows.take(rows).to_pydict()
        features = [
            augment(clip, self.policy, np.random.default_rng([self.seed, step, row]))
            for row, clip in zip(rows, self.clips.read(chosen["utterance"]), strict=True)
        ]
        tokens = [
            np.array([EOS, self.tags[task], *self.vocabulary.encode(text), EOS])
            for task, text in zip(chosen["task"], chosen["text"], strict=True)
        ]
        spelt = [self.ctc_vocabulary.encode(text) if self.ctc_vocabulary else [] for text in chosen["transcript"]]
        transcripts = stack([np.array(ids, np.int64) for ids in spelt], PAD)
        return Batch(stack(features), np.array([len(clip) for clip in features]), stack(tokens, PAD), transcripts)
