"""The feature store. A shard is a folder: its clips' normalised filter banks end to end in float16, and an index."""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tolmach import artifacts, audio
from tolmach.core.fbank import MELS

FORMAT = 1
_VALUES, _INDEX = "features.f16", "index.parquet"
_INDEX_SCHEMA = pa.schema([("frames", pa.int64()), ("digest", pa.string()), ("problem", pa.string())])
_PLACE_SCHEMA = pa.schema([("clip", pa.string()), ("shard", pa.int64()), ("start", pa.int64())])
_MEAN_SHARD_CLIPS = 512

Features = NDArray[np.float16]  # (frames, mels)


def _compute(content: bytes, path: Path, rate: int | None) -> Features:
    return audio.features(*audio.decode(content, path), rate).astype(np.float16)


@dataclass(frozen=True)
class Shard:
    """Clips to be read together. Unless `stored`, only their lengths and faults are kept."""

    cache: Path
    root: Path
    clips: list[str]
    stored: bool
    rate: int | None  # that clips are resampled to
    stamps: str  # a hash of the files' sizes and times of change

    @property
    def _inputs(self) -> list[object]:
        return [FORMAT, str(self.root), self.stamps, self.stored, self.rate]

    @property
    def folder(self) -> Path:
        return artifacts.locate(self.cache, "shard", self._inputs)

    def write(self) -> int:
        """Extract the features, unless that is done. Returns the number of clips."""
        artifacts.obtain(self.cache, "shard", self._inputs, self._extract)
        return len(self.clips)

    def _extract(self, folder: Path) -> None:
        index: list[dict[str, object]] = []
        with artifacts.replacing(folder / _VALUES) as scratch, scratch.open("wb") as values:
            for clip in self.clips:
                try:
                    content = audio.read_bytes(self.root / clip)
                    features = _compute(content, self.root / clip, self.rate)
                except audio.AudioError as error:
                    index.append({"frames": 0, "digest": "", "problem": error.reason})
                    continue
                index.append({"frames": len(features), "digest": hashlib.sha256(content).hexdigest()[:16]})
                if self.stored:
                    values.write(features.data)
        with artifacts.replacing(folder / _INDEX) as scratch:
            pq.write_table(pa.Table.from_pylist(index, _INDEX_SCHEMA), scratch)


def shards(
    cache: Path, root: Path, clips: Sequence[str], stored: bool, rate: int | None = audio.RATE
) -> Iterator[Shard]:
    """Cut after clips chosen by their names, so that adding or removing a clip changes one shard and not the rest."""
    start = 0
    for stop, clip in enumerate(clips, 1):
        if stop == len(clips) or zlib.crc32(clip.encode()) % _MEAN_SHARD_CLIPS == 0:
            names = list(clips[start:stop])
            yield Shard(cache, root, names, stored, rate, artifacts.fingerprint([_stamp(root, name) for name in names]))
            start = stop


def _stamp(root: Path, clip: str) -> tuple[str, int, int, int]:
    try:
        status = (root / clip).stat()
    except OSError:
        return clip, 0, 0, 0
    return clip, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Clips:
    """The features of a manifest's utterances, from the store or straight from the audio: the values are the same."""

    def __init__(self, written: Sequence[Shard], names: pa.ChunkedArray) -> None:
        self._like = replace(written[0], clips=[]) if written else None  # all have the same root, rate and storage
        self._folders = [str(shard.folder) for shard in written]
        parts = [pa.schema([*_INDEX_SCHEMA, *_PLACE_SCHEMA]).empty_table()]
        for number, shard in enumerate(written):
            index = pq.ParquetFile(shard.folder / _INDEX).read()
            frames = index["frames"].to_numpy()
            place = {"clip": shard.clips, "shard": np.full(len(index), number), "start": frames.cumsum() - frames}
            parts.append(pa.table({name: index[name] for name in index.column_names} | place))
        read = pa.concat_tables(parts).combine_chunks()
        # A row for each of `names`: `problem` is null if the clip is usable, and all is null if no shard has it.
        self.table = read.take(pc.index_in(names, read["clip"].combine_chunks())).combine_chunks()

    def read(self, utterances: NDArray[np.int64]) -> list[Features]:
        places = self.table.select(["clip", "shard", "start", "frames"]).take(utterances).to_pylist()
        return [self._read(**place) for place in places]

    def _read(self, clip: str, shard: int, start: int, frames: int) -> Features:
        if self._like and not self._like.stored:
            return _compute(audio.read_bytes(path := self._like.root / clip), path, self._like.rate)
        values = np.fromfile(f"{self._folders[shard]}/{_VALUES}", np.float16, frames * MELS, offset=start * MELS * 2)
        return values.reshape(frames, MELS)
