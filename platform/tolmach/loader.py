"""Carry out the plan: from a step's rows to batches."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tolmach.config import Augment
from tolmach.core.augment import augment
from tolmach.core.batch import Batch
from tolmach.core.sampler import Plan, Rows, deal, passes, stack
from tolmach.core.tokens import EOS, PAD
from tolmach.features import Clips
from tolmach.vocab import Tokens, Vocabulary

_USUAL_PASS_FRAMES = 50_000


@dataclass(frozen=True)
class Loader:
    """Builds any worker's batches for any step, and keeps no position of its own."""

    rows: pa.Table  # a Selection's
    clips: Clips | None  # none for a text model
    plan: Plan
    prompts: list[list[int]]  # for each task
    vocabulary: Tokens
    ctc_vocabulary: Vocabulary | None
    policy: Augment
    seed: int
    pass_frames: int | None

    def batches(self, step: int, rank: int = 0, workers: int = 1) -> list[Batch]:
        return self._batches(deal(self.plan.buckets(step), rank, workers), step)

    def sample(self, rank: int, workers: int, most_frames: float) -> list[Batch]:
        """A worker's part of the rows, each once; or of an even sample of them, if they hold more frames than that."""
        lengths = self.rows["length"].to_numpy()
        stride = max(1, math.ceil(lengths.sum() / most_frames))
        return self._batches(
            [np.argsort(lengths, kind="stable")[min(stride, len(lengths)) // 2 :: stride][rank::workers]], 0
        )

    def _batches(self, parts: list[Rows], step: int) -> list[Batch]:
        lengths = self.rows["length"].to_numpy()
        most = self.pass_frames or _USUAL_PASS_FRAMES
        return [self._batch(rows, step) for part in parts for rows in passes(part, lengths, most)]

    def _inputs(self, keys: Rows, chosen: dict[str, Any], step: int) -> list[NDArray[Any]]:
        if self.clips is None:
            return [self.vocabulary.source(text) for text in chosen["source"]]
        clips = zip(keys, self.clips.read(chosen["utterance"]), strict=True)
        return [augment(clip, self.policy, np.random.default_rng([self.seed, step, key])) for key, clip in clips]

    def _batch(self, rows: Rows, step: int) -> Batch:
        heard = chosen = self.rows.take(rows).to_pydict()
        keys, counts = rows, None
        if self.plan.joins_rows:  # a clip is augmented alike for all its rows, even where they are dealt apart
            keys = np.array(chosen["utterance"])
            firsts = np.flatnonzero(np.diff(keys, prepend=-1))
            keys, counts = keys[firsts], np.diff(firsts, append=len(rows))
            heard = self.rows.take(rows[firsts]).to_pydict()
        features = self._inputs(keys, heard, step)
        tokens = [
            np.array([*self.prompts[task], *self.vocabulary.encode(text), EOS])
            for task, text in zip(chosen["task"], chosen["text"], strict=True)
        ]
        spelt = [self.ctc_vocabulary.encode(text) if self.ctc_vocabulary else [] for text in heard["source"]]
        transcripts = stack([np.array(ids, np.int64) for ids in spelt], PAD)
        frames = np.array([len(clip) for clip in features])
        return Batch(np.concatenate(features), frames, stack(tokens, PAD), transcripts, tuple(chosen["task"]), counts)
