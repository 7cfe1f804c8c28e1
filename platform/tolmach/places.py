"""Where a job keeps its files."""

from dataclasses import dataclass
from pathlib import Path

from tolmach.config import Run
from tolmach.errors import InputError


@dataclass(frozen=True)
class Places:
    out: Path
    cache: Path
    tracking: Path  # the folder of the local MLflow store


def local_path(flag: str, value: str) -> Path:
    if "://" in value.removeprefix("file://"):
        raise InputError(f"{flag} is {value}: Tolmach reads and writes local or mounted disks only")
    if not value.strip():
        raise InputError(f"{flag} is empty")
    return Path(value.removeprefix("file://")).expanduser()


def _is_rays_copy(folder: Path) -> bool:
    return "runtime_resources" in folder.parts and "working_dir_files" in folder.parts


def places(system: str, config: Run) -> Places:
    """Relative paths start from the working directory; or from ~/tolmach where that is a copy that Ray will delete."""
    home = Path.home() / "tolmach" if _is_rays_copy(Path.cwd()) else Path.cwd()
    out = local_path("--out", f"runs/{system}" if config.out is None else config.out)
    return Places((home / out).resolve(), (home / local_path("--cache", config.cache)).resolve(), home / "runs")
