#!/usr/bin/env python3
"""Check a GPU against the CPU, and time training and decoding on it against Transformers' Speech2Text.

It needs torch, Transformers and no data: clips are noise, with the lengths of CoVoST 2's English clips and their
translations. Both sides get the same weights and rows, in one process. Rates count real frames, never padding.
"""

import argparse
import copy
import functools
import gc
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import speech2text
import torch
import transformers

from tolmach.config import MELS, Search, Subwords
from tolmach.core.batch import Batch
from tolmach.core.loop import Learner
from tolmach.core.model import Model
from tolmach.core.sampler import Plan, passes, stack
from tolmach.core.tokens import EOS, PAD
from tolmach.modelcard import ModelCard
from tolmach.presets import PRESETS
from tolmach.saved import save_model
from tolmach.vocab import Vocabulary
from tolmach.workers.translate import Translator

TOKENS, TAG, DECODED_TOKENS, DECODED_CLIPS, STEPS, ROUNDS = 5000, 4, 60, 512, 8, 3
RNG = np.random.default_rng(0)
FRAMES = RNG.lognormal(6.2, 0.35, 200_000).astype(np.int64).clip(50, 3000)  # 5.2 seconds on average
# A character for every nine frames; but two of the fifteen targets, Chinese and Japanese, need well under half as many.
CHARACTERS = FRAMES / 9 * RNG.lognormal(-0.03, 0.25, len(FRAMES)) * RNG.choice([0.4, 1], len(FRAMES), p=[0.13, 0.87])
NOISE = RNG.standard_normal((400_000, MELS), np.float32).astype(np.float16)


def batch_of(rows: Any) -> Batch:
    texts = [np.array([EOS, TAG, *RNG.integers(TAG + 1, TOKENS, int(count) + 1), EOS]) for count in CHARACTERS[rows]]
    return Batch(NOISE[: FRAMES[rows].sum()], FRAMES[rows], stack(texts, PAD), np.full((len(rows), 1), PAD))


@functools.cache
def steps_of(bucket_frames: int) -> list[list[Batch]]:
    """Steps of the paper's size, as a job would plan them."""
    plan = Plan(FRAMES * 0, FRAMES, temperature=1, batch_frames=320_000, bucket_frames=bucket_frames, seed=1)
    most = bucket_frames * 5 // 4
    return [
        [batch_of(part) for rows in plan.buckets(step) for part in passes(rows, FRAMES, most)] for step in range(STEPS)
    ]


def frames_in(steps: Sequence[Sequence[Batch]]) -> int:
    return sum(int(batch.frames.sum()) for step in steps for batch in step)


def operations(model: Model, batch: Batch) -> float:
    """The arithmetic that the rows need, forwards and backwards: matrix products and attention, without padding."""
    shape, width = model.shape, model.shape.width
    states, tokens = model.states_for(batch.frames), (batch.tokens != PAD).sum(1) - 1
    first, second = (weights.numel() for weights in model.encoder.halvings.parameters() if weights.ndim == 2)
    dense = 2 * width * shape.feed_forward
    encoder = shape.encoder_layers * (4 * width**2 + dense + 2 * width * states) + first * 2 * 2 / 3 + second
    decoder = shape.decoder_layers * (6 * width**2 + dense + width * (tokens + 2 * states)) + width * TOKENS
    return 6 * float(states @ (encoder + shape.decoder_layers * 2 * width**2) + tokens @ decoder)


