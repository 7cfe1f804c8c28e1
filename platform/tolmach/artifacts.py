"""Stage results in the cache: named by a hash of their inputs, and complete only once marked."""

import contextlib
import dataclasses
import hashlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

_MARK = "complete.json"


def fingerprint(inputs: Any) -> str:
    """A short hash of JSON values and dataclasses."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=dataclasses.asdict).encode()).hexdigest()[:16]


def locate(cache: Path, stage: str, inputs: Any) -> Path:
    return cache / f"{stage}-{fingerprint(inputs)}"


def is_complete(folder: Path) -> bool:
    return (folder / _MARK).exists()


def obtain(cache: Path, stage: str, inputs: Any, build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills for these inputs."""
    fill(folder := locate(cache, stage, inputs), inputs, build)
    return folder


def fill(folder: Path, inputs: Any, build: Callable[[Path], None]) -> None:
    """Call `build` unless the folder is complete. It may find there what an interrupted attempt left."""
    if not is_complete(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):  # a second job or thread waits, and then finds the mark
            if not is_complete(folder):
                build(folder)
                write_json(folder / _MARK, {"inputs": inputs})


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that becomes `path` once it is written and on the disk, so no reader sees half a file."""
    scratch = path.with_name(f".{path.name}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, default=dataclasses.asdict) + "\n")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, "utf-8", newline="\n")
