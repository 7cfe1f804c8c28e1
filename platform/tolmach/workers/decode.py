"""Decode one worker's share of an evaluation set."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tolmach import copies
from tolmach.config import Search
from tolmach.features import Clips
from tolmach.storage import Place
from tolmach.workers.seat import Seat
from tolmach.workers.translate import Translator

HYPOTHESES = pa.schema([("row", pa.int64()), ("hypothesis", pa.string()), ("score", pa.float64()), ("cut", pa.bool_())])


@dataclass(frozen=True)
class Decode:
    models: Sequence[Place]
    clips: Clips | None  # none for a text model
    rows: pa.Table  # row, utterance, language, spoken (a language), length and, for a text model, source
    search: Search

    def __call__(self, seat: Seat) -> pa.Table:
        """This worker's hypotheses. It reports the number of rows each time it has done some."""
        return self.by(Translator.load([*map(copies.folder, self.models)], seat.device), seat)

    def by(self, translator: Translator, seat: Seat) -> pa.Table:
        key, clips = ("utterance", self.clips.heard_by(translator.card)) if self.clips else ("source", None)
        inputs = self.rows.group_by([key, "length"], use_threads=False).aggregate(
            [("row", "list"), ("language", "list"), ("spoken", "min")]
        )
        mine = inputs.take(np.argsort(inputs["length"].to_numpy(), kind="stable")[seat.rank :: seat.workers])
        parts = [HYPOTHESES.empty_table()]
        for start in range(0, len(mine), translator.clips_at_once):
            chunk = mine.slice(start, translator.clips_at_once).to_pydict()
            read = clips.read(chunk[key]) if clips else list(map(translator.vocabulary.source, chunk[key]))
            found = translator.decode(read, chunk["language_list"], self.search, chunk["spoken_min"])
            done = [
                (row, *translation)
                for rows, translations in zip(chunk["row_list"], found, strict=True)
                for row, translation in zip(rows, translations, strict=True)
            ]
            parts.append(pa.table([list(column) for column in zip(*done, strict=True)], schema=HYPOTHESES))
            seat.report(len(done))
        return pa.concat_tables(parts)
