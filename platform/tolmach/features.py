"""The feature store. A shard is a folder: its clips' normalised filter banks end to end in float16, and an index."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tolmach import artifacts, audio, recordings, storage
from tolmach.config import MELS

FORMAT = 1
_VALUES, _INDEX = "features.f16", "index.parquet"
_INDEX_SCHEMA = pa.schema([("frames", pa.int64()), ("digest", pa.string()), ("problem", pa.string())])
_PLACE_SCHEMA = pa.schema([("file", pa.string()), ("part", pa.string()), ("shard", pa.int64()), ("start", pa.int64())])
_MEAN_SHARD_CLIPS = 512

Features = NDArray[np.float16]  # (frames, mels)


@dataclass(frozen=True)
class Shard:
    """Clips to be read together. Unless `stored`, only their lengths and faults are kept."""

    cache: Path
    clips: list[tuple[str, str]]  # each one's file, and its part of that
    stored: bool
    rate: int | None  # that clips are resampled to
    stamps: str  # a hash of the clips, and of their files' sizes and times of change

    @property
    def _inputs(self) -> list[object]:
        return [FORMAT, self.stamps, self.stored, self.rate]

    @property
    def folder(self) -> Path:
        return artifacts.locate(self.cache, "shard", self._inputs)

    def write(self) -> int:
        """Extract the features, unless that is done. Returns the number of clips."""
        artifacts.obtain(self.cache, "shard", self._inputs, self._extract)
        return len(self.clips)

    def _extract(self, folder: Path) -> None:
        index: list[dict[str, object]] = []
        reader = recordings.Reader()
        with artifacts.replacing(folder / _VALUES) as scratch, scratch.open("wb") as values:
            for file, part in self.clips:
                try:
                    content = reader.read(file, part)
                    features = recordings.features(content, file, self.rate)
                except audio.AudioError as error:
                    index.append({"frames": 0, "digest": "", "problem": error.reason})
                    continue
                index.append({"frames": len(features), "digest": recordings.digest(content)})
                if self.stored:
                    values.write(np.ascontiguousarray(features).data)
        with artifacts.replacing(folder / _INDEX) as scratch:
            pq.write_table(pa.Table.from_pylist(index, _INDEX_SCHEMA), scratch)


def shards(cache: Path, utterances: pa.Table, stored: bool, rate: int | None = audio.RATE) -> Iterator[Shard]:
    """Cut after clips chosen by their names, so that adding or removing a clip changes one shard and not the rest."""
    clips = list(zip(utterances["file"].to_pylist(), utterances["part"].to_pylist(), strict=True))
    stamps, start = storage.stamps(file for file, _ in clips), 0
    for stop, name in enumerate(utterances["clip"].to_pylist(), 1):
        if stop == len(clips) or zlib.crc32(name.encode()) % _MEAN_SHARD_CLIPS == 0:
            some = clips[start:stop]
            yield Shard(cache, some, stored, rate, artifacts.fingerprint([(*clip, stamps[clip[0]]) for clip in some]))
            start = stop


class Clips:
    """The features of a manifest's utterances, from the store or straight from the audio: the values are the same."""

    def __init__(self, written: Sequence[Shard], utterances: pa.Table) -> None:
        self._like = replace(written[0], clips=[]) if written else None  # all have the same rate and storage
        self._folders = [str(shard.folder) for shard in written]
        parts = [pa.schema([*_INDEX_SCHEMA, *_PLACE_SCHEMA]).empty_table()]
        for number, shard in enumerate(written):
            index = pq.ParquetFile(shard.folder / _INDEX).read()
            frames, (files, pieces) = index["frames"].to_numpy(), zip(*shard.clips, strict=True)
            place = {"shard": np.full(len(index), number), "start": frames.cumsum() - frames}
            parts.append(
                pa.table({name: index[name] for name in index.column_names} | {"file": files, "part": pieces} | place)
            )
        read = pa.concat_tables(parts)
        wanted, found = (pc.binary_join_element_wise(t["file"], t["part"], "#") for t in (utterances, read))
        if not self._like or self._like.stored:
            read = read.drop_columns(["file", "part"])  # every loader gets a copy of this table
        # A row for each utterance: `problem` is null if the clip is usable, and all is null if no shard has it.
        self.table = read.take(pc.index_in(wanted, found.combine_chunks())).combine_chunks()

    def read(self, utterances: NDArray[np.int64]) -> list[Features]:
        places, reader = self.table.take(utterances).to_pylist(), recordings.Reader()
        if self._like and not self._like.stored:
            return [recordings.features(reader.read(p["file"], p["part"]), p["file"], self._like.rate) for p in places]
        return [self._stored(place["shard"], place["start"], place["frames"]) for place in places]

    def _stored(self, shard: int, start: int, frames: int) -> Features:
        values = np.fromfile(f"{self._folders[shard]}/{_VALUES}", np.float16, frames * MELS, offset=start * MELS * 2)
        return values.reshape(frames, MELS)
