#!/usr/bin/env python3
"""Voice the demo corpus's word bank. Needs espeak-ng; run it only after changing the demo's words or voices."""

import io
import json
import subprocess

import numpy as np
import soundfile
import soxr

from tolmach.audio import Wave
from tolmach.corpus.demo import grammar
from tolmach.corpus.demo.compose import BANK, RATE, VOICES


def say(word: str, language: str, variant: str, pitch: int) -> Wave:
    """One word, without the silence around it."""
    command = ["espeak-ng", "--stdout", "-z", "-v", f"{language}+{variant}", "-p", str(pitch), "-s", "210"]
    spoken = subprocess.run([*command, word.rpartition("=")[2]], capture_output=True, check=True).stdout
    wave, rate = soundfile.read(io.BytesIO(spoken), dtype="float32")
    wave /= np.abs(wave).max()
    loud = np.flatnonzero(np.abs(wave) > 0.02)
    return 0.8 * soxr.resample(wave[loud[0] : loud[-1] + 1], rate, RATE)


def main() -> None:
    BANK.mkdir(exist_ok=True)
    index: dict[str, dict[str, list[tuple[int, int]]]] = {}
    for language in grammar.LANGUAGES:
        with soundfile.SoundFile(BANK / f"{language}.ogg", "w", RATE, 1, compression_level=0.85) as bank:
            for variant, pitch in (voice for voices in VOICES.values() for voice in voices):
                for word in grammar.lexicon(language):
                    start = bank.frames
                    bank.write(say(word, language, variant, pitch))
                    index.setdefault(language, {}).setdefault(variant, []).append((start, bank.frames))
    (BANK / "index.json").write_text(json.dumps(index, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
