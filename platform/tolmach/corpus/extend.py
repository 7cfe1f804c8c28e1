"""Build a corpus's extended splits, and write it as one table."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach import artifacts
from tolmach.corpus.draft import USE, Draft, firsts, with_columns, without
from tolmach.corpus.resplit import PLAIN, fill_splits, highest, is_extra, raw_splits, sentences_of
from tolmach.corpus.splitter import NONE
from tolmach.corpus.survey import hours
from tolmach.corpus.text import bare
from tolmach.manifest import SPEAKER_TRAITS, SPLITS


@dataclass(frozen=True)
class Usage:
    """How much of a language's audio is in some split. Without given splits, `before` is one clip of each sentence."""

    language: str
    clips: int
    clips_before: int
    clips_after: int
    share_before: float  # of the hours, where a clip without audio counts as one of the mean length
    share_after: float
    hours: float | None
    train: int
    dev: int
    test: int
    extended: int  # further clips in dev and test, which are not scored by default


def extend(draft: Draft, problems: pa.ChunkedArray) -> Draft:
    """A clip that no table translates gets the translations of another recording of its sentence.

    One that has a problem is left out, unless it is in a given dev or test set.
    """
    spoken, owner = draft.utterances, draft.uses["utterance"].to_numpy()
    unlisted = np.flatnonzero(np.bincount(owner, minlength=len(spoken)) == 0)
    text = bare(spoken["text"])
    sentence = np.where(pc.equal(text, "").to_numpy(), np.arange(len(spoken)), firsts(spoken["language"], text))
    first = firsts(pa.chunked_array([sentence[owner]]), draft.uses["language"]) == np.arange(len(owner))
    known = with_columns(draft.uses.select(["language", "text", "labeller"]), sentence=sentence[owner]).filter(first)
    new = with_columns(spoken.select(["table", "line"]).take(unlisted), utterance=unlisted, sentence=sentence[unlisted])
    new = new.join(known, "sentence").sort_by([("utterance", "ascending"), ("language", "ascending")])
    new = with_columns(
        new, split="", **{name: pc.fill_null(new[name], "") for name in ("language", "text", "labeller")}
    )
    draft = replace(draft, uses=pa.concat_tables([draft.uses, new.select(USE)]))
    for reason in problems.drop_null().unique().to_pylist():
        faulty = pc.fill_null(pc.equal(problems.take(draft.uses["utterance"]), reason), False)
        draft = without(
            draft, pc.and_not(faulty, pc.is_in(draft.uses["split"], pa.array(SPLITS[1:]))).to_numpy(), reason
        )
    return fill_splits(draft, strict=True)


def usage(before: Draft, after: Draft, clips: pa.Table) -> list[Usage]:
    was, now = (highest(draft, PLAIN[raw_splits(draft.uses)]) for draft in (before, after))
    found, sentence, raw = [], sentences_of(before), raw_splits(after.uses)
    plain = highest(after, np.where(is_extra(raw), NONE, PLAIN[raw]))
    for language in sorted(before.utterances["language"].unique().to_pylist()):
        rows = np.flatnonzero(pc.equal(before.utterances["language"], language).to_numpy())
        given = rows[was[rows] != NONE]
        sets = (
            rows,
            given if len(given) else rows[np.unique(sentence[rows], return_index=True)[1]],
            rows[now[rows] != NONE],
        )
        seconds = clips["seconds"].to_numpy()
        total = hours(clips.take(rows))
        seconds = np.nan_to_num(seconds, nan=np.nanmean(seconds[rows]) if total else 1)
        first, second = (float(seconds[some].sum() / seconds[rows].sum()) for some in sets[1:])
        train, dev, test = [int((plain[rows] == split).sum()) for split in range(len(SPLITS))]
        extended = len(sets[2]) - train - dev - test
        found.append(
            Usage(language, len(rows), len(sets[1]), len(sets[2]), first, second, total, train, dev, test, extended)
        )
    return found


def write_table(path: Path, draft: Draft) -> None:
    """As JSON Lines, where any text stays as it is."""
    with artifacts.replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        for uses in draft.uses.to_batches(10_000):
            for use, spoken in zip(uses.to_pylist(), draft.utterances.take(uses["utterance"]).to_pylist(), strict=True):
                row = _audio(spoken) | {"split": use["split"], "source_language": spoken["language"]}
                row |= {"transcript": spoken["text"], "target_language": use["language"], "translation": use["text"]}
                row |= {name: spoken[name] for name in ("speaker", *SPEAKER_TRAITS)} | {"labelled_by": use["labeller"]}
                file.write(json.dumps({k: v for k, v in row.items() if v != ""}, ensure_ascii=False) + "\n")


def _audio(spoken: dict[str, str]) -> dict[str, object]:
    file, (kind, _, numbers) = spoken["file"], spoken["part"].partition("=")
    if kind == "t":
        start, end = map(float, numbers.split(","))
        return {"audio": file, "start": start, "end": end if end < np.inf else ""}
    if kind == "row":
        return {"audio": f"{file}#row={numbers}", "id": spoken["clip"]}
    return {"audio": f"{file}:{numbers.replace(',', ':')}", "id": spoken["clip"]} if kind else {"audio": file}
