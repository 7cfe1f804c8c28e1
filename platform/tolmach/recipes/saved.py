"""Score models that are already trained."""

from collections.abc import Sequence
from pathlib import Path

from tolmach.config import Run
from tolmach.manifest import Manifest
from tolmach.modelcard import ModelCard
from tolmach.stages.evaluate import evaluate
from tolmach.stages.job import Job
from tolmach.stages.prepare import prepare
from tolmach.stages.publish import account, publish
from tolmach.tasks import Task


def score_saved(job: Job[Run], manifest: Manifest, models: list[Path], tasks: Sequence[Task]) -> None:
    account(job, [manifest.left_out])
    rows = manifest.rows(tasks, job.config.scored_split)
    corpus = prepare(job, manifest, rows, ModelCard.of_ensemble(models).sample_rate)
    origin = {f"model{number}": str(model) for number, model in enumerate(models, 1)}
    publish(job, evaluate(job, corpus, models, tasks), origin)
