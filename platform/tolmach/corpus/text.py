"""The forms that a sentence takes: for training, for CTC, and for telling whether two are the same."""

import pyarrow as pa
import pyarrow.compute as pc

from tolmach.tasks import is_unspaced

_SPACES = ((r"[\x{200b}\x{feff}\x{ad}]", ""), (r"[\s\pZ\p{Cc}▁▅]+", " "))  # SentencePiece reserves the blocks
_PUNCTUATION = (("[“”„‟]", '"'), ("« ?| ?»", '"'), ("[‘’‚´`]", "'"), ("[‐‑–—]", "-"), ("…", "..."))


def normalise(text: pa.ChunkedArray, language: str) -> pa.ChunkedArray:
    """Plain spaces, quotes and dashes. Chinese and Japanese keep their punctuation, which their references use."""
    for pattern, plain in _SPACES + (() if is_unspaced(language) else _PUNCTUATION):
        text = pc.replace_substring_regex(text, pattern, plain)
    return pc.utf8_trim(text, " ")


def as_spoken(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without case and punctuation, which CTC cannot hear."""
    return normalise(pc.replace_substring_regex(pc.utf8_lower(text), r"\pP", ""), "")


def bare(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Letters and digits alone, in one case and width: sentences that are equal in this form count as the same."""
    folded = pc.utf8_lower(pc.utf8_upper(pc.utf8_normalize(text, "NFKC")))
    return pc.replace_substring_regex(pc.replace_substring_regex(folded, "ß", "ss"), r"[^\pL\pM\pN]+", "")


def is_among(text: pa.ChunkedArray, others: pa.ChunkedArray) -> pa.ChunkedArray:
    """Which sentences are in `others`, whatever their case, spacing and punctuation."""
    return pc.is_in(bare(text), bare(others).combine_chunks())


def unusable(text: pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
    """For each reason why a sentence can be neither learnt nor scored, the rows that it holds for."""
    marked = pc.match_substring_regex(text, r"(?i)\[(to )?removed?\]")
    return {"text is empty": pc.equal(text, ""), "text is marked for removal": marked}