def seconds(work: Callable[[], Any]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


def race(runners: dict[str, tuple[Callable[[], Any], int]]) -> dict[str, list[float]]:
    """Each runner's rates, given its work and the amount of it. A first round warms them up."""
    rounds = [{name: amount / seconds(work) for name, (work, amount) in runners.items()} for _ in range(1 + ROUNDS)]
    return {name: [rates[name] for rates in rounds[1:]] for name in runners}


def gradient(model: Model) -> torch.Tensor:
    return torch.cat([each.grad.flatten() for each in model.parameters() if each.grad is not None]).cpu().double()


def check(preset: str, model: Model) -> dict[str, float]:
    """How far the gradient in bf16, and the peer's loss, are from the CPU's in fp32."""
    settings = replace(PRESETS[preset].st, steps=3, learning_rate=0, dropout=0, freeze_encoder=0, clip_norm=1e9)
    batch = batch_of(np.arange(4))
    cpu = Learner(copy.deepcopy(model).cpu(), settings, "fp32", 1)
    gpu = Learner(copy.deepcopy(model), settings, "bf16", 1)
    expected, *_, replayed = (learner.learn([batch])["nll"].item() for learner in (cpu, gpu, gpu, gpu))
    ours, exact = gradient(gpu.model), gradient(cpu.model)
    one = batch_of(np.arange(1))  # alone, since the peer's convolutions read padding
    features, mask, tokens = (tensor.to(model.device) for tensor in speech2text.ready(one, False).values())
    logits = speech2text.twin(model)(features.float(), mask, decoder_input_ids=tokens[:, :-1]).logits
    theirs = torch.nn.functional.cross_entropy(logits[0, 1:], tokens[0, 2:]).item()
    errors = {
        "loss": abs(replayed / expected - 1),
        "gradient": float((ours - exact).norm() / exact.norm()),
        "peer_loss": abs(theirs / cpu.measure([one]).item() - 1),
    }
    if not (errors["loss"] < 5e-3 and errors["gradient"] < 5e-2 and errors["peer_loss"] < 1e-4):
        raise SystemExit(f"preset {preset}: the GPU does not agree with the CPU: {errors}")
    return errors


def training(preset: str, model: Model) -> dict[str, Any]:
    torch.compiler.reset()
    release_memory()
    settings, steps = replace(PRESETS[preset].st, freeze_encoder=0), steps_of(PRESETS[preset].st.bucket_frames)
    learner = Learner(copy.deepcopy(model), settings, "bf16", 1, merges=True)
    start_up = seconds(lambda: list(map(learner.learn, steps)))
    rates = race({"tolmach": (lambda: list(map(learner.learn, steps)), frames_in(steps))})["tolmach"]
    each_frame = sum(operations(model, batch) for step in steps for batch in step) / frames_in(steps)
    teraflops, memory = statistics.median(rates) * each_frame / 1e12, torch.cuda.max_memory_reserved() / 2**30
    return {"rates": {"tolmach": rates}, "teraflops": teraflops, "start_up_seconds": start_up, "gigabytes": memory}


def peer_training(preset: str, model: Model, bucket_frames: int) -> dict[str, list[float]]:
    release_memory()
    peer, steps = speech2text.twin(model, PRESETS[preset].st.dropout), steps_of(bucket_frames)[: STEPS // 2]
    trainer = speech2text.Trainer(peer, bf16=True)
    given = [[speech2text.ready(batch, pinned=True) for batch in step] for step in steps]
    name = f"peer, passes of {bucket_frames // 1000}k"
    return race({name: (lambda: list(map(trainer.learn, given)), frames_in(steps))})


def decoding(model: Model) -> dict[str, Any]:
    """Random weights seldom end a sentence, so both sides search up to the same limit."""
    release_memory()
    vocabulary = Vocabulary.learn([chr(0x4E00 + number) for number in range(TOKENS - 6)], ["zh"], Subwords())
    card = ModelCard(model.shape, ["zh"], 16_000, tokens_per_frame=0, extra_tokens=DECODED_TOKENS)
    with tempfile.TemporaryDirectory() as folder:
        save_model(Path(folder), card, vocabulary, model.state_dict())
        gpu, cpu = (Translator.load([Path(folder)], device) for device in ("cuda", "cpu"))
    clips = [NOISE[start : start + frames] for start, frames in enumerate(np.sort(FRAMES[:DECODED_CLIPS]))]

    def ours(chosen: Sequence[Any], translator: Translator = gpu) -> list[str]:
        return [found[0].text for found in translator.decode(chosen, [["zh"]] * len(chosen), Search(stop="early"))]

    def theirs(peer: Any, size: int, count: int = len(clips)) -> Callable[[], Any]:
        parts = [clips[start : start + size] for start in range(0, count, size)]
        return lambda: [speech2text.generate(peer, part, TAG, DECODED_TOKENS) for part in parts]

    if ours(clips)[::128] != ours(clips[::128], cpu):
        raise SystemExit("the GPU's text is not the CPU's")
    peers = {"fp32": speech2text.twin(model), "bf16": speech2text.twin(model).bfloat16()}
    runners = {"tolmach": (lambda: ours(clips), len(clips))}
    runners |= {f"peer, {name}": (theirs(peer, len(clips)), len(clips)) for name, peer in peers.items()}
    alone = {"tolmach": (lambda: ours(clips[:1]), 1)}
    alone |= {f"peer, {name}": (theirs(peer, 1, 1), 1) for name, peer in peers.items()}
    return {"batches": race(runners), "one_clip": race(alone)}


def show(what: str, rates: dict[str, list[float]]) -> None:
    for name, values in rates.items():
        median, ratio = statistics.median(values), statistics.median(rates["tolmach"]) / statistics.median(values)
        print(f"{what}  {name:32} {median:12,.1f} ({min(values):,.1f} to {max(values):,.1f})  {ratio:.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--presets", nargs="+", default=["s", "m", "l"], choices=["s", "m", "l"])
    parser.add_argument("--peak", type=float, default=989, help="the GPU's dense bf16 TFLOP/s (default: an H100 SXM's)")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu.json"))
    flags = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs a GPU")
    transformers.logging.set_verbosity_error()
    versions = f"torch {torch.__version__}, Transformers {transformers.__version__}"
    results: dict[str, Any] = {"machine": f"{torch.cuda.get_device_name()}, {versions}"}
    print(results["machine"])
    began = time.perf_counter()
    flags.out.parent.mkdir(parents=True, exist_ok=True)
    for preset in flags.presets:
        torch.manual_seed(0)
        with torch.device("cuda"):
            model = Model(PRESETS[preset].model, TOKENS)
        errors = check(preset, model)
        print(f"{preset}: relative errors", *(f"{name} {error:.1e}" for name, error in errors.items()))
        trained = training(preset, model)
        largest = 160_000 if preset == "l" else 320_000  # in larger passes the peer waits less for Python
        for bucket_frames in (40_000, largest):
            trained["rates"] |= peer_training(preset, model, bucket_frames)
        show(f"{preset}: training, frames/s", trained["rates"])
        share, start_up, memory = trained["teraflops"] / flags.peak, trained["start_up_seconds"], trained["gigabytes"]
        print(f"{preset}: {share:.1%} of peak, {memory:.1f} GB, {start_up:.0f} s for the first {STEPS} steps")
        decoded = decoding(model)
        for name, rates in decoded.items():
            show(f"{preset}: beam 5, {name}, clips/s", rates)
        results[preset] = {"errors": errors, "training": trained, "decoding": decoded}
        flags.out.write_text(json.dumps(results, indent=1) + "\n")
    print(f"{time.perf_counter() - began:.0f} s in all")


if __name__ == "__main__":
    main()
