"""When so much of a table is lost that its cause is no stray row, but the wrong release or the wrong folder."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach.audio import MISSING
from tolmach.errors import InputError
from tolmach.manifest import Manifest
from tolmach.storage import Location

_A_FEW = 2
_SAMPLE = 100


def is_too_much(lost: int, rows: int, max_loss: float) -> bool:
    return lost > max(_A_FEW, max_loss * rows)


def check_some_audio(manifest: Manifest) -> None:
    """Notice in a moment that the audio is elsewhere."""
    spoken = manifest.utterances.select(["table", "line", "file"])
    sample = spoken.take(np.arange(0, len(spoken), len(spoken) // _SAMPLE + 1)).to_pylist()
    if sample and not any(_exists(row["file"]) for row in sample):
        raise InputError(
            "{table}, line {line}: {file} does not exist, nor do the other clips tried".format(**sample[0])
        )


def _exists(file: str) -> bool:
    return Location(file).is_file() if "://" in file else os.path.isfile(file)


def check_audio(utterances: pa.Table, clips: pa.Table, max_loss: float) -> None:
    """`clips` has each utterance's `problem` or `frames`, if it was looked for."""
    rows = utterances.select(["table", "line", "file"])
    rows = rows.append_column("missing", pc.fill_null(pc.equal(clips["problem"], MISSING), False))
    rows = rows.filter(pc.or_(pc.is_valid(clips["frames"]), pc.is_valid(clips["problem"])))
    for table in rows.group_by("table").aggregate([("missing", "sum"), ([], "count_all")]).sort_by("table").to_pylist():
        if is_too_much(table["missing_sum"], table["count_all"], max_loss):
            first = rows.filter((pc.field("table") == table["table"]) & pc.field("missing")).slice(0, 1).to_pylist()[0]
            raise InputError(
                f"{table['missing_sum']:,} of the {table['count_all']:,} clips of {table['table']} are missing, such as"
                f" {first['file']} in line {first['line']}: are the paths right, and is the download whole?"
                " To go on without them, raise --max-loss"
            )
