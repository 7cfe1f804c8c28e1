"""A GPU must agree with the CPU. These need torch, pyarrow and sentencepiece, and no outside data."""

from dataclasses import replace

import pytest
import torch

from samples import batch_of, examples, small_model
from tolmach import load
from tolmach.config import Search, Training
from tolmach.core.loop import Learner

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
