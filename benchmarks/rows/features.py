"""From MP3s to stored features, in a process for each core that has already started."""

import functools
import multiprocessing
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import torch

from rows.environments import serving
from rows.race import US, Result, Setting, result, seconds
from tolmach import audio
from tolmach.core.cpu import keep_memory
from tolmach.features import shards


def _write(cache: Path, paths: list[str]) -> None:
    keep_memory()
    for shard in shards(cache, pa.table({"clip": paths, "file": paths, "part": [""] * len(paths)}), stored=True):
        shard.write()


def features(setting: Setting) -> Iterator[Result]:
    paths, cores = sorted(setting.data.glob("data/*/*/clips/*.mp3")), os.cpu_count() or 1
    hours = sum(audio.seconds(path.read_bytes(), path) for path in paths) / 3600
    parts = [list(map(str, paths[core::cores])) for core in range(cores)]
    context = multiprocessing.get_context("spawn")
    with context.Pool(cores, torch.set_num_threads, (1,)) as pool, serving("filter_banks") as call:

        def rate(name: str) -> float:
            with tempfile.TemporaryDirectory(dir=setting.work) as folder:
                if name == US:
                    return hours / seconds(lambda: pool.map(functools.partial(_write, Path(folder)), parts, 1))
                return hours / call("extract", name, folder, parts)["seconds"]

        runners = {name: functools.partial(rate, name) for name in (US, "Lhotse", "torchaudio", "decoding alone")}
        for warm_up in runners.values():
            warm_up()
        samples = setting.race(runners)
    floor = {US: samples[US], "decoding alone": samples.pop("decoding alone")}
    yield result("Audio to stored features", "hours/s", samples, 2)
    yield result("Audio to stored features, against decoding alone", "hours/s", floor, 1 / 1.2)
