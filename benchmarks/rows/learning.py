"""From the digits' raw audio to a mean dev BLEU over four directions. Scoring is timed on neither side."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rows import job
from rows.environments import KEEP_MEMORY, python_of, start
from rows.race import US, Result, Setting, result
from tolmach.corpus.layouts import read_corpus
from tolmach.fairseq import import_fairseq
from tolmach.presets import PRESETS, following
from tolmach.scoring.metrics import bleu
from tolmach.workers.translate import Translator

_TINY = following(replace(PRESETS["tiny"], recipe="strong"))
_SHARES_OF_STEPS = (0.25, 0.35, 0.5, 0.7, 1)
_GOAL = 45  # fairseq levels off at 47, where chance would decide its time
_AVERAGED = 10
_THREADS = {"OMP_NUM_THREADS": "1"}  # at this size, faster than more
# The recipe's own rate, warm-up, characters and masks are for a thousand hours. These did best of five that were tried.
_FLAGS = f"""--cpu --task speech_to_text --arch s2t_transformer_s --num-workers 0 --required-batch-size-multiple 1
--encoder-embed-dim {_TINY.model.width} --encoder-ffn-embed-dim {_TINY.model.feed_forward}
--encoder-layers {_TINY.model.encoder_layers} --decoder-layers {_TINY.model.decoder_layers}
--conv-kernel-sizes {",".join("5" * _TINY.model.convolutions)} --conv-channels {_TINY.model.channels}
--criterion label_smoothed_cross_entropy --label-smoothing 0.1 --ignore-prefix-size 1 --dropout 0 --max-tokens 3000
--optimizer adam --adam-betas (0.9,0.98) --lr 1e-3 --lr-scheduler inverse_sqrt --warmup-updates 500 --clip-norm 10
--no-epoch-checkpoints --no-save-optimizer-state --log-format simple --log-interval 500""".split()
_MASKS = {"freq_mask_N": 1, "freq_mask_F": 10, "time_mask_N": 4, "time_mask_T": 10, "time_mask_p": 1.0}


def _dev_bleu(translator: Translator, corpus: Path) -> float:
    manifest, scores = read_corpus(corpus), []
    for task in manifest.tasks("st"):
        rows = manifest.rows([task], "dev")
        found = translator.translate(manifest.utterances["file"].take(rows["utterance"]).to_pylist(), task.target)
        scores.append(bleu(found, rows["text"].to_pylist(), task.target).value)
    return float(np.mean(scores))


def _fairseq(corpus: Path, work: Path, seed: int) -> list[tuple[float, float]]:
    """Seconds and BLEU at every fifth checkpoint, of the mean of the last ten as in the recipe."""
    flags, data, _ = [*_FLAGS, "--seed", str(seed)], work / "st", python_of("fairseq")
    settings = {"vocabulary": {"model_type": "bpe", "vocab_size": 250}, "specaugment": _MASKS}
    stages = {"asr": [*flags, "--max-update=3500"], "st": [*flags, "--max-update=2500", "--save-interval-updates=50"]}
    began = time.time()
    with work.with_suffix(".log").open("w") as log:
        options: dict[str, Any] = {"stdout": log, "stderr": log, "variables": KEEP_MEMORY | _THREADS}
        if start("fairseq_recipe", corpus, work, json.dumps(settings | stages), **options).wait():
            raise SystemExit(f"fairseq has failed:\n{work.with_suffix('.log').read_text()[-2000:]}")
    paths, curve = sorted(data.glob("checkpoint_*_*.pt"), key=lambda path: path.stat().st_mtime), []
    for stop in range(_AVERAGED, len(paths) + 1, _AVERAGED // 2):
        states = []
        for path in paths[stop - _AVERAGED : stop]:
            import_fairseq(path, data, work / "model", None, None)
            states.append((translator := Translator.load([work / "model"], "cpu")).models[0].state_dict())
        translator.models[0].load_state_dict({n: torch.stack([s[n] for s in states]).mean(0) for n in states[0]})
        curve.append((path.stat().st_mtime - began, _dev_bleu(translator, corpus)))
    return curve


def _tolmach(corpus: Path, work: Path, seed: int, share: float) -> tuple[float, float]:
    """The rate falls to zero over a job's steps, so each length is a job of its own, from an empty cache."""
    shutil.rmtree(work / "cache", ignore_errors=True)
    flags = ["--preset=tiny", "--recipe=strong", f"--steps={round(_TINY.st.steps * share)}"]
    began = time.time()
    if job.start("a2a", work, ["--corpus", corpus, "--split=dev", "--seed", seed, *flags]).wait():
        raise job.failure(work)
    (weights,) = work.glob("cache/st-*/model/model.safetensors")
    return weights.stat().st_mtime - began, _dev_bleu(Translator.load([weights.parent], "cpu"), corpus)


def learning(setting: Setting) -> Iterator[Result]:
    corpus, curves = setting.work / "digits", dict[str, list[list[tuple[float, float]]]]({US: [], "fairseq": []})
    subprocess.run([sys.executable, setting.data / "bin" / "make-digits", corpus], check=True)
    for seed in range(1, setting.rounds + 1):
        curves["fairseq"].append(_fairseq(corpus, setting.work / f"fairseq-{seed}", seed))
        curves[US].append([])
        for share in _SHARES_OF_STEPS:
            curves[US][-1].append(point := _tolmach(corpus, setting.work, seed, share))
            if point[1] >= _GOAL:
                break
    yield summary(curves)


def summary(curves: dict[str, list[list[tuple[float, float]]]]) -> Result:
    """A run of fairseq's that never reaches the goal counts with its whole time; one of Tolmach's, as endless."""
    samples = {
        name: [next((t for t, score in run if score >= _GOAL), np.inf if name == US else run[-1][0]) for run in runs]
        for name, runs in curves.items()
    }
    return result(f"Time to a dev BLEU of {_GOAL}", "s", samples, 4, curves=curves)
