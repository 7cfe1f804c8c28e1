"""The batches that a job makes of the real CoVoST 2 clips, for Tolmach's bare loop and, padded, for the peers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tolmach.config import Config
from tolmach.core.batch import Batch
from tolmach.core.sampler import Plan, passes, stack
from tolmach.core.tokens import PAD
from tolmach.corpus.layouts import read_corpus
from tolmach.corpus.selection import select_speech
from tolmach.features import Clips, shards
from tolmach.loader import Loader
from tolmach.vocab import Vocabulary


def loader_of(corpus: Path, cache: Path, config: Config) -> Loader:
    manifest, settings = read_corpus(corpus), config.st
    every = list(shards(cache, manifest.utterances, stored=True))
    for shard in every:
        shard.write()
    clips = Clips(every, manifest.utterances)
    data = select_speech(manifest, clips.table, manifest.tasks("st"), "train", transcripts=False)
    vocabulary = Vocabulary.learn(data.rows["text"].to_pylist(), {task.target for task in data.tasks}, config.vocab)
    sizes: dict[str, Any] = {"batch_frames": settings.batch_frames, "bucket_frames": settings.bucket_frames}
    task, frames = (data.rows[name].to_numpy() for name in ("task", "length"))
    plan = Plan(task, frames, temperature=config.temperature, seed=config.seed, **sizes)
    prompts = [vocabulary.prompt(task.target) for task in data.tasks]
    return Loader(data.rows, clips, plan, prompts, vocabulary, None, config.augment, config.seed, config.pass_frames)


def padded(clips: Sequence[NDArray[Any]], most: int, tokens: Sequence[NDArray[Any]] = ()) -> list[dict[str, Any]]:
    """In batches of at most so many padded frames, from the longest clips to the shortest."""
    frames, batches = np.array([len(clip) for clip in clips]), []
    for rows in passes(np.argsort(frames, kind="stable"), frames, most):
        batch = {"features": stack([clips[row] for row in rows[::-1]]), "frames": frames[rows[::-1]]}
        batch |= {"tokens": stack([tokens[row] for row in rows[::-1]], PAD)} if tokens else {}
        batches.append({name: torch.from_numpy(array) for name, array in batch.items()})
    return batches


def padded_step(step: Sequence[Batch], most: int) -> list[dict[str, Any]]:
    clips = [clip for batch in step for clip in np.split(batch.features, batch.frames.cumsum()[:-1])]
    return padded(clips, most, [row[row != PAD] for batch in step for row in batch.tokens])
