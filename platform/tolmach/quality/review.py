"""Run every check on a corpus, and make the list that a person goes through."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach.corpus.draft import with_columns
from tolmach.corpus.exclusion import identities
from tolmach.manifest import SPLITS, Manifest
from tolmach.quality.overlap import Shared, both, overlaps
from tolmach.quality.ranking import CHECKS, THRESHOLD, Verdict, judge
from tolmach.quality.surface import Values
from tolmach.scoring.language import LanguageModel
from tolmach.tasks import Task

if TYPE_CHECKING:
    from tolmach.quality.meaning import Meaning

Fluency = Callable[[list[str]], tuple[Values, Values]]
_COLUMNS = [
    *("rank", "exclude", "suspicion", "reasons", "direction", "split", "transcript", "translation", "table", "line"),
    *("clip", "perplexity", "similarity", "length_ratio", *CHECKS, "id"),
]


@dataclass(frozen=True)
class Review:
    rows: pa.Table  # as _COLUMNS: doubtful translations from the worst down, then the rows that splits share
    directions: list[dict[str, object]]  # task, rows, marked, and for each check the rows it marks, or None
    shared: list[dict[str, object]]  # what, split, other_split, rows


def review(
    manifest: Manifest,
    clips: pa.Table,
    fluent: Mapping[str, Fluency],
    meaning: "Meaning | None",
    worst: float,
    advance: Callable[[int, str], None],
) -> Review:
    """List the `worst` share of each direction, and any marked row beyond it."""
    languages, doubtful, directions, done = LanguageModel(manifest.samples()), [], [], 0
    for task, rows in _directions(manifest):
        verdict = _judge(manifest.sources(rows), rows["text"], task, languages, fluent.get(task.target), meaning)
        marked = np.max(list(verdict.deviations.values()), 0) >= THRESHOLD
        counts = {name: int((values >= THRESHOLD).sum()) for name, values in verdict.deviations.items()}
        directions.append(
            {"task": str(task), "rows": len(rows), "marked": int(marked.sum())} | dict.fromkeys(CHECKS) | counts
        )
        chosen = np.union1d(
            np.argsort(-verdict.suspicion, kind="stable")[: math.ceil(worst * len(rows))], marked.nonzero()
        )
        doubtful.append(_doubtful(manifest, rows.take(chosen), verdict, chosen, marked[chosen]))
        advance(done := done + len(rows), task.languages)
    found = list(overlaps(manifest, clips))
    ranked = (
        [pa.concat_tables(doubtful, promote_options="default").sort_by([("suspicion", "descending")])]
        if doubtful
        else []
    )
    rows = pa.concat_tables(
        [*ranked, *(part for each in found for part in _leaking(manifest, each))], promote_options="default"
    )
    rows = with_columns(
        rows, rank=np.arange(1, len(rows) + 1), **{name: "" for name in _COLUMNS[1:] if name not in rows.column_names}
    )
    return Review(rows.select(_COLUMNS), directions, [row for each in found for row in _counted(manifest, each)])


def _directions(manifest: Manifest) -> Iterator[tuple[Task, pa.Table]]:
    kind = "st" if manifest.speech else "mt"
    for task in manifest.all_tasks(kind):
        parts = (with_columns(manifest.rows([task], split, extended=True), split=split) for split in SPLITS)
        yield task, with_columns(pa.concat_tables(parts), language=task.target)


def _judge(
    transcripts: pa.ChunkedArray,
    translations: pa.ChunkedArray,
    task: Task,
    languages: LanguageModel,
    fluent: Fluency | None,
    meaning: "Meaning | None",
) -> Verdict:
    given = {}
    if fluent:
        perplexity, badness = fluent((distinct := translations.unique()).to_pylist())
        back = pc.index_in(translations, distinct).to_numpy()
        given["fluency"] = perplexity[back], badness[back]
    if meaning and (paired := pc.not_equal(transcripts, "").to_numpy()).any():
        similarity = np.full(len(paired), np.nan)
        similarity[paired] = meaning.similarity(transcripts.filter(paired), translations.filter(paired))
        given["meaning"] = similarity, np.sqrt(1 - similarity.clip(max=1))  # a distance, which is far less skewed
    return judge(transcripts, translations, task.target, languages, given)


def _described(manifest: Manifest, rows: pa.Table, translated: bool) -> pa.Table:
    spoken = manifest.utterances.select(["clip", "language", "text"]).take(rows["utterance"])
    return with_columns(
        rows.select(["split", "table", "line"]),
        direction=pc.binary_join_element_wise(spoken["language"], *[rows["language"]] * translated, "-"),
        transcript=spoken["text"],
        translation=rows["text"] if translated else "",
        clip=spoken["clip"],
        id=identities(manifest, rows if translated else None, rows["utterance"].to_numpy()),
    )


def _doubtful(manifest: Manifest, rows: pa.Table, verdict: Verdict, chosen: np.ndarray, marked: np.ndarray) -> pa.Table:
    numbers = verdict.measures | verdict.deviations | {"suspicion": verdict.suspicion}
    names, values = list(verdict.deviations), np.array(list(verdict.deviations.values()))[:, chosen].T
    reasons = [
        ", ".join(names[n] for n in np.argsort(-row) if row[n] >= min(row.max(), THRESHOLD / 2) > 0) for row in values
    ]
    return with_columns(
        _described(manifest, rows, translated=True),
        **{name: pa.array(column[chosen].round(2), from_pandas=True) for name, column in numbers.items()},
        exclude=pa.array(["no", "yes"]).take(marked.astype(int)),
        reasons=pa.array(reasons, pa.string()),
    )


def _leaking(manifest: Manifest, shared: Shared) -> Iterator[pa.Table]:
    split, table, line = (
        both(manifest, name).take(shared.others).cast(pa.string()) for name in ("split", "table", "line")
    )
    reasons = pc.binary_join_element_wise(f"{shared.what} is also in ", split, ": ", table, ", line ", line, "")
    is_clip = shared.rows < len(manifest.utterances)
    clips = with_columns(manifest.utterances.take(shared.rows[is_clip]), utterance=shared.rows[is_clip])
    translations = manifest.translations.take(shared.rows[~is_clip] - len(manifest.utterances))
    for rows, among in ((clips, is_clip), (translations, ~is_clip)):
        marks = pc.if_else(pc.equal(rows["split"], "train"), "yes", "no")
        yield with_columns(
            _described(manifest, rows, rows is translations), exclude=marks, reasons=reasons.filter(among)
        )


def _counted(manifest: Manifest, shared: Shared) -> Iterator[dict[str, object]]:
    splits = (both(manifest, "split").take(rows).to_pylist() for rows in (shared.rows, shared.others))
    for (split, other), count in sorted(Counter(zip(*splits, strict=True)).items()):
        yield {"what": shared.what, "split": split, "other_split": other, "rows": count}
