"""The checks that need no model. Each gives a number for each row, which is higher for a worse translation."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tolmach.corpus.text import bare
from tolmach.scoring.script import scripts, usual_scripts

Values = NDArray[np.float64]


def length(transcripts: pa.ChunkedArray, translations: pa.ChunkedArray) -> tuple[Values, Values]:
    """The ratio of characters, and its signed distance from the direction's usual one."""
    source, target = (pc.utf8_length(text).to_numpy() + 1.0 for text in (transcripts, translations))
    ratio = np.log(target / source)
    # Short sentences vary more (Gale and Church 1993), though less so than a sum of independent words would.
    return np.exp(ratio), (ratio - np.median(ratio)) * source**0.25


def copied(transcripts: pa.ChunkedArray, translations: pa.ChunkedArray) -> NDArray[np.bool_]:
    same = pc.equal(bare(transcripts), bare(translations))
    return pc.and_(same, pc.match_substring_regex(translations, r"\pL")).to_numpy()


def foreign_letters(translations: Sequence[str]) -> Values:
    """The share of each translation's letters that are in scripts which the direction seldom uses."""
    usual = usual_scripts(translations, 5000)
    counts = map(scripts, translations)
    return np.array(
        [sum(n for name, n in count.items() if name not in usual) / (count.total() or 1) for count in counts]
    )
