import numpy as np
import pytest
import torch
from torchaudio.compliance import kaldi

from samples import tones
from tolmach.core.fbank import fbank, normalise


@pytest.mark.parametrize("rate", [8000, 11_025, 16_000, 22_050, 44_100, 48_000])
def test_filter_banks_equal_torchaudios(rate):
    wave = tones([0, 3, 1], rate)
    theirs = kaldi.fbank(torch.from_numpy(wave)[None] * 32768, num_mel_bins=80, sample_frequency=rate)
    torch.testing.assert_close(fbank(wave, rate), theirs, atol=2e-3, rtol=0)


def test_normalised_bins_have_zero_mean_and_unit_variance():
    features = normalise(fbank(tones([0, 1, 2]), 16_000)).numpy()
    np.testing.assert_allclose(features.mean(0), 0, atol=1e-5)
    np.testing.assert_allclose(features.std(0), 1, atol=1e-5)


@pytest.mark.parametrize(
    "wave",
    [np.zeros(16_000), np.full(16_000, 0.25), tones([1])[:400], tones([1])[:7]],
    ids=["silence", "constant", "one frame", "less than a frame"],
)
def test_a_clip_without_variance_gives_zeros_not_nan(wave):
    features = normalise(fbank(wave.astype(np.float32), 16_000))
    assert len(features) >= 1
    assert features.eq(0).all()
