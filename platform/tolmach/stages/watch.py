"""Score a model on a fixed sample of each task's dev rows while it trains."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
import pyarrow as pa

from tolmach.scoring.scores import count
from tolmach.stages.describe import Stage

_LONG_STAGE_FRAMES = 10**9
_FEW_ROWS, _MANY_ROWS = 25, 200  # for each task, in a short stage and in a long one
_FEWEST_ROWS, _WHISPER_ROW_FRAMES = 8, 10**5


def dev_sample(stage: Stage) -> pa.Table:
    training, task = stage.method.training, stage.dev.rows["task"].to_numpy()
    most = _MANY_ROWS if training.steps * stage.step_length >= _LONG_STAGE_FRAMES else _FEW_ROWS
    if stage.origin and stage.origin.family == "whisper":  # it decodes 30 seconds, however short the clip
        most = min(most, max(_FEWEST_ROWS, training.steps * stage.step_length // _WHISPER_ROW_FRAMES))
    each = (np.flatnonzero(task == number) for number in range(len(stage.dev.tasks)))
    chosen = [rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)] for rows in each]
    sample = stage.dev.rows.take(np.concatenate([np.empty(0, int), *chosen]))
    for name, side in {"language": "target", "spoken": "source"}.items():
        languages = pa.array([getattr(task, side) for task in stage.dev.tasks], pa.string())
        sample = sample.append_column(name, languages.take(sample["task"]))
    return sample.append_column("row", pa.array(np.arange(len(sample))))


def dev_scores(stage: Stage, sample: pa.Table, hypotheses: Sequence[str]) -> dict[str, float]:
    """Named like `dev_BLEU/fr-en`, with the mean over tasks as `dev_BLEU/mean`."""
    found: dict[str, dict[str, float]] = {}
    for number, task in enumerate(stage.dev.tasks):
        rows = np.flatnonzero(sample["task"].to_numpy() == number)
        for counts in count(task, [hypotheses[row] for row in rows.tolist()], sample["text"].take(rows).to_pylist()):
            found.setdefault(counts.metric, {})[task.languages] = counts.value
    return {
        f"dev_{metric}/{name}": value
        for metric, values in found.items()
        for name, value in (values | {"mean": fmean(values.values())}).items()
    }
