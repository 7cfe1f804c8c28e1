"""A system's best and worst translations, with their audio."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach import audio, recordings
from tolmach.dashboards.results import Example
from tolmach.manifest import Manifest
from tolmach.scoring.metrics import Counts

_EACH = 6
_MOST_SECONDS = 30


def extremes(rows: pa.Table, counts: Counts) -> dict[str, list[dict[str, Any]]]:
    """One task's best and worst rows, by their own score. Among equals the longest is best."""
    values = counts.values(counts.table)
    quality = -values if counts.metric in ("WER", "CER") else values
    order = np.lexsort((pc.utf8_length(rows["reference"]).to_numpy(), quality))
    picks = {"best": order[::-1][:_EACH], "worst": order[:_EACH]}
    return {
        kind: [
            row
            | {
                "metric": counts.metric,
                "value": float(values[n]),
                "rank": (place, quality[n] * (-1) ** (kind == "best")),
            }
            for place, (n, row) in enumerate(zip(chosen, rows.take(chosen).to_pylist(), strict=True))
        ]
        for kind, chosen in picks.items()
    }


def examples(manifest: Manifest, tasks: Sequence[Mapping[str, list[dict[str, Any]]]]) -> list[Example]:
    """From each task's `extremes`, so that no task is shown twice before the others have been once."""
    found = []
    for kind in ("best", "worst"):
        for row in sorted((row for task in tasks for row in task[kind]), key=lambda row: row["rank"])[:_EACH]:
            (spoken,) = manifest.utterances.slice(row["utterance"], 1).to_pylist()
            sound = "" if row["task"].startswith("mt:") else _as_mp3(spoken["file"], spoken["part"])
            texts = (spoken["text"], row["reference"], row["hypothesis"])
            found.append(Example(kind, row["task"], row["clip"], *texts, row["metric"], row["value"], sound))
    return found


def _as_mp3(file: str, part: str) -> str:
    """In base 64; empty if the clip is unreadable, or is features."""
    import soundfile
    import soxr

    try:
        wave, rate = audio.decode(recordings.Reader().read(file, part), file)
    except (audio.AudioError, OSError):
        return ""
    wave = soxr.resample(wave[: _MOST_SECONDS * rate], rate, audio.RATE).clip(-1, 1)
    soundfile.write(mp3 := io.BytesIO(), wave, audio.RATE, format="MP3")
    return base64.b64encode(mp3.getvalue()).decode()
