"""Score systems on every row of a split, and count what went wrong in their output."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from tolmach.cluster import run
from tolmach.config import Run
from tolmach.dashboards.results import Details
from tolmach.manifest import SPEAKER_TRAITS, Manifest
from tolmach.scoring import outputs
from tolmach.scoring.language import LanguageModel
from tolmach.scoring.scores import GroupScore, Mean, Score, count, group_scores, means, scores
from tolmach.scoring.script import wrong_script
from tolmach.stages.decode import Decoding, decode
from tolmach.stages.examples import examples, extremes
from tolmach.stages.job import Job
from tolmach.stages.prepare import Corpus

FAULTS = ("unreadable", "empty", "cut", "wrong_language", "wrong_script")


@dataclass(frozen=True)
class Evaluation:
    system: str
    decodings: Sequence[Decoding]
    scores: list[Score]
    means: list[Mean]
    groups: list[GroupScore]
    faults: dict[str, dict[str, int]]  # for each task, the number of rows with each of FAULTS
    hypotheses: pa.Table
    synthetic: bool
    details: Details


def evaluate(job: Job[Run], corpus: Corpus, systems: Mapping[str, Sequence[Decoding]]) -> list[Evaluation]:
    every = [decoding for decodings in systems.values() for decoding in decodings]
    job = replace(job, cluster=job.cluster.shared_among(len(every)))
    tables = iter(run.side_by_side(job.cluster, functools.partial(decode, job, corpus), every))
    strays = functools.cache(LanguageModel(corpus.manifest.samples()).strays)
    return [
        _score(
            job.config,
            system,
            decodings,
            pa.concat_tables([next(tables) for _ in decodings]),
            strays,
            corpus.manifest,
        )
        for system, decodings in systems.items()
    ]


def _score(
    config: Run,
    system: str,
    decodings: Sequence[Decoding],
    table: pa.Table,
    strays: Callable[[str, str], bool],
    manifest: Manifest,
) -> Evaluation:
    synthetic, notable = manifest.synthetic, []
    origin = f"|split:{config.split}|beam:{config.search.beam}|lenpen:{config.search.length_penalty:g}"
    origin += f"|stop:{config.search.stop}" + "|corpus:synthetic-demo" * synthetic
    repeats = config.split not in ("test", "dev")  # the other splits have many recordings of a sentence
    found, groups, faults, parts = list[Score](), list[GroupScore](), {}, []
    for task in sorted(task for decoding in decodings for task in decoding.tasks):
        part = table.filter(pc.field("task") == str(task))
        hypotheses, references = part["hypothesis"].to_pylist(), part["reference"].to_pylist()
        # A row whose reference itself looks foreign, such as a name, is not counted.
        foreign = [
            strays(h, task.target) and not strays(r, task.target) for h, r in zip(hypotheses, references, strict=True)
        ]
        part = part.append_column("wrong_language", pa.array(foreign))
        parts.append(part := part.append_column("wrong_script", pa.array(wrong_script(hypotheses, references))))
        counts = [replace(each, signature=each.signature + origin) for each in count(task, hypotheses, references)]
        found += scores(system, task, counts, references if repeats else None)
        notable.append(extremes(part, counts[-1]))
        traits = {trait: part[trait].to_pylist() for trait in SPEAKER_TRAITS}
        groups += group_scores(task, counts[0], part["speaker"].to_pylist(), traits)
        faults[str(task)] = {fault: pc.sum(part[fault]).as_py() for fault in FAULTS}
    notes = {"format": str(outputs.FORMAT), "synthetic": str(synthetic).lower(), "repeats": str(repeats).lower()}
    table = pa.concat_tables(parts).drop_columns("utterance").replace_schema_metadata(notes)
    details = Details(examples(manifest, notable))
    return Evaluation(system, decodings, found, means(found, not synthetic), groups, faults, table, synthetic, details)
