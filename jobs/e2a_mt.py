#!/usr/bin/env python3
"""English-to-all text translation: one model for the corpus's directions from English."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "platform"))  # this checkout, installed or not

from tolmach.cli.job import run

if __name__ == "__main__":
    run("e2a-mt")
