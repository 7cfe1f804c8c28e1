"""Read every clip once: its length, its fault if it has one, and its features."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from tolmach import artifacts
from tolmach.audio import RATE
from tolmach.cluster.data import write_shards
from tolmach.config import Run
from tolmach.features import Clips, Shard, shards
from tolmach.manifest import Manifest
from tolmach.stages.job import Job
from tolmach.terminal import progress


@dataclass(frozen=True)
class Corpus:
    manifest: Manifest
    clips: Clips


def prepare(job: Job[Run], manifest: Manifest, needed: pa.Table | None = None, rate: int | None = RATE) -> Corpus:
    """Prepare the whole corpus, or only the splits that hold the utterances of the `needed` rows."""
    utterances, cache, stored = manifest.utterances, job.places.cache / "features", job.config.features == "stored"
    splits = utterances["split"] if needed is None else utterances["split"].take(needed["utterance"])
    every: list[Shard] = []
    for split in splits.unique().to_pylist():  # apart, so that evaluating alone finds a job's shards
        names = utterances["clip"].filter(pc.equal(utterances["split"], split)).to_pylist()
        every += shards(cache, manifest.root, names, stored, rate)
    if missing := [shard for shard in every if not artifacts.is_complete(shard.folder)]:
        total = sum(len(shard.clips) for shard in every)
        done = total - sum(len(shard.clips) for shard in missing)
        with progress(job.console, "features", total, done) as advance:
            for clips in write_shards(missing):
                done += clips
                advance(done, "")
    else:
        job.console.print("features cached")
    return Corpus(manifest, Clips(every, utterances["clip"]))
