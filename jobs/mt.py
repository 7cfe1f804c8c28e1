#!/usr/bin/env python3
"""Bilingual text translation: a model for each direction."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "platform"))  # this checkout, installed or not

from tolmach.cli.job import run

if __name__ == "__main__":
    run("mt")
