"""What using a saved model needs: its clips, and the model where the workers reach it."""

import functools

from tolmach import cache, copies, hub
from tolmach.config import Run
from tolmach.manifest import Manifest
from tolmach.modelcard import ModelCard
from tolmach.saved import copy_model, fingerprint
from tolmach.stages.decode import Decoding
from tolmach.stages.job import Job
from tolmach.stages.prepare import Corpus, account, prepare, shards_of
from tolmach.storage import Location


def within_reach(store: Location, name: str) -> Location:
    """Where the workers find a model. They may share nothing with the driver but the cache, and reach no Hub."""
    if hub.is_named(name):
        folder = hub.fetch(name)
        return cache.obtain(store, "model", [name, folder.name], functools.partial(copy_model, folder))
    if not (model := Location.of(name)).is_local or store.is_local:
        return model
    return cache.obtain(store, "model", fingerprint(model.path), functools.partial(copy_model, model.path))


def prepared_for(job: Job[Run], manifest: Manifest, what: Decoding) -> Corpus:
    account(job, [manifest.left_out])
    utterances = manifest.rows(what.tasks, job.config.scored_split, extended=True)["utterance"]
    splits = manifest.utterances["split"].take(utterances).unique().to_pylist()
    languages = {task.source for task in what.tasks if task.kind != "mt"}
    rate = ModelCard.of_ensemble([*map(copies.folder, what.recognisers or what.models)]).sample_rate
    return prepare(job, manifest, shards_of(manifest, job.config, job.places.cache, languages, rate, splits))
