"""Count the n-grams that each hypothesis shares with its reference, for many sentences at once."""

import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Sentences = Sequence[Sequence[int]]

_SENTENCES_AT_ONCE = 256  # small enough that the hash table stays in the processor's cache
_TOKEN_IDS = 2**32


def matches(hypotheses: Sentences, references: Sentences, order: int) -> Ints:
    """(sentences, order): for each n, the shared n-grams of token ids, each as often as the rarer side has it."""
    starts = range(0, len(hypotheses), _SENTENCES_AT_ONCE)
    chunks = (slice(start, start + _SENTENCES_AT_ONCE) for start in starts)
    return np.concatenate([_matches(hypotheses[chunk], references[chunk], order) for chunk in chunks])


def _matches(hypotheses: Sentences, references: Sentences, order: int) -> Ints:
    count, both = len(hypotheses), [*hypotheses, *references]
    lengths = np.array([len(tokens) for tokens in both])
    tokens = np.fromiter(itertools.chain.from_iterable(both), np.int64, lengths.sum())
    ends = np.repeat(lengths.cumsum(), lengths)
    is_reference, sentence = np.divmod(np.repeat(np.arange(2 * count), lengths), count)
    # An n-gram is named by the name of its first n - 1 tokens and by its last; the empty one by its sentence.
    starts, names = np.arange(len(tokens)), sentence
    found = np.zeros((count, order), np.int64)
    for n in range(order):
        fits = starts + n < ends[starts]
        starts, names = starts[fits], names[fits]
        encoded = pa.array(names * _TOKEN_IDS + tokens[starts + n]).dictionary_encode()
        names, distinct = encoded.indices.to_numpy().astype(np.int64), len(encoded.dictionary)
        seen = np.bincount(2 * names + is_reference[starts], minlength=2 * distinct)
        shared = np.minimum(seen[::2], seen[1::2])
        owner = np.empty(distinct, np.int64)
        owner[names] = sentence[starts]
        found[:, n] = np.bincount(owner, shared, count)
        on_both_sides = shared[names] > 0  # no other n-gram can grow into a shared one
        starts, names = starts[on_both_sides], names[on_both_sides]
    return found
