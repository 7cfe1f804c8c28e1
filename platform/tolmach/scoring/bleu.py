"""BLEU as the paper computes it, with its signature and a bootstrap interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sacrebleu.metrics import BLEU

from tolmach.tasks import Task, is_unspaced

_RESAMPLES = 1000
_SEED = 12345


@dataclass(frozen=True)
class Score:
    """A row of `scores.json`. `low` and `high` bound the 95% interval, and `n` counts sentences."""

    system: str
    task: str
    metric: str
    value: float
    low: float
    high: float
    n: int
    signature: str


def bleu(system: str, task: Task, hypotheses: Sequence[str], references: Sequence[str]) -> Score:
    if len(hypotheses) != len(references):
        raise ValueError(f"{len(hypotheses)} hypotheses for {len(references)} references")
    # Left to itself, sacreBLEU would take Chinese as words separated by spaces.
    metric = BLEU(tokenize="char" if is_unspaced(task.target) else "13a")
    counts = np.array(metric._extract_corpus_statistics(hypotheses, [references]), np.float64)  # (sentences, counts)

    def value(times: np.ndarray) -> float:
        return metric._compute_score_from_stats((times @ counts).astype(int).tolist()).score

    rng, n = np.random.default_rng(_SEED), len(counts)
    resampled = [value(np.bincount(rng.integers(n, size=n), minlength=n)) for _ in range(_RESAMPLES)]
    low, high = np.percentile(resampled, [2.5, 97.5]).tolist()
    signature = f"{metric.get_signature()}|interval:bootstrap-{_RESAMPLES}"
    return Score(system, str(task), "BLEU", value(np.ones(n)), low, high, n, signature)
