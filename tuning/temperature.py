#!/usr/bin/env python3
"""How far should sampling lean towards small languages? A2A at several temperatures T."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "platform"))  # this checkout, installed or not

from tolmach.cli.tuning import sweep

if __name__ == "__main__":
    sweep("temperature")
