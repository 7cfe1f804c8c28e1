#!/usr/bin/env python3
"""Measure the rates that a cluster is planned by: extracting features, feeding a worker, and writing checkpoints."""

import io
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
import tyro

from tolmach.cluster.connect import connect
from tolmach.cluster.data import Feed
from tolmach.config import Augment, Subwords
from tolmach.core import checkpoint
from tolmach.core.loop import Learner
from tolmach.core.model import Model
from tolmach.core.sampler import Plan
from tolmach.corpus.layouts import read_corpus
from tolmach.corpus.selection import select_speech
from tolmach.features import Clips, shards
from tolmach.loader import Loader
from tolmach.presets import PRESETS
from tolmach.vocab import Vocabulary

ROWS, STEP_FRAMES, TOKENS = 5_000_000, 320_000, 5000  # as in A2A


def extracted(corpus: Path, cache: Path) -> Loader:
    """A loader whose rows are the corpus's, repeated to A2A's number."""
    manifest, began = read_corpus(corpus), time.process_time()
    for shard in (every := list(shards(cache, manifest.utterances, stored=True))):
        shard.write()
    seconds, clips = time.process_time() - began, Clips(every, manifest.utterances)
    hours = clips.stored_bytes / 160 / 360_000
    print(f"extracting: {seconds / hours:.1f} core-seconds for an hour of audio, from {hours:.2f} hours")
    rows = select_speech(manifest, clips.table, manifest.tasks("st"), "train", False).rows
    vocabulary = Vocabulary.learn(rows["text"].to_pylist(), ["en"], Subwords())
    rows = rows.take(np.arange(ROWS) % len(rows))
    task = np.arange(ROWS) % 36
    rows = rows.set_column(rows.column_names.index("task"), "task", pa.array(task))
    plan = Plan(task, rows["length"].to_numpy(), temperature=2, batch_frames=STEP_FRAMES, bucket_frames=40_000, seed=1)
    return Loader(rows, clips, plan, [vocabulary.prompt("en")] * 36, vocabulary, None, Augment(), 1, None)


def feeding(loader: Loader, steps: int, workers: int) -> None:
    """One of so many workers' batches, through Ray Data, from one task at a time."""
    import psutil

    began, frames, own = time.monotonic(), 0, psutil.Process()
    for number, batches in enumerate(Feed.of(loader, range(steps))(0, workers, 1, on_cpu=False), 1):
        if number == steps // 4:
            began, frames, memory, busy = time.monotonic(), 0, own.memory_info(), sum(psutil.cpu_times()[:3])
        else:
            frames += sum(len(batch.features) for batch in batches)
    seconds, cores = time.monotonic() - began, sum(psutil.cpu_times()[:3]) - busy
    grown = [(info.rss - info.shared) / 1e6 for info in (memory, own.memory_info())]
    print(
        f"feeding one of {workers}: {frames / seconds:,.0f} frames a second, {frames / cores:,.0f} for each busy core; "
        f"the worker's memory went from {grown[0]:.0f} to {grown[1]:.0f} MB"
    )


def checkpointing(preset: str) -> None:
    learner = Learner(Model(PRESETS[preset].model, TOKENS), PRESETS[preset].st, "fp32", 1)
    for parameter in learner.model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    learner.updater.step(0, torch.zeros(()))
    began = time.monotonic()
    state = checkpoint.state_of(learner, None)
    stall = time.monotonic() - began
    torch.save(state, content := io.BytesIO())
    weights = sum(parameter.numel() for parameter in learner.model.parameters())
    print(f"{preset}: {weights / 1e6:.0f}M weights; {content.tell() / 1e9:.2f} GB a checkpoint, stalling {stall:.2f} s")


@dataclass(frozen=True)
class Capacity:
    """Measure on one core of this machine."""

    corpus: tyro.conf.Positional[Path]
    """Real speech with translations into English, such as a slice of CoVoST 2."""
    steps: int = 400


if __name__ == "__main__":
    asked = tyro.cli(Capacity)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch, connect(None, []):
        loader = extracted(asked.corpus, Path(scratch))
        for workers in (8, 64):
            feeding(loader, asked.steps * workers // 8, workers)
    for preset in "sml":
        checkpointing(preset)
