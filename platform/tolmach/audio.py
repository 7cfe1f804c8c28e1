"""From an audio file to the features that a model reads."""

import io
import os
import stat
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tolmach.errors import InputError

RATE = 16_000
MAX_SECONDS = 120
_MAX_BYTES = 2**28
RATES = range(2_000, 768_001)

Wave = NDArray[np.float32]


class AudioError(InputError):
    """A clip that cannot be used. `reason` is the same for all clips with that fault."""

    def __init__(self, name: object, reason: str) -> None:
        super().__init__(name, reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.args[0]}: {self.reason}"


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):  # any other failure may pass, and must not be cached as a fact
        raise AudioError(path, "audio file is missing") from None
    if not stat.S_ISREG(status.st_mode):
        raise AudioError(path, "audio is not a plain file")
    if status.st_size > _MAX_BYTES:
        raise AudioError(path, f"audio file is larger than {_MAX_BYTES // 2**20} MB")
    return Path(path).read_bytes()


def decode(content: bytes, name: object) -> tuple[Wave, int]:
    """The mono samples and the rate of a WAV, FLAC, MP3 or OGG file's content."""
    import soundfile

    try:
        with soundfile.SoundFile(io.BytesIO(content)) as file:
            # One sample past the limit shows that a clip is too long, without decoding it all.
            samples = file.read(min(file.frames, MAX_SECONDS * file.samplerate + 1), dtype="float32")
            return checked(samples, file.samplerate, name), file.samplerate
    except soundfile.SoundFileError:
        raise AudioError(name, "audio cannot be decoded as WAV, FLAC, MP3 or OGG") from None


def checked(samples: NDArray[np.floating], rate: int, name: object) -> Wave:
    """Mix (samples,) or (samples, channels) to mono, refusing what no model can read."""
    if rate not in RATES:
        raise AudioError(name, f"sample rate is outside {RATES[0]} to {RATES[-1]} Hz")
    if not samples.size:
        raise AudioError(name, "audio is empty")
    if len(samples) > MAX_SECONDS * rate:
        raise AudioError(name, f"audio is longer than {MAX_SECONDS} seconds")
    if not (np.abs(samples) < 1e6).all():
        raise AudioError(name, "audio holds samples that are not finite, or far outside -1 to 1")
    mono = samples if samples.ndim == 1 else samples @ np.full(samples.shape[1], 1 / samples.shape[1], samples.dtype)
    return np.ascontiguousarray(mono, np.float32)


def features(wave: Wave, rate: int, model_rate: int | None = RATE) -> NDArray[np.float32]:
    """Normalised filter banks (frames, mels), at the model's sample rate or, if it has none, at the clip's own."""
    from tolmach.core.fbank import fbank, normalise

    if model_rate and model_rate != rate:
        import soxr

        wave, rate = soxr.resample(wave, rate, model_rate), model_rate
    return normalise(fbank(wave, rate)).numpy()
