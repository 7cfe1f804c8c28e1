"""Judge each translation against the others of its direction, so that no threshold is fixed in advance."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach.quality import surface
from tolmach.quality.surface import Values
from tolmach.scoring.language import LanguageModel

CHECKS = ("fluency", "meaning", "length", "copied", "script", "language")
THRESHOLD = 4.0  # a row with a check at or above this is marked for exclusion
_CERTAIN = 2 * THRESHOLD  # the most that one check counts
_FEWEST_ROWS = 20  # to tell what is usual


@dataclass(frozen=True)
class Verdict:
    """On one direction's rows."""

    deviations: dict[str, Values]  # for each check that ran: robust standard deviations on the bad side, or 0
    measures: dict[str, Values]  # what a person can read: perplexity, similarity, length_ratio

    @property
    def suspicion(self) -> Values:
        return np.linalg.norm(list(self.deviations.values()), axis=0)


def deviation(values: Values) -> Values:
    """From the median, in units that a few outliers do not widen."""
    centred = values - np.nanmedian(values)
    spread = np.nanquantile(np.abs(centred), 0.6827) if len(values) >= _FEWEST_ROWS else np.inf
    return centred / max(spread, 1e-3)


def judge(
    transcripts: pa.ChunkedArray,
    translations: pa.ChunkedArray,
    target: str,
    languages: LanguageModel,
    given: Mapping[str, tuple[Values, Values]],
) -> Verdict:
    """`given` has, for `fluency` and `meaning` if their models ran, a measure and how bad each row is."""
    distinct = translations.unique()
    sentences, back = distinct.to_pylist(), pc.index_in(translations, distinct).to_numpy()
    found = {name: deviation(badness) for name, (_, badness) in given.items()}
    measures = {{"fluency": "perplexity", "meaning": "similarity"}[name]: value for name, (value, _) in given.items()}
    found["script"] = _CERTAIN * surface.foreign_letters(sentences)[back]
    found["language"] = THRESHOLD * np.array([languages.strangeness(text, target) for text in sentences])[back]
    if (paired := pc.not_equal(transcripts, "").to_numpy()).any():
        measures["length_ratio"], found["length"] = np.full((2, len(paired)), np.nan)
        measures["length_ratio"][paired], distance = surface.length(
            transcripts.filter(paired), translations.filter(paired)
        )
        found["length"][paired] = np.abs(deviation(distance))
        found["copied"] = np.where(surface.copied(transcripts, translations), _CERTAIN, 0.0)
    return Verdict({name: np.nan_to_num(found[name]).clip(0, _CERTAIN) for name in CHECKS if name in found}, measures)
