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
from tolmach.config import Run
from tolmach.manifest import SPEAKER_TRAITS, Manifest, digest
from tolmach.modelcard import ModelCard
from tolmach.saved import fingerprint
from tolmach.scoring import outputs
from tolmach.scoring.language import LanguageModel
from tolmach.scoring.scores import GroupScore, Score, count, group_scores, scores
from tolmach.scoring.script import wrong_script
from tolmach.stages.job import Job
from tolmach.stages.prepare import Corpus
from tolmach.tasks import Task
from tolmach.terminal import progress
from tolmach.workers.decode import HYPOTHESES, Decode

FAULTS = ("unreadable", "empty", "cut", "wrong_language", "wrong_script")
_SAMPLE_SENTENCES = 2000


@dataclass(frozen=True)
class Evaluation:
    scores: list[Score]
    groups: list[GroupScore]
    faults: dict[str, dict[str, int]]  # for each task, the number of rows with each of FAULTS
    hypotheses: pa.Table
    synthetic: bool


def evaluate(job: Job[Run], corpus: Corpus, models: list[Path], tasks: Sequence[Task]) -> Evaluation:
    """Score one model, or several as an ensemble."""
    config, synthetic = job.config, corpus.manifest.synthetic
    origin = f"|split:{config.split}|beam:{config.search.beam}|lenpen:{config.search.length_penalty:g}"
    origin += "|corpus:synthetic-demo" * synthetic
    table, parts = _hypotheses(job, corpus, models, tasks), []
    found, groups, faults = list[Score](), list[GroupScore](), {}
    for task in tasks:
        part = table.filter(pc.field("task") == str(task))
        hypotheses, references = part["hypothesis"].to_pylist(), part["reference"].to_pylist()
        parts.append(part := part.append_column("wrong_script", pa.array(wrong_script(hypotheses, references))))
        counts = [replace(each, signature=each.signature + origin) for each in count(task, hypotheses, references)]
        found += scores(job.system, task, counts)
        traits = {trait: part[trait].to_pylist() for trait in SPEAKER_TRAITS}
        groups += group_scores(task, counts[0], part["speaker"].to_pylist(), traits)
        faults[str(task)] = {fault: pc.sum(part[fault]).as_py() for fault in FAULTS}
    notes = {"format": str(outputs.FORMAT), "synthetic": str(synthetic).lower()}
    return Evaluation(found, groups, faults, pa.concat_tables(parts).replace_schema_metadata(notes), synthetic)


def _hypotheses(job: Job[Run], corpus: Corpus, models: list[Path], tasks: Sequence[Task]) -> pa.Table:
    manifest, split, written = corpus.manifest, job.config.scored_split, ModelCard.of_ensemble(models).languages
    rows = manifest.rows(tasks, split)
    languages = pa.array([task.target for task in tasks]).take(rows["task"])
    unreadable = pc.is_valid(corpus.clips.table["problem"].take(rows["utterance"]))
    wanted = pa.table({"row": np.arange(len(rows)), "utterance": rows["utterance"], "language": languages})
    found = _decode(job, corpus, models, wanted.filter(pc.and_not(pc.is_in(languages, pa.array(written)), unreadable)))
    # A row that was not decoded stays in, with an empty hypothesis: leaving it out would raise the score.
    found = found.take(pc.index_in(wanted["row"], found["row"].combine_chunks()))
    spoken = manifest.utterances.take(rows["utterance"])
    hypotheses = pc.fill_null(found["hypothesis"], "")
    return pa.table(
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
    )


def _decode(job: Job[Run], corpus: Corpus, models: list[Path], wanted: pa.Table) -> pa.Table:
    def decode(folder: Path) -> None:
        done = 0

        def listen(rows: int) -> None:
            nonlocal done
            done += rows
            advance(done, "")

        with progress(job.console, "decode  ", len(wanted)) as advance:
            parts = run.each(job.cluster, Decode(models, corpus.clips, wanted, job.config.search), listen)
        with artifacts.replacing(folder / "hypotheses.parquet") as scratch:
            pq.write_table(pa.concat_tables(parts), scratch)

    sounds = corpus.clips.table["digest"].take(wanted["utterance"])
    inputs = [
        __version__,
        list(map(fingerprint, models)),
        digest(wanted["row"], sounds, wanted["language"]),
        job.config.search,
    ]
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
