"""Read every clip once: its length, its fault if it has one, and its features."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import torch

from tolmach import copies
from tolmach.cluster.data import write_shards
from tolmach.config import Run
from tolmach.corpus import sheets
from tolmach.corpus.losses import check_audio
from tolmach.features import Clips, Shard, are_written, shards
from tolmach.manifest import SPLITS, Manifest
from tolmach.stages.job import Job
from tolmach.storage import Location
from tolmach.terminal import progress

_FEW_CLIPS = 1000  # one core has read them before Ray Data's workers have started


@dataclass(frozen=True)
class Corpus:
    manifest: Manifest
    clips: Clips


def shards_of(
    manifest: Manifest,
    config: Run,
    cache: Location,
    languages: Collection[str],
    rate: int | None,
    splits: Collection[str] = SPLITS,
) -> list[Shard]:
    """No shard mixes languages or splits, so a job that needs only some of them finds another job's shards."""
    found: list[Shard] = []
    for language in sorted(languages):
        for split in splits:
            part = manifest.utterances.filter((pc.field("language") == language) & (pc.field("split") == split))
            found += shards(cache / "features", part, config.features == "stored", rate)
    return found


def account(job: Job[Run], left_out: Sequence[pa.Table]) -> None:
    """Say how many rows are left out, and list them."""
    for line in sheets.account(job.places.out, left_out):
        job.console.print(line)


def _write_here(few: Sequence[Shard]) -> Iterator[int]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as in a task, so that sums are rounded alike
    try:
        yield from map(Shard.write, few)
    finally:
        torch.set_num_threads(threads)


def prepare(job: Job[Run], manifest: Manifest, every: list[Shard]) -> Corpus:
    if missing := [shard for shard, written in zip(every, are_written(every), strict=True) if not written]:
        total = sum(len(shard.clips) for shard in every)
        done = total - sum(len(shard.clips) for shard in missing)
        with progress(job.console, "features", total, done) as advance:
            few = total - done <= _FEW_CLIPS and all(shard.is_local for shard in missing)
            for clips in _write_here(missing) if few else write_shards(job.cluster, missing, job.console.print):
                done += clips
                advance(done, "")
    elif every:
        job.console.print("features cached")
    corpus = Corpus(manifest, Clips(every, manifest.utterances))
    if not job.places.cache.is_local and (size := corpus.clips.stored_bytes) > copies.bound():
        job.console.print(
            f"note     the features take {size / 1e9:,.3g} GB, and a node keeps {copies.bound() / 1e9:,.3g}: each clip "
            "beyond that costs a request whenever it is read. Raise TOLMACH_SCRATCH_GB on the nodes"
        )
    check_audio(manifest.utterances, corpus.clips.table, job.config.max_loss)
    return corpus
