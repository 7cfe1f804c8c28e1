#!/usr/bin/env python3
"""What each part of a recipe is worth: A2A with changes to the preset `tiny`, with the same CPU time for every variant.

Each run has one thread and no Ray. Its steps are set from the time that a few of them take.
"""

import argparse
import functools
import multiprocessing
import os
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import jiwer
import torch

from tolmach import artifacts
from tolmach.config import Config, Search, Subwords
from tolmach.corpus.layouts import read_corpus
from tolmach.features import Clips
from tolmach.presets import PRESETS, following
from tolmach.recipes.build import plan
from tolmach.recipes.entries import entry
from tolmach.scoring.metrics import bleu
from tolmach.stages.describe import Stage
from tolmach.stages.prepare import Corpus, shards_of
from tolmach.stages.train import work_of
from tolmach.storage import Location
from tolmach.tasks import is_unspaced
from tolmach.workers.checkpoints import Checkpoints
from tolmach.workers.seat import Seat
from tolmach.workers.translate import Translator

_TINY = PRESETS["tiny"]
_TRIAL_STEPS = 30


def _stages(config: Config, **changes: Any) -> Config:
    return replace(config, asr=replace(config.asr, **changes), st=replace(config.st, **changes))


VARIANTS: dict[str, Config] = {
    "tiny": _TINY,
    "strong": following(replace(_TINY, recipe="strong")),
    "paper": following(replace(_TINY, recipe="paper")),
    "no convolution": replace(_TINY, model=replace(_TINY.model, local_kernel=0)),
    "no CTC": _stages(_TINY, ctc_weight=0.0),
    "with ASR": replace(_TINY, with_asr=True),
    "characters": replace(_TINY, vocab=Subwords()),
    "no speed perturbation": replace(_TINY, augment=replace(_TINY.augment, stretch=0.0)),
    "no ASR stage": replace(_TINY, asr_first=False),
    "Adam": _stages(_TINY, optimiser="adam", learning_rate=3e-3),
}


@functools.cache
def _prepared(path: Path, work: Path) -> Corpus:
    manifest = read_corpus(path)
    languages = manifest.utterances["language"].unique().to_pylist()
    shards = shards_of(manifest, _TINY, Location.of(work), languages, manifest.sample_rate)
    for shard in shards:
        shard.write()
    return Corpus(manifest, Clips(shards, manifest.utterances))


def _train(config: Config, corpus: Corpus, store: Location) -> list[Stage]:
    stages = plan(corpus, store, [entry("a2a", corpus.manifest, config)])[1]
    for stage in stages:
        fit, loader = work_of(stage, corpus, store, config)
        stage.folder.path.mkdir(parents=True)
        replace(fit, dev=None, sample=None)(Seat(), map(loader.batches, range(fit.settings.steps)))
    return stages


def _fitted(config: Config, corpus: Corpus, seconds: float) -> Config:
    """With as many steps as fit, in the preset's proportion between the stages."""
    paces = []
    with tempfile.TemporaryDirectory() as store:
        for stage in plan(corpus, Location.of(store), [entry("a2a", corpus.manifest, config)])[1]:
            fit, loader = work_of(stage, corpus, Location.of(store), config)
            learner, times = replace(fit, encoder=None).learner(Seat()), []
            for step in range(_TRIAL_STEPS):
                began = time.process_time()
                learner.learn(loader.batches(step))
                times.append(time.process_time() - began)
            paces.append(statistics.fmean(times[_TRIAL_STEPS // 5 :]) * fit.settings.steps)
    asr, st = (replace(own, steps=round(own.steps * seconds / sum(paces))) for own in (config.asr, config.st))
    return replace(config, asr=asr, st=st)


def _scores(translator: Translator, corpus: Corpus, split: str) -> dict[str, float]:
    """Means over the directions. Errors are those of words or, in Chinese, of characters."""
    errors, bleus = [], []
    for task in corpus.manifest.tasks("st"):
        rows = corpus.manifest.rows([task], split)
        found = translator.decode(
            corpus.clips.read(rows["utterance"].to_numpy()), [[task.target]] * len(rows), Search()
        )
        texts, references = [each[0].text for each in found], rows["text"].to_pylist()
        errors.append(100 * (jiwer.cer if is_unspaced(task.target) else jiwer.wer)(references, texts))
        bleus.append(bleu(texts, references, task.target).value)
    return {"errors": statistics.fmean(errors), "BLEU": statistics.fmean(bleus)}


def run(flags: argparse.Namespace, work: Path, variant: str, seed: int) -> list[dict[str, Any]]:
    torch.set_num_threads(1)
    corpus = _prepared(flags.corpus, work)
    config = _fitted(replace(VARIANTS[variant], seed=seed), corpus, flags.seconds)
    with tempfile.TemporaryDirectory() as store:
        began = time.process_time()
        stages = _train(config, corpus, Location.of(store))
        found = {"variant": variant, "seed": seed, "seconds": time.process_time() - began}
        found["steps"] = sum(stage.method.training.steps for stage in stages)
        rows = [found | _scores(translator := Translator.load([stages[-1].model.path], "cpu"), corpus, flags.split)]
        if variant == "tiny":  # the same run's last checkpoint
            last = Checkpoints(stages[-1].folder, config.st).load(config.st.steps)
            translator.models[0].load_state_dict(last["model"])
            rows.append(found | {"variant": "no average"} | _scores(translator, corpus, flags.split))
    print(*rows, sep="\n", flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--split", choices=["dev", "test"], default="dev")
    parser.add_argument("--out", type=Path, default=Path("runs/ablation.json"))
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as work, multiprocessing.get_context("spawn").Pool(os.cpu_count()) as pool:
        runs = [(flags, Path(work), variant, seed) for seed in flags.seeds for variant in flags.variants]
        found = [row for rows in pool.starmap(run, runs, 1) for row in rows]
    flags.out.parent.mkdir(parents=True, exist_ok=True)
    artifacts.write_json(flags.out, found)
    for variant in dict.fromkeys(row["variant"] for row in found):
        each = {name: [one[name] for one in found if one["variant"] == variant] for name in list(found[0])[2:]}
        cells = (f"{name} {statistics.fmean(v):.1f} ({min(v):.1f} to {max(v):.1f})" for name, v in each.items())
        print(f"{variant:22}", *cells, sep="  ")


if __name__ == "__main__":
    main()
