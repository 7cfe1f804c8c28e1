"""What a job shows: bars in a terminal, plain lines in a log, and nothing of Ray's or MLflow's."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TextIO

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

_SECONDS_BETWEEN_LINES = 15

Advance = Callable[[int, str], None]  # takes the count done so far, and a remark


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def console_on(screen: TextIO) -> Console:
    """A console that takes all text as it is, and does not fold a log's lines."""
    width = None if screen.isatty() else 160
    return Console(file=screen, width=width, markup=False, emoji=False, highlight=False, soft_wrap=True)


@contextlib.contextmanager
def quiet_console(log: Path) -> Iterator[Console]:
    """A console on standard output, while all else that this process and its children print goes to `log`."""
    streams = (sys.stdout, sys.stderr)
    for stream in streams:
        stream.flush()
    originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with log.open("ab") as file, open(originals[1], "w", encoding="utf-8", closefd=False) as screen:
        for descriptor in originals:
            os.dup2(file.fileno(), descriptor)
        try:
            yield console_on(screen)
        finally:
            for stream in (*streams, screen):
                stream.flush()
            for descriptor, original in originals.items():
                os.dup2(original, descriptor)
    for original in originals.values():
        os.close(original)


@contextlib.contextmanager
def progress(console: Console, name: str, total: int, done: int = 0, bar: bool = True) -> Iterator[Advance]:
    """Show a count rising to `total`, with the time left. Counts that rise side by side must ask for no `bar`."""
    first: tuple[float, int] | None = None
    shown = -float("inf")
    columns = TextColumn(name, markup=False), BarColumn(20), MofNCompleteColumn(), TextColumn("{task.description}")
    drawn = bar and console.is_terminal
    display = Progress(*columns, console=console, redirect_stdout=False, redirect_stderr=False, refresh_per_second=2)
    task = display.add_task("", total=total, completed=done)

    def advance(count: int, remark: str) -> None:
        nonlocal first, shown
        now = time.monotonic()
        first = first or (now, count)  # the pace is taken from here on, without the time to start up
        remarks = [remark] if remark else []
        if first[1] < count < total:
            remarks.append(f"{duration((now - first[0]) / (count - first[1]) * (total - count))} left")
        display.update(task, completed=count, description=", ".join(remarks))
        if not drawn and (count == total or now - shown >= _SECONDS_BETWEEN_LINES):
            console.print(", ".join([f"{name} {count}/{total}", *remarks]))
            shown = now

    with display if drawn else contextlib.nullcontext():
        yield advance
