#!/usr/bin/env python3
"""Time every command that does not train, on the spoken digits at two sizes. MODEL has been trained on them."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_SHARED = Path(__file__).resolve().parents[2] / "shared"
_TEXT = "text/st.en-de"
_COMMANDS = (
    "corpus stats digits",
    "corpus split digits",
    "corpus check digits --meaning none",
    "run a2a --corpus digits --dry-run",
    "evaluate {model} --corpus digits --out five",
    "evaluate {model} --corpus digits --out one --search.beam 1",
    f"score --task st:en-de --ref five/{_TEXT}.ref --hyp five/{_TEXT}.hyp",
    "compare five one",
    "report five one",
    "translate {model} digits/ar/clips --to en",
    "import-fairseq {fairseq}/checkpoint.pt --data {fairseq} --out imported",
    "export imported --out exported",
)


def _timed(command: list[str], work: str) -> str:
    began = time.monotonic()
    with Path(work, "log").open("w") as log:
        child = subprocess.Popen(
            [Path(sys.executable).with_name("tolmach"), *command], cwd=work, stdout=log, stderr=log
        )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(Path(work, "log").read_text())
    return f"{time.monotonic() - began:6.1f} s {usage.ru_maxrss / 1024:6,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--data", type=Path, default=os.environ.get("TOLMACH_TEST_DATA", _SHARED))
    parser.add_argument("--scales", nargs="+", default=["0.5", "5"])
    flags = parser.parse_args()
    paths = {"model": flags.model.resolve(), "fairseq": flags.data.resolve() / "reference/fairseq"}
    for scale in flags.scales:
        with tempfile.TemporaryDirectory() as work:
            make = [sys.executable, flags.data / "bin/make-digits", Path(work, "digits"), "--scale", scale]
            subprocess.run(make, check=True)
            for command in _COMMANDS:
                print(scale, _timed([word.format(**paths) for word in command.split()], work), command, flush=True)


if __name__ == "__main__":
    main()
