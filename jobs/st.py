#!/usr/bin/env python3
"""Bilingual speech translation: a model for each direction, from the English ASR encoder."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "platform"))  # this checkout, installed or not

from tolmach.cli.job import run

if __name__ == "__main__":
    run("st")
