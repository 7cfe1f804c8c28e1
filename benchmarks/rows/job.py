"""Run the real job, on its embedded Ray cluster."""

import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from peers.serve import peak_megabytes

from rows.environments import ROOT
from tolmach.curves import Point, read_curve
from tolmach.storage import Location


class Run(NamedTuple):
    began: float
    curve: list[Point]
    megabytes: float  # the peak of its largest process, which is the one that trains

    def at(self, step: int) -> Point:
        return next(point for point in self.curve if point.step == step)


def start(system: str, work: Path, flags: Sequence[object]) -> subprocess.Popen[bytes]:
    """Only features and vocabularies are kept from earlier runs."""
    for folder in (work / "out", *work.glob("cache/st-*"), *work.glob("cache/asr-*")):
        shutil.rmtree(folder, ignore_errors=True)
    command: list[Any] = [
        sys.executable,
        ROOT / "jobs" / f"{system}.py",
        "--out",
        "out",
        "--cache",
        "cache",
        *map(str, flags),
    ]
    with (work / "job.log").open("w") as log:
        return subprocess.Popen(command, cwd=work, stdout=log, stderr=log, preexec_fn=_heed_interrupts)


def _heed_interrupts() -> None:
    """A shell's background commands hand on that they ignore them."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def failure(work: Path) -> SystemExit:
    return SystemExit(f"the job has failed:\n{(work / 'job.log').read_text()[-2000:]}")


def until(step: int, work: Path, flags: Sequence[object]) -> Run:
    """Train speech translation from scratch, and stop the job once it has reported a step."""
    began, curve = time.time(), list[Point]()
    with start("e_st", work, flags) as job:
        try:
            while not curve or curve[-1].step < step:
                if job.poll() is not None:
                    raise failure(work)
                time.sleep(0.5)
                curve = [point for folder in work.glob("cache/st-*") for point in read_curve(Location.of(folder))]
            return Run(began, curve, max(map(peak_megabytes, _family(job.pid))))
        finally:
            job.send_signal(signal.SIGINT)


def _family(process: int) -> list[int]:
    children = (path.read_text().split() for path in Path(f"/proc/{process}/task").glob("*/children"))
    return [process, *(member for some in children for child in some for member in _family(int(child)))]
