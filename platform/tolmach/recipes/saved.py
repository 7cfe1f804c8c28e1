"""Read the clips that scoring a saved model needs."""

from tolmach.config import Run
from tolmach.manifest import Manifest
from tolmach.modelcard import ModelCard
from tolmach.stages.decode import Decoding
from tolmach.stages.job import Job
from tolmach.stages.prepare import Corpus, account, prepare, shards_of


def prepared_for(job: Job[Run], manifest: Manifest, what: Decoding) -> Corpus:
    account(job, [manifest.left_out])
    utterances = manifest.rows(what.tasks, job.config.scored_split, extended=True)["utterance"]
    splits = manifest.utterances["split"].take(utterances).unique().to_pylist()
    languages = {task.source for task in what.tasks if task.kind != "mt"}
    rate = ModelCard.of_ensemble(what.recognisers or what.models).sample_rate
    return prepare(job, manifest, shards_of(manifest, job.config, job.places.cache, languages, rate, splits))
