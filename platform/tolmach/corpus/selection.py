"""Which rows a model trains on, and the form that their text takes. Evaluation uses none of this."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach.features import Clips
from tolmach.manifest import LEFT_OUT, Manifest, digest
from tolmach.tasks import Task, is_unspaced

MAX_FRAMES = 3000
MAX_CHARACTERS = 512

_COLUMNS = ["task", "utterance", "text", "transcript", "frames"]
_SPACES = ((r"[\x{200b}\x{feff}\x{ad}]", ""), (r"[\s\pZ\p{Cc}]+", " "))
_PUNCTUATION = (("[“”„‟]", '"'), ("« ?| ?»", '"'), ("[‘’‚´`]", "'"), ("[‐‑–—]", "-"), ("…", "..."))
_REMOVAL_MARK = r"(?i)\[(to )?removed?\]"


def normalise(text: pa.ChunkedArray, language: str) -> pa.ChunkedArray:
    """Plain spaces, quotes and dashes. Chinese and Japanese keep their punctuation, which their references use."""
    for pattern, plain in _SPACES + (() if is_unspaced(language) else _PUNCTUATION):
        text = pc.replace_substring_regex(text, pattern, plain)
    return pc.utf8_trim(text, " ")


def _as_spoken(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without case and punctuation, which CTC cannot hear."""
    return normalise(pc.replace_substring_regex(pc.utf8_lower(text), r"\pP", ""), "")


@dataclass(frozen=True)
class Selection:
    """The rows that a stage learns from."""

    tasks: list[Task]
    rows: pa.Table  # task (a place in tasks), utterance, text, transcript, frames
    left_out: pa.Table

    def fingerprint(self, clips: Clips) -> str:
        """Changes with any text or sound that is learnt from, and with nothing else."""
        audio = clips.table["digest"].take(self.rows["utterance"])
        names = pa.chunked_array([[str(task) for task in self.tasks]])
        return digest(names, self.rows["task"], self.rows["text"], audio, self.rows["transcript"])


def select(manifest: Manifest, clips: Clips, tasks: Sequence[Task], split: str, transcripts: bool) -> Selection:
    """The tasks' usable rows. A task that has none is not in the result. Only CTC needs `transcripts`."""
    kept_tasks: list[Task] = []
    kept, left_out = [], [LEFT_OUT.empty_table()]
    for task in tasks:
        rows = manifest.rows([task], split)
        utterance = rows["utterance"]
        text, frames = normalise(rows["text"], task.target), clips.table["frames"].take(utterance)
        problem = clips.table["problem"].take(utterance)
        faults = {
            "text is empty": pc.equal(text, ""),
            "text is marked for removal": pc.match_substring_regex(text, _REMOVAL_MARK),
            f"text is over {MAX_CHARACTERS} characters": pc.greater(pc.utf8_length(text), MAX_CHARACTERS),
            f"clip is over {MAX_FRAMES} frames": pc.greater(frames, MAX_FRAMES),
        }
        for fault, faulty in faults.items():
            problem = pc.coalesce(problem, pc.if_else(faulty, fault, None))
        clip = manifest.utterances["clip"].take(utterance)
        reasons = pa.table([problem, rows["table"], rows["line"], clip, pa.repeat(split, len(rows))], schema=LEFT_OUT)
        left_out.append(reasons.drop_null())
        transcript = (
            _as_spoken(manifest.utterances["text"].take(utterance)) if transcripts else pa.repeat("", len(rows))
        )
        number = np.full(len(rows), len(kept_tasks))
        usable = pa.table([number, utterance, text, transcript, frames], _COLUMNS).filter(pc.is_null(problem))
        kept.append(usable)
        kept_tasks += [task] * bool(len(usable))
    return Selection(kept_tasks, pa.concat_tables(kept).combine_chunks(), pa.concat_tables(left_out))
