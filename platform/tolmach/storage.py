"""Where a corpus's files are: on a local disk, in an object store or on the Hugging Face Hub."""

import functools
import os
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from tolmach.errors import InputError

_SCHEMES = ("s3", "hf")
_NO_STAMP = (0, 0, 0)


@dataclass(frozen=True, order=True)
class Location:
    """An absolute path or a URI, with the little of `Path` that reading needs."""

    text: str

    @classmethod
    def of(cls, place: "str | os.PathLike[str] | Location") -> "Location":
        scheme, remote, rest = (text := str(place).removeprefix("file://")).partition("://")
        if not text.strip():
            raise InputError("a corpus's path is empty")
        if not remote:
            return cls(os.path.abspath(Path(text).expanduser()))
        if scheme.lower() not in _SCHEMES:
            raise InputError(f"cannot read {scheme}:// addresses: give a path, s3://bucket/... or hf://datasets/...")
        if not rest.split("/")[0]:
            raise InputError(f"{text} names no bucket or data set")
        if scheme.lower() == "s3" and ("?" in rest or {*"@:"} & {*rest.split("/")[0]}):
            raise InputError("an s3:// address takes no keys or options: set AWS_ENDPOINT_URL and the like instead")
        return cls(f"{scheme.lower()}://{rest.rstrip('/')}")

    def __str__(self) -> str:
        return self.text

    def __truediv__(self, name: str) -> "Location":
        return Location(posixpath.join(self.text, name))

    @property
    def is_local(self) -> bool:
        return "://" not in self.text

    @property
    def name(self) -> str:
        return posixpath.basename(self.text)

    @property
    def suffix(self) -> str:
        """In lower case."""
        return posixpath.splitext(self.text)[1].lower()

    @property
    def stem(self) -> str:
        return posixpath.splitext(self.name)[0]

    @property
    def parent(self) -> "Location":
        return Location(posixpath.dirname(self.text))

    def under(self, folder: "Location") -> str:
        return self.text.removeprefix(folder.text.rstrip("/") + "/")

    def info(self) -> fs.FileInfo:
        system, path = self._opened()
        try:
            return system.get_file_info(path)
        except Exception as error:  # the Hub's client has errors of its own
            raise InputError(f"cannot reach {self}: {error}") from None

    def is_file(self) -> bool:
        return self.info().type == fs.FileType.File

    def is_dir(self) -> bool:
        return self.info().type == fs.FileType.Directory

    def entries(self) -> list[fs.FileInfo]:
        system, path = self._opened()
        return system.get_file_info(fs.FileSelector(path, allow_not_found=True))

    def open(self) -> pa.NativeFile:
        system, path = self._opened()
        return system.open_input_file(path)

    def _opened(self) -> tuple[fs.FileSystem, str]:
        scheme, _, path = self.text.partition("://")
        return (fs.LocalFileSystem(), self.text) if self.is_local else (_system(scheme, path.split("/")[0]), path)


@functools.cache
def _system(scheme: str, bucket: str) -> fs.FileSystem:
    if scheme == "s3":
        return fs.FileSystem.from_uri(f"s3://{bucket}")[0]
    from huggingface_hub import HfFileSystem

    return fs.PyFileSystem(fs.FSSpecHandler(HfFileSystem()))


def stamps(files: Iterable[str]) -> dict[str, tuple[object, ...]]:
    """What changes when a file does. A store is asked once for each folder, not for each file."""

    @functools.cache
    def listed(folder: Location) -> dict[str, tuple[object, ...]]:
        return {entry.base_name: (entry.size, entry.mtime_ns) for entry in folder.entries()}

    def stamp(file: str) -> tuple[object, ...]:
        if "://" in file:
            return listed(Location(file).parent).get(Location(file).name, _NO_STAMP)
        try:
            status = os.stat(file)
        except OSError:
            return _NO_STAMP
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    return {file: stamp(file) for file in set(files)}
