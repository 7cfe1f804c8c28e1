#!/usr/bin/env python3
"""Sweep any settings by their dotted names, such as --vary st.dropout=0,0.1 model.heads=2,4."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "platform"))  # this checkout, installed or not

from tolmach.cli.tuning import sweep

if __name__ == "__main__":
    sweep("custom")
