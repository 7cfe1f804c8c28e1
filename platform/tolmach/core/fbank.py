"""Kaldi's log-mel filter banks, for all of a clip's frames at once."""

import functools

import numpy as np
import torch
from numpy.typing import NDArray

from tolmach.config import MELS

FRAMES_PER_SECOND = 100
_PRE_EMPHASIS = 0.97
_LOWEST_HERTZ = 20.0


@functools.cache
def _filters(rate: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The Povey window (samples,) and the mel triangles (frequencies, mels) at a sample rate."""
    samples = int(rate * 0.025)
    size = 1 << (samples - 1).bit_length()
    pitch = np.log1p(np.fft.rfftfreq(size, 1 / rate) / 700)
    edges, spacing = np.linspace(np.log1p(_LOWEST_HERTZ / 700), pitch[-1], MELS + 2, retstep=True)
    triangles = np.maximum(0, 1 - np.abs(pitch[:, None] - edges[1:-1]) / spacing)
    return torch.hann_window(samples, periodic=False) ** 0.85, torch.from_numpy(triangles).float()


def fbank(wave: NDArray[np.float32], rate: int) -> torch.Tensor:
    """Log-mel energies (frames, mels) of mono samples in [-1, 1]. Less than one window is padded to one frame."""
    window, triangles = _filters(rate)
    samples = torch.from_numpy(wave) * 32768  # Kaldi works in the range of 16-bit integers
    samples = torch.nn.functional.pad(samples, (0, max(0, len(window) - len(samples))))
    frames = samples.unfold(0, len(window), rate // FRAMES_PER_SECOND)  # (frames, samples)
    frames = frames - frames.mean(1, keepdim=True)
    padded = torch.zeros(len(frames), 2 * (len(triangles) - 1))
    # The window is zero at a frame's first sample, so that sample needs no pre-emphasis.
    emphasised = torch.sub(frames[:, 1:], frames[:, :-1], alpha=_PRE_EMPHASIS)
    torch.mul(emphasised, window[1:], out=padded[:, 1 : len(window)])
    spectrum = torch.view_as_real(torch.fft.rfft(padded)).square_()
    power = spectrum[..., 0] + spectrum[..., 1]
    return (power @ triangles).clamp_min_(torch.finfo(torch.float32).eps).log_()


def normalise(features: torch.Tensor) -> torch.Tensor:
    """Give each mel bin zero mean and unit variance over the clip. A bin that never changes becomes zero."""
    centred = features - features[0]  # exact for a constant bin, whose rounding error would otherwise be scaled up
    centred -= centred.mean(0)
    return centred * centred.square().mean(0).clamp_min(1e-10).rsqrt()
