"""Notice output in the wrong language, with a character n-gram model of the corpus's own training text."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

_BUCKETS = 2**18
_UNSEEN = 0.05  # the probability that each language keeps for n-grams it has not shown
_MARGIN = 8.0  # nats by which another language must fit better; a name or a word or two stays under it


def _grams(text: str) -> NDArray[np.int64]:
    """The hashed runs of one, two and three letters."""
    letters = "".join(character if character.isalpha() else " " for character in text.lower()).split()
    codes = np.array([ord(character) for character in f" {' '.join(letters)} "] if letters else [], np.int64)
    pairs = codes[:-1] * 7919 + codes[1:]
    return np.concatenate([codes[1:-1], pairs, pairs[:-1] * 104_729 + codes[2:]]) % (_BUCKETS - 5)


class LanguageModel:
    def __init__(self, samples: Mapping[str, Sequence[str]]) -> None:
        self._languages = list(samples)
        grams = (np.concatenate([_grams(text) for text in ["", *texts]]) for texts in samples.values())
        counts = np.stack([np.bincount(found, minlength=_BUCKETS) for found in grams], 1)  # (buckets, languages)
        self._log_probs = np.log((1 - _UNSEEN) * counts / counts.sum(0).clip(1) + _UNSEEN / _BUCKETS).astype(np.float32)

    def strays(self, text: str, language: str) -> bool:
        """Whether another of the corpus's languages clearly fits the text better."""
        return self.strangeness(text, language) > 1

    def strangeness(self, text: str, language: str) -> float:
        """By how much the best language fits better, where 1 is clearly."""
        fit = self._log_probs[_grams(text)].sum(0)
        return float(fit.max() - fit[self._languages.index(language)]) / _MARGIN
