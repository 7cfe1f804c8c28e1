"""Let a model label the training clips that lack a translation or a transcript."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import tolmach
from tolmach.checks import check_ranges
from tolmach.config import Run
from tolmach.corpus.draft import USE, Draft, with_columns
from tolmach.corpus.extend import write_table
from tolmach.corpus.layouts import find, read_draft
from tolmach.corpus.losses import check_some_audio
from tolmach.corpus.resplit import fill_splits
from tolmach.corpus.text import normalise
from tolmach.errors import InputError
from tolmach.manifest import Manifest
from tolmach.modelcard import ModelCard
from tolmach.recipes.choice import words
from tolmach.recipes.launch import heard_by, read, running
from tolmach.tasks import Task, find_language, names, recognition

LABELLED_FILE = "labelled.jsonl"


def launch_labelling(model: str, to: Sequence[str], config: Run) -> None:
    check_ranges(config)
    card, manifest = ModelCard.load(tolmach.local_model(model)), read("label", config)
    draft = fill_splits(read_draft(find(config.corpus), config.max_loss))
    wanted = _unlabelled(manifest, card, [card.language(code) for code in words(to)] or [card.language(None)])
    if not (text := card.architecture.reads_text):
        check_some_audio(manifest)
    config = heard_by(card, manifest, config)
    with running("label", config, manifest, f"{model} on {names(wanted)}", models=[model]) as (job, _):
        from tolmach.recipes.saved import within_reach
        from tolmach.stages.decode import search
        from tolmach.stages.prepare import prepare, shards_of

        heard = {task.source for task in wanted if not text}
        corpus = prepare(
            job, manifest, shards_of(manifest, config, job.places.cache, heard, card.sample_rate, ["train"])
        )
        asked = pa.concat_tables(_asked(manifest, task, clips, text) for task, clips in wanted.items())
        found = search(job, corpus, [within_reach(job.places.cache, model)], asked)
        usable = pc.fill_null(pc.and_not(pc.not_equal(found["hypothesis"], ""), found["cut"]), False)
        labels = with_columns(asked, text=found["hypothesis"]).filter(usable)
        if not len(labels):
            raise InputError(f"{model} gave no usable label: each clip is unreadable, or its text empty or endless")
        write_table(job.places.out / LABELLED_FILE, _with_labels(draft, manifest, labels, _name(model)))
        for (source, target), count in Counter(
            zip(*labels.select(["spoken", "language"]).to_pydict().values(), strict=True)
        ).items():
            job.console.print(f"labelled {count:,} clips in {source} with text in {target}")
        if held := pc.sum(pc.not_equal(manifest.utterances["split"], "train")).as_py():
            job.console.print(f"kept     {held:,} dev and test clips as they are: references must be by people")
        if lost := len(asked) - len(labels):
            job.console.print(f"left out {lost:,} labels: the clip is unreadable, or the text is empty or never ended")
        job.console.print(
            f"wrote    {job.places.results / LABELLED_FILE}: the whole corpus, which jobs take as --corpus"
        )


def _name(model: str) -> str:
    return model if "://" in model or not Path(model).is_absolute() else "/".join(Path(model).parts[-2:])


def _unlabelled(manifest: Manifest, card: ModelCard, targets: Sequence[str]) -> dict[Task, np.ndarray]:
    """For each task that the model has learnt, the training clips that lack its text."""
    spoken, text, found, unknown = manifest.utterances, card.architecture.reads_text, {}, []
    sources = sorted(spoken["language"].unique().to_pylist())
    spelt = {*sources, *manifest.translations["language"].unique().to_pylist()}
    for source, target in ((source, _as_in(spelt, target)) for source in sources for target in targets):
        task = recognition(source) if source == target else Task("st", source, target)
        open_ = pc.and_(pc.equal(spoken["split"], "train"), pc.equal(spoken["language"], source))
        open_ = pc.and_(open_, pc.not_equal(spoken["text"], "")) if text else open_
        rows = manifest.rows([task], "train").filter(pc.field("text") != "")
        if len(clips := np.setdiff1d(np.flatnonzero(open_.to_numpy()), rows["utterance"].to_numpy())):
            if card.has_learnt(task):
                found[task] = clips
            else:
                unknown.append(task)
    if not found:
        why = (
            f"the model has not learnt {names(unknown)}; fine-tune it on some such texts"
            if unknown
            else "no training clip lacks such a text"
        )
        raise InputError(
            f"nothing can be labelled in {' '.join(targets)}: {why}" + " but has a transcript" * (text and not unknown)
        )
    return found


def _as_in(known: set[str], language: str) -> str:
    try:
        return find_language(language, known)
    except InputError:
        return language


def _asked(manifest: Manifest, task: Task, clips: np.ndarray, text: bool) -> pa.Table:
    rows = with_columns(pa.table({"utterance": clips}), language=task.target, spoken=task.source)
    return with_columns(rows, source=normalise(manifest.utterances["text"].take(clips), task.source)) if text else rows


def _with_labels(draft: Draft, manifest: Manifest, labels: pa.Table, labeller: str) -> Draft:
    ours, theirs = (
        pc.binary_join_element_wise(table["language"], table["file"], table["part"], "\0")
        for table in (manifest.utterances.take(labels["utterance"]), draft.utterances)
    )
    clips, transcribes = pc.index_in(ours, theirs.combine_chunks()), pc.equal(labels["spoken"], labels["language"])
    place = pc.index_in(pa.array(np.arange(len(theirs), dtype=np.int32)), clips.filter(transcribes).combine_chunks())
    transcripts = pc.coalesce(labels["text"].filter(transcribes).take(place), draft.utterances["text"])
    uses = with_columns(
        draft.utterances.take(clips),
        **{name: pc.if_else(transcribes, "", labels[name]) for name in ("language", "text")},
        **{"utterance": clips, "split": "train", "labeller": labeller},
    )
    # A clip that has got a text no longer needs the row that left room for it, or said no more than its split.
    old, new = (
        pc.binary_join_element_wise(t["utterance"].cast(pa.string()), t["language"], " ") for t in (draft.uses, uses)
    )
    bare = pc.and_(pc.equal(draft.uses["language"], ""), pc.is_in(draft.uses["utterance"], clips.combine_chunks()))
    filled = pc.and_(pc.or_(bare, pc.is_in(old, new.combine_chunks())), pc.equal(draft.uses["labeller"], ""))
    kept = draft.uses.filter(pc.invert(filled))
    return Draft(
        with_columns(draft.utterances, text=transcripts), pa.concat_tables([kept, uses.select(USE).cast(kept.schema)])
    )
