"""Apply the splitter to a draft: who counts as one speaker, and what as one sentence."""

import zlib
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach.corpus import splitter
from tolmach.corpus.draft import RAW_SPLITS, Draft, firsts, listed_uses, with_columns, without
from tolmach.corpus.splitter import NONE, TRAIN, Numbers
from tolmach.corpus.text import bare, unusable
from tolmach.manifest import SPLITS

PLAIN = np.array([SPLITS.index(name.partition("_")[0]) for name in RAW_SPLITS] + [NONE], np.int8)  # by `raw_splits`
_FEWEST_RECORDINGS = 3


def raw_splits(uses: pa.Table) -> np.ndarray:
    """Each use's place in RAW_SPLITS, or NONE."""
    return pc.fill_null(pc.index_in(uses["split"], pa.array(RAW_SPLITS)), NONE).to_numpy().astype(np.int8)


def is_extra(raw: np.ndarray) -> np.ndarray:
    """Which of `raw_splits` are further recordings of evaluation sentences."""
    return raw > RAW_SPLITS.index("train_covost")


def highest(draft: Draft, splits: np.ndarray) -> Numbers:
    """For each utterance, the highest of its uses' `splits`, or NONE."""
    found = np.full(len(draft.utterances), NONE, splits.dtype)
    np.maximum.at(found, draft.uses["utterance"].to_numpy(), splits)
    return found.astype(np.int64)


def fill_splits(draft: Draft, strict: bool = False) -> Draft:
    """Give a split to each use that has none, or leave it out. If `strict`, training rows that overlap go too."""
    raw = raw_splits(draft.uses)
    if not strict and (raw != NONE).all():
        return draft
    draft, owner = _without_unusable(draft, raw == NONE), draft.uses["utterance"].to_numpy()
    # CoVoST's further recordings of evaluation sentences bind nothing: some are by speakers of its training set.
    extra = is_extra(raw)
    clips, given = np.unique(owner), highest(draft, np.where(extra, NONE, PLAIN[raw]))
    spoken, sentence = draft.utterances.take(clips), sentences_of(draft)[clips]
    language, speaker = _numbered(spoken["language"]), _speakers(spoken)
    splits, is_open = np.full(len(given), NONE), ~np.isin(language, language[given[clips] > TRAIN])
    if strict:  # a language that is all for training is to get a dev and a test set
        given[clips[is_open]] = NONE
    # Clips without a translation are split by themselves, or they could make up a whole test set.
    translated = highest(draft, pc.not_equal(draft.uses["language"], "").to_numpy().astype(np.int8))[clips]
    language = 2 * language + translated * is_open
    splits[clips] = splitter.assign(speaker, np.unique(sentence, return_inverse=True)[1], language, given[clips])
    # One recording of a sentence is scored. The others extend its split, as do all that join a given dev or test set.
    order = np.lexsort((speaker, given[clips] <= TRAIN, splits[clips] == NONE))
    is_first = np.zeros(len(given), bool)
    is_first[clips[order[np.unique((sentence * (language.max() + 1) + language)[order], return_index=True)[1]]]] = True
    is_first[clips[np.isin(language, language[given[clips] > TRAIN]) & (given[clips] <= TRAIN)]] = False
    names = np.where(is_first | (splits == TRAIN) | (given > TRAIN), splits, splits + RAW_SPLITS.index("train_covost"))

    open_ = (raw == NONE) | (strict & (extra | (PLAIN[raw] == TRAIN) & (splits[owner] != TRAIN)))
    lost = open_ & ((splits[owner] == NONE) | extra & (splits[owner] == TRAIN))
    named = pc.if_else(open_ & ~lost, pa.array(RAW_SPLITS).take(names[owner].clip(0)), draft.uses["split"])
    return without(
        replace(draft, uses=with_columns(draft.uses, split=named)), lost, "speaker and sentence are in different splits"
    )


def _without_unusable(draft: Draft, among: np.ndarray) -> Draft:
    """A translation that is empty or marked must not become a reference. Its clip stays, for recognition."""
    uses, left_out = draft.uses, [draft.left_out]
    for reason, faulty in unusable(uses["text"]).items():
        faulty = among & pc.and_(faulty, pc.not_equal(uses["language"], "")).to_numpy()
        left_out.append(listed_uses(draft.uses.filter(faulty), draft.utterances, reason))
        uses = with_columns(uses, **{name: pc.if_else(faulty, "", uses[name]) for name in ("language", "text")})
    return replace(draft, uses=uses, left_out=pa.concat_tables(left_out))


def sentences_of(draft: Draft) -> Numbers:
    """A number for each utterance. Two are of one sentence if they share a transcript or a translation."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    tables, count = (draft.utterances, draft.uses), len(draft.utterances)
    language, text = (
        pa.chunked_array([chunk for t in tables for chunk in t[name].chunks], pa.string())
        for name in ("language", "text")
    )
    owner, text = np.concatenate([np.arange(count), draft.uses["utterance"].to_numpy()]), bare(text)
    said = pc.and_not(pc.not_equal(text, ""), pc.is_in(text, pa.array(["toremove", "remove", "toremoved", "removed"])))
    first, said = firsts(language, text), said.to_numpy()
    links = coo_array((np.ones(said.sum(), bool), (owner[said], owner[first[said]])), (count, count))
    components = connected_components(links, directed=False)[1]
    # Numbered by their text, so that the order of a table's rows does not decide its splits.
    lots = np.full(count, 2**32)
    np.minimum.at(lots, components, _lots(pc.if_else(said[:count], text[:count], draft.utterances["clip"])))
    return np.argsort(np.argsort(lots, kind="stable"))[components]


def _speakers(spoken: pa.Table) -> Numbers:
    """Where no speaker is named, a recording stands for one; or each clip, if there are too few recordings."""
    unnamed = pc.equal(spoken["speaker"], "")
    enough = (
        pc.count_distinct(spoken["file"].filter(pc.and_(unnamed, pc.starts_with(spoken["part"], "t=")))).as_py()
        >= _FEWEST_RECORDINGS
    )
    stand_in = pc.replace_substring_regex(spoken["clip"], "#t=.*" if enough else "$^", "")
    return _numbered(pc.if_else(unnamed, pc.binary_join_element_wise("\0", stand_in, ""), spoken["speaker"]))


def _lots(names: pa.ChunkedArray | pa.Array) -> Numbers:
    return np.array([zlib.crc32(name.encode()) for name in names.to_pylist()], np.int64)


def _numbered(names: pa.ChunkedArray) -> Numbers:
    distinct = names.unique()
    return np.argsort(np.argsort(_lots(distinct), kind="stable"))[pc.index_in(names, distinct).to_numpy()]
