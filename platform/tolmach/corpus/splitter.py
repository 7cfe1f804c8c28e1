"""Extended splits: no speaker and no sentence in two of them, and as few clips lost as can be.

Speakers and sentences are each given a split, and a clip is used if its speaker's is its sentence's.
"""

import math

import numpy as np
from numpy.typing import NDArray

TRAIN, DEV, TEST, NONE = 0, 1, 2, -1
SHARE, MOST_SENTENCES = 0.05, 15_000  # of a language's sentences, for dev and for test
_FEWEST_SPEAKERS = 3

Numbers = NDArray[np.int64]


def assign(speaker: Numbers, sentence: Numbers, language: Numbers, given: Numbers) -> Numbers:
    """Each clip's split, or NONE. A `given` dev or test clip stays; so does a train clip, unless it overlaps those.

    Speakers and sentences are numbered from 0, and ties go to the lower number.
    """
    held = given > TRAIN
    speakers, sentences = (_pinned(nodes, given, held) for nodes in (speaker, sentence))
    trains = (given == TRAIN) & (speakers[speaker] == NONE) & (sentences[sentence] == NONE)
    speakers[speaker[trains]], sentences[sentence[trains]] = TRAIN, TRAIN
    for number in np.argsort(np.bincount(language), kind="stable"):  # small languages have the least choice
        if not held[here := language == number].any():
            _hold_out(speaker[here], sentence[here], speakers, sentences)
    free = speakers == NONE, sentences == NONE
    speakers[free[0]], sentences[free[1]] = TRAIN, TRAIN
    _follow(sentences, free[1], sentence, speakers[speaker])
    _follow(speakers, free[0], speaker, sentences[sentence])
    agreed = np.where(speakers[speaker] == sentences[sentence], speakers[speaker], NONE)
    # Where the given dev and test overlap each other, no further clip may widen that.
    return np.where(held, given, np.where(agreed > TEST, NONE, agreed))


def _pinned(nodes: Numbers, given: Numbers, held: NDArray[np.bool_]) -> Numbers:
    """DEV, TEST, their sum for a node that is in both, or NONE."""
    splits = np.zeros(nodes.max(initial=-1) + 1, np.int64)
    np.bitwise_or.at(splits, nodes[held], given[held])
    return np.where(splits > 0, splits, NONE)


def _hold_out(speaker: Numbers, sentence: Numbers, speakers: Numbers, sentences: Numbers) -> None:
    """Fill one language's test and dev sets with the speakers that cost the fewest clips, the smaller ones first."""
    people, who, sizes = np.unique(speaker, return_inverse=True, return_counts=True)
    if len(people) < _FEWEST_SPEAKERS:
        return
    _, what, readings = np.unique(sentence, return_inverse=True, return_counts=True)
    _, pair, own = np.unique(who * len(readings) + what, return_inverse=True, return_counts=True)
    wanted = min(MOST_SENTENCES, math.ceil(SHARE * len(readings)))
    lost = (readings[what] - own[pair]) / own[pair]  # others' clips of a sentence, shared out over this speaker's
    cost = np.bincount(who, lost) / sizes + np.maximum(0, sizes / wanted - 1)
    order, stops = np.lexsort((sentence, lost, who)), sizes.cumsum()
    ranking = np.lexsort((sizes, cost.round(1)))
    trainer = max(ranking, key=lambda person: (speakers[people[person]] <= TRAIN, sizes[person]))
    counts = {
        split: len(np.unique(sentence[(speakers[speaker] == split) & (sentences[sentence] == split)]))
        for split in (TEST, DEV)
    }
    for person in ranking:
        split = min(counts, key=lambda split: counts[split])
        if counts[split] >= wanted:
            return
        if speakers[people[person]] == NONE and person != trainer:
            said = sentence[order[stops[person] - sizes[person] : stops[person]]]
            if taken := [*dict.fromkeys(said[sentences[said] == NONE])][: wanted - counts[split]]:
                speakers[people[person]], sentences[taken] = split, split
                counts[split] += len(taken)


def _follow(splits: Numbers, free: NDArray[np.bool_], nodes: Numbers, others: Numbers) -> None:
    """Give each free node to training if any of its clips can be used there, and else to where most can."""
    votes = np.bincount(nodes * 4 + others, minlength=4 * len(splits)).reshape(-1, 4)
    splits[free] = np.where(votes[free, TRAIN] > 0, TRAIN, votes[free, : TEST + 1].argmax(1))
