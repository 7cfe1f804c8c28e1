import io

import numpy as np
import pytest
import soundfile

from samples import tones
from tolmach import audio

WAVE = np.concatenate([np.random.default_rng(0).normal(0, 0.2, 8000), np.zeros(32_000), tones([0, 1, 2] * 4)])


def encoded(kind, subtype=None):
    soundfile.write(file := io.BytesIO(), WAVE, 16_000, subtype, format=kind)
    return file.getvalue()


@pytest.mark.parametrize("kind", [("WAV",), ("FLAC",), ("MP3",), ("OGG", "VORBIS"), ("OGG", "OPUS")], ids=str)
def test_a_file_that_was_cut_short_is_noticed(kind):
    whole = encoded(*kind)
    assert len(audio.decode(whole, "x", whole=True)[0]) == len(WAVE) == round(audio.seconds(whole, "x") * 16_000)
    with pytest.raises(audio.AudioError, match=r"truncated|cannot be decoded"):
        audio.decode(whole[: len(whole) * 9 // 10], "x", whole=True)


def test_a_real_clip_without_a_length_header_is_noticed_when_cut_and_can_still_be_translated(shared):
    whole = min(shared.glob("data/common-voice/de/clips/*.mp3")).read_bytes()
    wave, rate = audio.decode(whole, "x", whole=True)
    assert audio.seconds(whole, "x") == len(wave) / rate
    for read in (audio.seconds, lambda *given: audio.decode(*given, whole=True)):
        with pytest.raises(audio.AudioError, match=r"truncated"):
            read(whole[:8192], "x")
    assert 0 < len(audio.decode(whole[:8192], "x")[0]) < len(wave)


def test_an_mp3_of_variable_bit_rate_without_a_length_header_keeps_its_end():
    whole = encoded("MP3")
    bare = whole[whole.index(b"\xff\xf3", 10) :]
    assert soundfile.info(io.BytesIO(bare)).frames < len(WAVE) / 2
    assert len(WAVE) <= len(audio.decode(bare, "x", whole=True)[0]) < len(WAVE) + 2000


def test_a_wav_that_was_written_to_a_pipe_is_whole():
    piped = bytearray(encoded("WAV"))
    piped[4:8] = piped[40:44] = b"\xff" * 4
    assert len(audio.decode(bytes(piped), "x", whole=True)[0]) == len(WAVE)
