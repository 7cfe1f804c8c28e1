#!/usr/bin/env python3
"""Monolingual speech recognition: a model for each language, from the English one's encoder."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "platform"))  # this checkout, installed or not

from tolmach.cli.job import run

if __name__ == "__main__":
    run("asr")
