"""The metrics, as counts for each sentence. Scores, intervals and tests all come from sums of these counts.

sacreBLEU supplies the tokenisers, the formulas and the signatures, and jiwer the edit distance.
"""

import functools
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

from tolmach.scoring.ngrams import Ints, Sentences, matches
from tolmach.tasks import Task, is_unspaced

_KEPT_MARKS = {"'": "'", "’": "'", "‘": "'", "ʼ": "'", "-": "-", "‐": "-", "‑": "-"}


@dataclass(frozen=True)
class Counts:
    metric: str
    signature: str
    table: Ints  # (sentences, counts)
    formula: Callable[[list[int]], float]  # from the sum of some rows to their score

    def values(self, sums: NDArray[np.number]) -> NDArray[np.float64]:
        """The score of each row of `sums` (sets, counts)."""
        return np.array([self.formula(row) for row in sums.astype(np.int64).tolist()])

    def pooled(self, keys: Sequence[str]) -> "Counts":
        """With the rows that share a key added up, so that they are resampled as one."""
        distinct, place = np.unique(np.array(keys, object), return_inverse=True)
        table = np.zeros((len(distinct), self.table.shape[1]), np.int64)
        np.add.at(table, place, self.table)
        return replace(self, table=table)

    @property
    def value(self) -> float:
        return self.formula(self.table.sum(0).tolist())


def metrics_of(task: Task) -> list[Callable[[Sequence[str], Sequence[str], str], Counts]]:
    """The task's metrics, the paper's first. Each takes hypotheses, references and their language."""
    return [error_rate] if task.kind == "asr" else [bleu, chrf]


def bleu(hypotheses: Sequence[str], references: Sequence[str], language: str) -> Counts:
    # Left to itself, sacreBLEU would take Chinese as words separated by spaces.
    metric = BLEU(tokenize="char" if is_unspaced(language) else "13a")
    tokenise = _characters if is_unspaced(language) else _word_tokeniser()
    ours, theirs = tokenise(hypotheses), tokenise(references)
    totals = _totals(ours, metric.max_ngram_order)
    table = np.column_stack([totals[:, 0], _totals(theirs, 1), matches(ours, theirs, metric.max_ngram_order), totals])
    return Counts("BLEU", _signature(metric), table, lambda sums: metric._compute_score_from_stats(sums).score)


def chrf(hypotheses: Sequence[str], references: Sequence[str], language: str) -> Counts:
    metric = CHRF()
    ours, theirs = _characters(hypotheses), _characters(references)
    expected = _totals(theirs, metric.order)
    # sacreBLEU counts no n-grams for a hypothesis whose reference is too short to have any.
    table = np.stack([_totals(ours, metric.order) * (expected > 0), expected, matches(ours, theirs, metric.order)], 2)
    return Counts("chrF", _signature(metric), table.reshape(len(table), -1), metric._compute_f_score)


def error_rate(hypotheses: Sequence[str], references: Sequence[str], language: str) -> Counts:
    """WER, or CER for Chinese and Japanese."""
    import jiwer

    by_character, tokenise = is_unspaced(language), Tokenizer13a()

    def plain(line: str) -> str:
        words = "".join(
            map(_unpunctuated, (line if by_character else tokenise(line)).replace("İ", "i").lower())
        ).split()
        return " ".join("".join(words) if by_character else words)

    aligned = jiwer.process_words([plain(line) for line in references], [plain(line) for line in hypotheses])
    errors = [
        sum(max(c.ref_end_idx - c.ref_start_idx, c.hyp_end_idx - c.hyp_start_idx) for c in chunks if c.type != "equal")
        for chunks in aligned.alignments
    ]
    table = np.column_stack([errors, [len(words) for words in aligned.references]])
    name, tokeniser = ("CER", "char") if by_character else ("WER", "13a")
    signature = f"case:lc|tok:{tokeniser}|punct:apostrophes-hyphens|jiwer:{version('jiwer')}"
    return Counts(name, signature, table, lambda sums: 100 * sums[0] / max(1, sums[1]))


@functools.cache
def _unpunctuated(character: str) -> str:
    return _KEPT_MARKS.get(character, "" if unicodedata.category(character).startswith("P") else character)


def _characters(lines: Sequence[str]) -> Sentences:
    return [memoryview("".join(line.split()).encode("utf-32-le")).cast("I") for line in lines]


def _word_tokeniser() -> Callable[[Sequence[str]], Sentences]:
    """sacreBLEU's 13a, run once for each distinct word: none of its rules reaches across a space."""
    tokenise, ids = Tokenizer13a(), dict[str, int]()

    @functools.cache
    def word_ids(word: str) -> list[int]:
        tokens = [word] if word.isalpha() else tokenise(word).split()
        return [ids.setdefault(token, len(ids)) for token in tokens]

    return lambda lines: [[i for word in line.rstrip().split(" ") for i in word_ids(word)] for line in lines]


def _totals(sentences: Sentences, order: int) -> Ints:
    """(sentences, order): how many n-grams each has."""
    return (np.array([len(tokens) for tokens in sentences])[:, None] - np.arange(order)).clip(0)


def _signature(metric: BLEU | CHRF) -> str:
    metric.num_refs = 1
    return str(metric.get_signature())
