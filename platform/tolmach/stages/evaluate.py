"""Decode a split on all workers, and score every row of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tolmach import __version__, artifacts
from tolmach.cluster import run
from tolmach.manifest import SPEAKER_TRAITS, Manifest, digest
from tolmach.modelcard import ModelCard
from tolmach.saved import fingerprint
from tolmach.scoring.bleu import Score, bleu
from tolmach.scoring.language import LanguageModel
from tolmach.stages.job import Job
from tolmach.stages.prepare import Corpus
from tolmach.tasks import Task
from tolmach.terminal import progress
from tolmach.workers.decode import HYPOTHESES, Decode

FORMAT = 1
FAULTS = ("unreadable", "empty", "cut", "wrong_language")
_SAMPLE_SENTENCES = 2000


@dataclass(frozen=True)
class Evaluation:
    scores: list[Score]
    faults: dict[str, dict[str, int]]  # for each task, the number of rows with each of FAULTS
    hypotheses: pa.Table


def evaluate(job: Job, corpus: Corpus, model: Path, tasks: Sequence[Task]) -> Evaluation:
    manifest, split, written = corpus.manifest, job.config.split, ModelCard.load(model).languages
    rows = manifest.rows(tasks, split)
    languages = pa.array([task.target for task in tasks]).take(rows["task"])
    unreadable = pc.is_valid(corpus.clips.table["problem"].take(rows["utterance"]))
    wanted = pa.table({"row": np.arange(len(rows)), "utterance": rows["utterance"], "language": languages})
    found = _decode(job, corpus, model, wanted.filter(pc.and_not(pc.is_in(languages, pa.array(written)), unreadable)))
    # A row that was not decoded stays in, with an empty hypothesis: leaving it out would raise the score.
    found = found.take(pc.index_in(wanted["row"], found["row"].combine_chunks()))
    spoken = manifest.utterances.take(rows["utterance"])
    hypotheses = pc.fill_null(found["hypothesis"], "")
    table = pa.table(
        {
            "task": pa.array([str(task) for task in tasks]).take(rows["task"]),
            **{name: spoken[name] for name in ("clip", "speaker", *SPEAKER_TRAITS)},
            "reference": rows["text"],
            "hypothesis": hypotheses,
            "score": found["score"],
            "unreadable": unreadable,
            "empty": pc.and_not(pc.equal(hypotheses, ""), unreadable),
            "cut": pc.fill_null(found["cut"], False),
            "wrong_language": _wrong_language(manifest, hypotheses, rows["text"], languages),
        },
        metadata={"format": str(FORMAT), "synthetic": str(manifest.synthetic).lower()},
    )
    scores, faults = [], {}
    for task in tasks:
        part = table.filter(pc.field("task") == str(task))
        score = bleu(job.system, task, part["hypothesis"].to_pylist(), part["reference"].to_pylist())
        origin = f"|split:{split}|beam:{job.config.search.beam}" + "|corpus:synthetic-demo" * manifest.synthetic
        scores.append(replace(score, signature=score.signature + origin))
        faults[str(task)] = {fault: pc.sum(part[fault]).as_py() for fault in FAULTS}
    return Evaluation(scores, faults, table)


def _decode(job: Job, corpus: Corpus, model: Path, wanted: pa.Table) -> pa.Table:
    def decode(folder: Path) -> None:
        done = 0

        def listen(rows: int) -> None:
            nonlocal done
            done += rows
            advance(done, "")

        with progress(job.console, "decode  ", len(wanted)) as advance:
            parts = run.each(job.cluster, Decode(model, corpus.clips, wanted, job.config.search), listen)
        with artifacts.replacing(folder / "hypotheses.parquet") as scratch:
            pq.write_table(pa.concat_tables(parts), scratch)

    sounds = corpus.clips.table["digest"].take(wanted["utterance"])
    inputs = [__version__, fingerprint(model), digest(wanted["row"], sounds, wanted["language"]), job.config.search]
    folder = artifacts.obtain(job.places.cache, "decoded", inputs, decode)
    return pq.read_table(folder / "hypotheses.parquet", schema=HYPOTHESES)


def _wrong_language(
    manifest: Manifest, hypotheses: pa.ChunkedArray, references: pa.ChunkedArray, languages: pa.ChunkedArray
) -> list[bool]:
    """A row whose reference itself looks foreign, such as a name, is not counted."""
    texts = pa.concat_tables(
        t.select(["language", "text", "split"]) for t in (manifest.translations, manifest.utterances)
    )
    samples = {}
    for language in texts["language"].unique().to_pylist():
        text = texts.filter((pc.field("language") == language) & (pc.field("split") == "train"))["text"]
        samples[language] = text.take(np.arange(0, len(text), len(text) // _SAMPLE_SENTENCES + 1)).to_pylist()
    model = LanguageModel(samples)
    rows = zip(hypotheses.to_pylist(), references.to_pylist(), languages.to_pylist(), strict=True)
    return [model.strays(output, language) and not model.strays(right, language) for output, right, language in rows]
