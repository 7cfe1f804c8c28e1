"""Tell which layout a corpus is in, and read it."""

from pathlib import Path

from tolmach.corpus import parallel
from tolmach.corpus.covost import read_covost
from tolmach.errors import InputError
from tolmach.manifest import Manifest


def read_corpus(path: Path, extended: bool = False) -> Manifest:
    """Read a folder or a single table. With `extended`, dev and test also get other recordings of their sentences."""
    if not path.exists():
        raise InputError(f"corpus {path} does not exist")
    root, files = (path.parent, [path]) if path.is_file() else (path, sorted(path.iterdir()))
    deeper = [] if path.is_file() else sorted(path.glob("*/*.[tT][sS][vV]"))
    if tables := [
        file for file in files + deeper if file.name.lower().startswith("covost_v2.") and file.suffix.lower() == ".tsv"
    ]:
        return read_covost(root, tables, extended)
    if any(parallel.TABLE_NAME.fullmatch(file.name) for file in files):
        tables = [file for file in files if file.suffix.lower() in (".tsv", ".csv") and not file.name.startswith(".")]
        return parallel.read_parallel(root, tables)
    raise InputError(f"corpus {path} has no covost_v2.<source>_<target>.tsv, nor text as <source>_<target>.tsv")
