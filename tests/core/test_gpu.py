"""A GPU must agree with the CPU. These need torch, pyarrow and sentencepiece, and no outside data."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from samples import SHAPE, batch_of, examples, small_model
from tolmach import load
from tolmach.config import Search, Training
from tolmach.core.loop import Learner
from tolmach.core.search import Request, beam_search
from tolmach.core.tokens import EOS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

PAIRS = examples(frames=[130, 42, 255, 9], tokens=[3, 2, 25, 1])


@pytest.mark.parametrize("optimiser", ["adam", "muon"])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("bf16", 5e-2)])
def test_training_follows_the_cpu(optimiser, precision, tolerance):
    settings = replace(Training(steps=5, warmup=0, dropout=0, ctc_weight=0.3), optimiser=optimiser, freeze_encoder=1)
    cpu = Learner(small_model(ctc_tokens=12), settings, "fp32", seed=1)
    gpu = Learner(small_model(ctc_tokens=12).cuda(), settings, precision, seed=1)
    for _ in range(5):
        ours, theirs = (learner.learn([batch_of(PAIRS)])["loss"].item() for learner in (gpu, cpu))
        assert ours == pytest.approx(theirs, rel=tolerance)


def test_search_gives_the_cpus_text(untrained):
    features, languages = [clip for clip, _ in PAIRS], [["de", "zh-CN"]] * len(PAIRS)
    found = (load(untrained, device).decode(features, languages, Search()) for device in ("cuda", "cpu"))
    gpu, cpu = ([translation.text for clip in clips for translation in clip] for clips in found)
    assert gpu == cpu


def test_a_recorded_search_gives_the_cpus_hypotheses_as_it_grows_and_its_clips_finish():
    clips = [3 * clip for clip, _ in examples(range(1, 200, 2), [0] * 100)]
    requests, found = [Request(row, [EOS, 4], 2 + row * 37 % 100) for row in range(100)], []
    for device in ("cuda", "cpu"):
        models = [
            small_model(tokens=300, shape=replace(SHAPE, width=n)).to(device).requires_grad_(False) for n in (16, 32)
        ]
        found.append(beam_search([(model.decoder, model.hear(clips)) for model in models], requests, Search()))
    assert max(len(hypothesis.tokens) for hypothesis in found[1]) > 70
    assert [hypothesis.tokens for hypothesis in found[0]] == [hypothesis.tokens for hypothesis in found[1]]


WIDE = replace(SHAPE, width=64, feed_forward=128, local_kernel=0)
STILL = Training(steps=9, warmup=0, learning_rate=0, dropout=0, clip_norm=1e9)  # the gradient can be read afterwards
LONG = 10**6  # steps, which repay compiling


def gradient(learner):
    parts = [weights.grad.flatten() for weights in learner.model.parameters() if weights.requires_grad]
    return torch.cat(parts).cpu()


def distance(ours, theirs):
    return (ours - theirs).norm() / theirs.norm()


def batches_of(step, text=False):
    """Two passes whose rows differ from step to step, and whose rounded shapes do not."""
    pairs = [examples([130 + step % 3, 42, 655, 9], [3, 2, 150, 1], step), examples([20, 31], [4, 5], step)]
    return [batch_of([(tokens[2:], tokens) for _, tokens in rows] if text else rows) for rows in pairs]


@pytest.mark.parametrize("kind", ["speech", "text", "compiled"])
def test_replayed_passes_give_the_cpus_gradient_frozen_or_not(kind):
    torch.compiler.reset()
    shape = replace(WIDE, convolutions=0) if kind == "text" else WIDE
    settings = replace(STILL, freeze_encoder=4, steps=LONG if kind == "compiled" else 8)
    cpu = Learner(small_model(shape=shape), settings, "fp32", seed=1)
    gpu = Learner(small_model(shape=shape).cuda(), settings, "bf16", seed=1, merges=kind == "speech")
    for step in range(8):
        batches = batches_of(step, kind == "text")
        ours, theirs = (learner.learn(batches)["loss"].item() for learner in (gpu, cpu))
        assert ours == pytest.approx(theirs, rel=5e-3)
        assert distance(gradient(gpu), gradient(cpu)) < 0.05
        assert gpu.measure(batches).item() == pytest.approx(cpu.measure(batches).item(), rel=5e-3)
    assert gpu.replayer.graphs


@pytest.mark.parametrize("steps", [9, LONG], ids=["eager", "compiled"])
def test_dropout_follows_the_step_whether_a_pass_is_replayed_or_not(steps):
    torch.compiler.reset()
    learner, found = Learner(small_model(shape=WIDE).cuda(), replace(STILL, steps=steps, dropout=0.3), "bf16", 1), []
    for step in (0, 0, 0, 1):
        learner.step = step
        learner.learn(batches_of(0))
        found.append(gradient(learner))
    assert max(distance(replayed, found[0]) for replayed in found[1:3]) < 0.02
    assert distance(found[3], found[0]) > 0.1
    with torch.compiler.set_stance("fail_on_recompile"):
        for count in (7, 30):
            learner.learn([batch_of(examples([100] * count, [9] * count))])


def test_a_replayed_step_never_waits_for_the_gpu():
    learner = Learner(small_model(shape=WIDE).cuda(), replace(STILL, dropout=0.1), "bf16", seed=1)
    for mode in ("default", "default", "error"):
        torch.cuda.set_sync_debug_mode(mode)
        try:
            measures = learner.learn(batches_of(0))
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert measures["loss"].isfinite()


WORKER = """
import sys, torch
from core.test_gpu import *
from tolmach.core import gradients

rank, folder = int(sys.argv[1]), sys.argv[2]
torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
gradients._PIECE_VALUES = 20_000
learner, found = Learner(small_model(shape=WIDE).cuda(), STILL, "bf16", 1, rank), []
for step in range(6):
    torch.cuda._sleep(10**8)  # the host runs ahead, as it does with a large model
    learner.learn(batches_of(step)[rank::2] if step < 5 else batches_of(step) * rank)
    found.append(gradient(learner))
torch.save(found, f"{folder}/{rank}.pt")
"""


def test_gradients_exchanged_during_the_backward_pass_are_those_of_one_worker(tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "GLOO_SOCKET_IFNAME": "lo"}
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, rank, tmp_path], env=environment) for rank in "01"]
    assert [worker.wait(120) for worker in workers] == [0, 0]
    alone, found = Learner(small_model(shape=WIDE).cuda(), STILL, "bf16", 1), []
    for step in range(6):
        alone.learn(batches_of(step))
        found.append(gradient(alone))
    for rank in "01":
        assert max(map(distance, torch.load(tmp_path / f"{rank}.pt"), found)) < 0.01
