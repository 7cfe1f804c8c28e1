"""Check all that can be checked in a moment; only then load torch, Ray and MLflow, and run the recipe."""

import time

from filelock import FileLock, Timeout

from tolmach.config import Config, resolve
from tolmach.corpus.covost import read_covost
from tolmach.corpus.demo.compose import demo_corpus
from tolmach.errors import InputError
from tolmach.manifest import Manifest
from tolmach.places import local_path, places
from tolmach.recipes.systems import System
from tolmach.tasks import Task
from tolmach.terminal import duration, quiet_console


def launch(system: System, config: Config) -> None:
    began, config = time.monotonic(), resolve(config)
    where = places(system.name, config)
    root = demo_corpus(where.cache) if config.corpus is None else local_path("--corpus", config.corpus)
    manifest = read_covost(root)
    trained, scored = (_directions(system, manifest, split) for split in ("train", config.split))
    for folder in (where.out, where.cache):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(where.out / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"another job is writing to {where.out}: wait for it, or give this one its own --out"
        ) from None

    with lock, quiet_console(where.out / "ray.log") as console:
        name = "the built-in SYNTHETIC demo" if manifest.synthetic else manifest.root
        console.print(f"job      {system.name}, preset {config.preset}: {system.summary}")
        console.print(f"corpus   {name}, {len(manifest.utterances):,} clips")
        console.print(f"train    {' '.join(map(str, manifest.tasks('asr')))}, then {' '.join(map(str, trained))}")
        console.print(f"out      {where.out} (Ray's own messages go to ray.log there)")

        from tolmach.recipes.multilingual import multilingual
        from tolmach.stages.job import start

        with start(system.name, config, where, manifest, console) as job:
            multilingual(job, manifest, trained, scored)
        console.print(f"\nDone in {duration(time.monotonic() - began)}. The model and scores are in {where.out}")


def _directions(system: System, manifest: Manifest, split: str) -> list[Task]:
    present = manifest.tasks("st", split)
    if chosen := [task for task in present if system.covers(task)]:
        return chosen
    others = f"; it has them for {' '.join(map(str, present))}" if present else ""
    raise InputError(f"corpus {manifest.root} has no {split} rows for {system.name} ({system.summary}){others}")
