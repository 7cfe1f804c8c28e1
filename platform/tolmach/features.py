"""The feature store. A shard is a folder: its clips' normalised filter banks end to end in float16, and an index."""

import copy
import functools
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tolmach import artifacts, audio, cache, copies, recordings, storage
from tolmach.config import MELS
from tolmach.errors import InputError
from tolmach.modelcard import ModelCard
from tolmach.patience import at_once, patiently
from tolmach.storage import Location, Place

FORMAT = 1
_VALUES, _INDEX = "features.f16", "index.parquet"
_INDEX_SCHEMA = pa.schema([("frames", pa.int64()), ("digest", pa.string()), ("problem", pa.string())])
_PLACE_SCHEMA = pa.schema([("file", pa.string()), ("part", pa.string()), ("shard", pa.int64()), ("start", pa.int64())])
_MEAN_SHARD_CLIPS = 512
_FRAME_BYTES = MELS * 2

Features = NDArray[np.float16]  # (frames, mels)


@dataclass(frozen=True)
class Shard:
    """Clips to be read together. Unless `stored`, only their lengths and faults are kept."""

    store: Place
    clips: list[tuple[str, str]]  # each one's file, and its part of that
    stored: bool
    rate: int | None  # that clips are resampled to
    stamps: str  # a hash of the clips, and of their files' sizes and times of change

    @property
    def _inputs(self) -> list[object]:
        return [FORMAT, self.stamps, self.stored, self.rate]

    @property
    def folder(self) -> Location:
        return cache.locate(self.store, "shard", self._inputs)

    @property
    def is_local(self) -> bool:
        return self.folder.is_local and not any("://" in file for file, _ in self.clips)

    def write(self) -> int:
        """Extract the features, unless that is done. Returns the number of clips."""
        cache.obtain(self.store, "shard", self._inputs, self._extract, alone=False)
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


def shards(store: Place, utterances: pa.Table, stored: bool, rate: int | None = audio.RATE) -> Iterator[Shard]:
    """Cut after clips chosen by their names, so that adding or removing a clip changes one shard and not the rest."""
    clips = list(zip(utterances["file"].to_pylist(), utterances["part"].to_pylist(), strict=True))
    stamps, start = storage.stamps(file for file, _ in clips), 0
    for stop, name in enumerate(utterances["clip"].to_pylist(), 1):
        if stop == len(clips) or zlib.crc32(name.encode()) % _MEAN_SHARD_CLIPS == 0:
            some = clips[start:stop]
            yield Shard(store, some, stored, rate, artifacts.fingerprint([(*clip, stamps[clip[0]]) for clip in some]))
            start = stop


def are_written(every: Sequence[Shard]) -> list[bool]:
    return at_once(lambda shard: cache.is_complete(shard.folder), every)


def _index(folder: Location) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader((folder / _INDEX).read())).read(use_threads=False)


class Clips:
    """The features of a manifest's utterances, from the store or straight from the audio: the values are the same."""

    def __init__(self, written: Sequence[Shard], utterances: pa.Table) -> None:
        self._like = replace(written[0], clips=[]) if written else None  # all have the same rate and storage
        self._samples = False
        self._folders = [shard.folder for shard in written]
        indexes = at_once(_index, self._folders)
        self._sizes = [pc.sum(index["frames"]).as_py() * _FRAME_BYTES for index in indexes]
        parts = [pa.schema([*_INDEX_SCHEMA, *_PLACE_SCHEMA]).empty_table()]
        for number, (shard, index) in enumerate(zip(written, indexes, strict=True)):
            frames, (files, pieces) = index["frames"].to_numpy(), zip(*shard.clips, strict=True)
            place = {"shard": np.full(len(index), number), "start": frames.cumsum() - frames}
            parts.append(
                pa.table({name: index[name] for name in index.column_names} | {"file": files, "part": pieces} | place)
            )
        read = pa.concat_tables(parts)
        wanted, found = (pc.binary_join_element_wise(t["file"], t["part"], "#") for t in (utterances, read))
        if self.stored:
            read = read.drop_columns(["file", "part"])  # every loader gets a copy of this table
        # A row for each utterance: `problem` is null if the clip is usable, and all is null if no shard has it.
        self.table = read.take(pc.index_in(wanted, found.combine_chunks())).combine_chunks()

    @property
    def stored(self) -> bool:
        return not self._like or self._like.stored

    @property
    def at_hand(self) -> bool:
        """Whether reading a clip needs no request to a store, and costs little beside a CPU's learning from it."""
        if self.stored:
            return all(folder.is_local for folder in self._folders[:1])
        # A clip in a Parquet table comes with its whole group of rows.
        far = pc.or_(pc.match_substring(self.table["file"], "://"), pc.starts_with(self.table["part"], "row="))
        return self._samples and not pc.any(far).as_py()

    @property
    def stored_bytes(self) -> int:
        return sum(self._sizes) * self.stored

    def heard_by(self, card: ModelCard) -> "Clips":
        """The same clips as a model reads them. One that reads samples needs clips that are not `stored`."""
        heard = copy.copy(self)
        heard._samples = card.reads_samples
        return heard

    def read(self, utterances: NDArray[np.int64]) -> list[NDArray[Any]]:
        places, reader = self.table.take(utterances).to_pylist(), recordings.Reader()
        if self._samples:
            return [audio.samples(*audio.decode(reader.read(p["file"], p["part"]), p["file"])) for p in places]
        if self._like and not self._like.stored:
            return [recordings.features(reader.read(p["file"], p["part"]), p["file"], self._like.rate) for p in places]
        return self._stored(places)

    def _stored(self, places: Sequence[dict[str, Any]]) -> list[Features]:
        """From this node's copies of the shards. Only where it has no room for one does a clip cost a request."""
        held = {shard: self._copy(shard, fetch=False) for shard in {place["shard"] for place in places}}
        missing = [shard for shard, path in held.items() if not path]
        held |= zip(missing, at_once(self._copy, missing), strict=True)
        read = functools.partial(self._clip, held)
        return list(map(read, places)) if all(held.values()) else at_once(read, places)

    def _copy(self, shard: int, fetch: bool = True) -> Path | None:
        return copies.lasting(self._folders[shard] / _VALUES, self._sizes[shard], fetch)

    def _clip(self, held: Mapping[int, Path | None], place: dict[str, Any]) -> Features:
        start, size = place["start"] * _FRAME_BYTES, place["frames"] * _FRAME_BYTES
        folder = self._folders[place["shard"]]
        if path := held[place["shard"]]:
            values = np.fromfile(path, np.float16, size // 2, offset=start)
        else:
            with (folder / _VALUES).open() as file:
                values = np.frombuffer(patiently(lambda: file.read_at(size, start)), np.float16)
        if values.nbytes < size:
            raise InputError(f"the features in {folder} are truncated: delete that folder, and submit again")
        return values.reshape(-1, MELS)
