"""Read every clip once: its length, its fault if it has one, and its features."""

from dataclasses import dataclass

from tolmach import artifacts
from tolmach.cluster.data import write_shards
from tolmach.features import Clips, shards
from tolmach.manifest import Manifest
from tolmach.stages.job import Job
from tolmach.terminal import progress


@dataclass(frozen=True)
class Corpus:
    manifest: Manifest
    clips: Clips


def prepare(job: Job, manifest: Manifest) -> Corpus:
    names = manifest.utterances["clip"].to_pylist()
    every = list(shards(job.places.cache / "features", manifest.root, names, job.config.features == "stored"))
    if missing := [shard for shard in every if not artifacts.is_complete(shard.folder)]:
        done = len(names) - sum(len(shard.clips) for shard in missing)
        with progress(job.console, "features", len(names), done) as advance:
            for clips in write_shards(missing):
                done += clips
                advance(done, "")
    else:
        job.console.print("features cached")
    return Corpus(manifest, Clips(every))
