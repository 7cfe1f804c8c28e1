"""Decode a split on all workers: from speech, from text, or from speech through a recogniser's text."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tolmach import __version__, artifacts, cache, copies
from tolmach.cluster import run
from tolmach.config import Run
from tolmach.corpus.text import normalise
from tolmach.errors import InputError
from tolmach.manifest import SPEAKER_TRAITS, digest
from tolmach.modelcard import ModelCard
from tolmach.saved import fingerprint
from tolmach.stages.job import Job
from tolmach.stages.prepare import Corpus
from tolmach.storage import Location
from tolmach.tasks import Task, names
from tolmach.terminal import progress
from tolmach.workers.decode import HYPOTHESES, Decode


@dataclass(frozen=True)
class Decoding:
    """Several `models`, or several `recognisers`, are an ensemble."""

    tasks: Sequence[Task]
    models: Sequence[Location]
    recognisers: Sequence[Location] = ()  # with these, the models translate their text


def decode(job: Job[Run], corpus: Corpus, what: Decoding) -> pa.Table:
    """Every row of the tasks, with its hypothesis.

    A row that cannot be decoded stays in, with an empty hypothesis: leaving it out would raise the score.
    """
    manifest, tasks = corpus.manifest, what.tasks
    rows = manifest.rows(tasks, job.config.scored_split, extended=True)
    if job.config.split == "train":  # a corpus may leave room there for texts that it does not have yet
        rows = rows.filter(pc.field("text") != "")
        if bare := [task for number, task in enumerate(tasks) if number not in rows["task"].to_numpy()]:
            raise InputError(f"{names(bare)} cannot be scored on the train split, where all its texts are empty")
    spoken = manifest.utterances.take(rows["utterance"])
    targets = pa.array([task.target for task in tasks]).take(rows["task"])
    wanted = pa.table({"utterance": rows["utterance"], "language": targets, "spoken": spoken["language"]})
    source, cut_before = pa.repeat("", len(rows)), pa.repeat(False, len(rows))
    if what.recognisers:
        distinct = rows["utterance"].unique()
        own = manifest.utterances["language"].take(distinct)
        asked = pa.table({"utterance": distinct, "language": own, "spoken": own})
        heard = search(job, corpus, what.recognisers, asked).take(pc.index_in(rows["utterance"], distinct))
        source, cut_before = pc.fill_null(heard["hypothesis"], ""), pc.fill_null(heard["cut"], False)
    elif tasks[0].kind == "mt":
        source = spoken["text"]
    if what.recognisers or tasks[0].kind == "mt":
        parts = (normalise(source.filter(pc.equal(rows["task"], n)), task.source) for n, task in enumerate(tasks))
        wanted = wanted.append_column(
            "source", pa.chunked_array([chunk for part in parts for chunk in part.chunks], pa.string())
        )

    found = search(job, corpus, what.models, wanted)
    hypotheses = pc.fill_null(found["hypothesis"], "")
    problems = corpus.clips.table["problem"].take(rows["utterance"])
    unreadable = pc.and_(pc.is_valid(problems), tasks[0].kind != "mt")
    return pa.table(
        {
            "utterance": rows["utterance"],
            "task": pa.array([str(task) for task in tasks]).take(rows["task"]),
            **{name: spoken[name] for name in ("clip", "speaker", *SPEAKER_TRAITS)},
            "source": source,
            "reference": rows["text"],
            "hypothesis": hypotheses,
            "score": found["score"],
            "unreadable": unreadable,
            "empty": pc.and_not(pc.equal(hypotheses, ""), unreadable),
            "cut": pc.or_(cut_before, pc.fill_null(found["cut"], False)),
        }
    )


def search(job: Job[Run], corpus: Corpus, models: Sequence[Location], wanted: pa.Table) -> pa.Table:
    """A row of HYPOTHESES for each `wanted` utterance (or source text) and language; null where there can be none."""
    numbers, text = pa.array(np.arange(len(wanted))), "source" in wanted.column_names
    if text:
        content, length = wanted["source"], pc.utf8_length(wanted["source"])
    else:
        content, length = (corpus.clips.table[name].take(wanted["utterance"]) for name in ("digest", "frames"))
    local = [*map(copies.folder, models)]
    card = ModelCard.of_ensemble(local)
    written = pa.array(filter(card.writes, wanted["language"].unique().to_pylist()), pa.string())
    possible = pc.and_(pc.is_in(wanted["language"], written), pc.greater(length, 0))
    rows = wanted.append_column("row", numbers).append_column("length", length).filter(possible)

    def fill(folder: Path) -> None:
        done = 0

        def listen(count: int) -> None:
            nonlocal done
            done += count
            advance(min(done, len(rows)), "")  # a lost worker's rows are done twice

        work = Decode(list(models), None if text else corpus.clips, rows, job.config.search)
        with progress(job.console, "decode  ", len(rows), bar=job.cluster.at_once == 1) as advance:
            parts = run.each(job.cluster, work, listen, job.console.print)
        with artifacts.replacing(folder / "hypotheses.parquet") as scratch:
            pq.write_table(pa.concat_tables(parts), scratch)

    asked = digest(rows["row"], content.filter(possible), rows["language"], rows["spoken"])
    inputs = [__version__, list(map(fingerprint, local)), asked, job.config.search]
    stored = cache.obtain(job.places.cache, "decoded", inputs, fill) / "hypotheses.parquet"
    found = pq.read_table(pa.BufferReader(stored.read()), schema=HYPOTHESES)
    return found.take(pc.index_in(numbers, found["row"].combine_chunks()))
