#!/usr/bin/env python3
"""How wide should the model be? A2A at several widths, each from an ASR encoder of its own."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "platform"))  # this checkout, installed or not

from tolmach.cli.tuning import sweep

if __name__ == "__main__":
    sweep("d_model")
