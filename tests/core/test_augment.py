import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tolmach.config import Augment
from tolmach.core.augment import augment
from tolmach.presets import PRESETS


def test_policy_lb_blanks_one_band_under_27_bins_and_one_run_under_100_frames():
    ones, bands, runs = np.ones((300, 80), np.float16), set(), set()
    for seed in range(1000):
        masked = augment(ones, Augment(), np.random.default_rng(seed))
        band, run = np.flatnonzero(~masked.any(0)), np.flatnonzero(~masked.any(1))
        assert masked.sum(dtype=int) == (80 - len(band)) * (300 - len(run))
        assert set(np.diff(band)) | set(np.diff(run)) <= {1}
        bands.add(len(band))
        runs.add(len(run))
    assert (bands, runs) == (set(range(27)), set(range(100)))
    assert ones.all()


@given(st.integers(1, 200), st.integers(0, 2**31))
def test_a_clip_of_any_length_stays_finite_and_within_the_stretch(frames, seed):
    policy, rng = PRESETS["tiny"].augment, np.random.default_rng(seed)
    changed = augment(rng.standard_normal((frames, 80)).astype(np.float16), policy, rng)
    assert np.isfinite(changed).all()
    assert changed.shape[1] == 80
    assert abs(len(changed) - frames) <= frames * policy.stretch + 0.5
