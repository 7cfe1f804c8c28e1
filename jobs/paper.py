#!/usr/bin/env python3
"""Every system of the paper, or some of them, and its Tables 2 to 4."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "platform"))  # this checkout, installed or not

from tolmach.cli.job import run

if __name__ == "__main__":
    run("paper")
