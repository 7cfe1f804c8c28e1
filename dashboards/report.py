#!/usr/bin/env python3
"""What MLflow cannot draw: several runs or sweeps in one page. The same as `tolmach report`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "platform"))  # this checkout, installed or not

from tolmach.cli.tuning import report

if __name__ == "__main__":
    report()
