"""One model for many directions, whose encoder starts from multilingual ASR."""

from collections.abc import Sequence

from tolmach.config import Config
from tolmach.manifest import Manifest
from tolmach.stages.evaluate import evaluate
from tolmach.stages.job import Job
from tolmach.stages.prepare import prepare
from tolmach.stages.publish import account, publish
from tolmach.stages.train import stage, train
from tolmach.tasks import Task


def multilingual(job: Job[Config], manifest: Manifest, trained: Sequence[Task], scored: Sequence[Task]) -> None:
    corpus = prepare(job, manifest)
    asr = stage(job, corpus, "asr", manifest.tasks("asr"), job.config.asr)
    st = stage(job, corpus, "st", trained, job.config.st, encoder=asr)
    account(job, [manifest.left_out, asr.data.left_out, st.data.left_out])
    model = train(job, st)
    publish(job, evaluate(job, corpus, [model], scored), {"asr": asr.folder.name, "st": st.folder.name}, model)
