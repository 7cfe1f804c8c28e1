#!/usr/bin/env python3
"""A random search over the temperature, the width and the vocabulary together."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "platform"))  # this checkout, installed or not

from tolmach.cli.tuning import sweep

if __name__ == "__main__":
    sweep("joint")
