"""From an audio file to the features that a model reads."""

import contextlib
import errno
import io
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from tolmach import mp3
from tolmach.errors import InputError
from tolmach.modelcard import ModelCard

RATE = 16_000
MAX_SECONDS = 120
_MAX_BYTES = 2**28
RATES = range(2_000, 768_001)
MISSING, TRUNCATED = "audio file is missing", "audio is truncated"
_FRAME_SAMPLES = RATE // 100
_MP3_FRAME = 1152  # samples

Wave = NDArray[np.float32]


class AudioError(InputError):
    """A clip that cannot be used. `reason` is the same for all clips with that fault."""

    def __init__(self, name: object, reason: str) -> None:
        super().__init__(name, reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.args[0]}: {self.reason}"


def check_size(size: int, name: object) -> None:
    if size > _MAX_BYTES:
        raise AudioError(name, f"audio file is larger than {_MAX_BYTES // 2**20} MB")


def check_length(samples: int, rate: int, name: object) -> None:
    if samples <= 0:
        raise AudioError(name, "audio is empty")
    if samples > MAX_SECONDS * rate:
        raise AudioError(name, f"audio is longer than {MAX_SECONDS} seconds")


def size_of(path: str | os.PathLike[str]) -> int:
    try:
        status = os.stat(path)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG):
            raise AudioError(path, MISSING) from None
        raise  # any other failure may pass, and must not be cached as a fact
    if not stat.S_ISREG(status.st_mode):
        raise AudioError(path, "audio is not a plain file")
    return status.st_size


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    check_size(size_of(path), path)
    return Path(path).read_bytes()


@contextlib.contextmanager
def sound_file(source: BinaryIO, name: object) -> Iterator[Any]:
    import soundfile

    try:
        with soundfile.SoundFile(source) as file:
            yield file
    except soundfile.SoundFileError:
        raise AudioError(name, "audio cannot be decoded as WAV, FLAC, MP3 or OGG") from None


def decode(content: bytes, name: object, whole: bool = False) -> tuple[Wave, int]:
    """The mono samples and the rate of a WAV, FLAC, MP3 or OGG file. With `whole`, a truncated one is refused."""
    check_length(len(content), _MAX_BYTES, name)
    with sound_file(io.BytesIO(content), name) as file:
        stream = mp3.walk(content) if file.format == "MP3" else None
        if stream and not stream.states_length and stream.samples > file.frames + _MP3_FRAME * 2:
            # The decoder would stop at its estimate, which is too low if the bit rate varies.
            content = mp3.inflated(content, stream, stream.samples / max(1, file.frames))
        else:
            return _samples(file, stream, name, whole)
    with sound_file(io.BytesIO(content), name) as file:
        return _samples(file, stream, name, whole)


def _samples(file: Any, stream: mp3.Stream | None, name: object, whole: bool) -> tuple[Wave, int]:
    # One sample past the limit shows that a clip is too long, without decoding it all.
    samples = file.read(min(file.frames, MAX_SECONDS * file.samplerate + 1), dtype="float32")
    wave, estimated = checked(samples, file.samplerate, name), stream and not stream.states_length
    if whole and (_is_cut(file, stream) or (len(wave) < file.frames - _MP3_FRAME and not estimated)):
        raise AudioError(name, TRUNCATED)
    return wave, file.samplerate


def _is_cut(file: Any, stream: mp3.Stream | None) -> bool:
    """libsndfile reads what is there, and only its log tells. A WAV written to a pipe claims 2 GB or more."""
    sizes = re.findall(r"(?:data|SSND) : (\d+) \(should be (\d+)\)", log := file.extra_info)
    short = any(int(found) + 1 < int(claimed) < 2**31 - 2**16 for claimed, found in sizes)
    return stream.cut if stream else short or bool(re.search("Junk after the last page|without an End-Of-Stream", log))


def seconds(content: bytes, name: object) -> float:
    """A clip's length, without decoding it."""
    check_length(len(content), _MAX_BYTES, name)
    with sound_file(io.BytesIO(content), name) as file:
        stream = mp3.walk(content) if file.format == "MP3" else None
        if _is_cut(file, stream):
            raise AudioError(name, TRUNCATED)
        samples = stream.samples if stream and stream.samples and not stream.states_length else file.frames
        check_length(samples, file.samplerate, name)
        return samples / file.samplerate


def checked(samples: NDArray[np.floating], rate: int, name: object) -> Wave:
    """Mix (samples,) or (samples, channels) to mono, refusing what no model can read."""
    if rate not in RATES:
        raise AudioError(name, f"sample rate is outside {RATES[0]} to {RATES[-1]} Hz")
    check_length(len(samples) if samples.size else 0, rate, name)
    if not (np.abs(samples) < 1e6).all():
        raise AudioError(name, "audio holds samples that are not finite, or far outside -1 to 1")
    channels = samples.size // len(samples)
    mono = samples.ravel() if channels == 1 else samples @ np.full(channels, 1 / channels, samples.dtype)
    return np.ascontiguousarray(mono, np.float32)


def samples(wave: Wave, rate: int) -> NDArray[np.float32]:
    """For the models that hear samples, (frames, samples): a frame has 10 ms, as one of filter banks does."""
    wave = _resampled(wave, rate, RATE)
    return np.pad(wave, (0, -len(wave) % _FRAME_SAMPLES)).reshape(-1, _FRAME_SAMPLES)


def inputs_for(card: ModelCard, wave: Wave, rate: int) -> NDArray[np.float32]:
    return samples(wave, rate) if card.reads_samples else features(wave, rate, card.sample_rate)


def _resampled(wave: Wave, rate: int, wanted: int) -> Wave:
    if rate == wanted:
        return wave
    import soxr

    return soxr.resample(wave, rate, wanted) if len(wave) * wanted >= rate else wave[:1]


def features(wave: Wave, rate: int, model_rate: int | None = RATE) -> NDArray[np.float32]:
    """Normalised filter banks (frames, mels), at the model's sample rate or, if it has none, at the clip's own."""
    from tolmach.core.fbank import fbank, normalise

    return normalise(fbank(_resampled(wave, rate, model_rate or rate), model_rate or rate)).numpy()
