#!/usr/bin/env python3
"""How large should the vocabulary be? A2A with several numbers of byte-pair pieces."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "platform"))  # this checkout, installed or not

from tolmach.cli.tuning import sweep

if __name__ == "__main__":
    sweep("vocab_size")
