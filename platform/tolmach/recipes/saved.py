"""Score models that are already trained."""

from tolmach.config import Run
from tolmach.manifest import Manifest
from tolmach.modelcard import ModelCard
from tolmach.stages.decode import Decoding
from tolmach.stages.evaluate import Evaluation, evaluate
from tolmach.stages.job import Job
from tolmach.stages.prepare import prepare, shards_of
from tolmach.stages.publish import account


def score_saved(job: Job[Run], manifest: Manifest, name: str, what: Decoding) -> Evaluation:
    account(job, [manifest.left_out])
    utterances = manifest.rows(what.tasks, job.config.scored_split, extended=True)["utterance"]
    splits = manifest.utterances["split"].take(utterances).unique().to_pylist()
    languages = {task.source for task in what.tasks if task.kind != "mt"}
    rate = ModelCard.of_ensemble(what.recognisers or what.models).sample_rate
    corpus = prepare(job, manifest, shards_of(manifest, job.config, job.places.cache, languages, rate, splits))
    return evaluate(job, corpus, {name: [what]})[0]
