import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def jobs():
    return CHECKOUT / "jobs"


@pytest.fixture
def checkout(tmp_path):
    """A copy of what a user clones."""
    copy = tmp_path / "checkout"
    for folder in ("platform", "jobs"):
        shutil.copytree(CHECKOUT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, copy)
    return copy


@pytest.fixture
def bare_python(tmp_path):
    """An interpreter that has Tolmach's dependencies, but not Tolmach."""
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = (tmp_path / "env").glob("lib/python*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = tmp_path / "env/bin/python"
    assert subprocess.run([python, "-I", "-c", "import tolmach"], capture_output=True).returncode == 1
    return python
