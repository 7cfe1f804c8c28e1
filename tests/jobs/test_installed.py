import json
import subprocess
import sys

import pytest

from isolation import isolated

pytestmark = pytest.mark.slow


def run(*command, cwd):
    subprocess.run(command, cwd=cwd, check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_package_runs_the_demo_job_outside_the_checkout(checkout, bare_python, tmp_path, source):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", cwd=checkout)
        (package,) = (tmp_path / "dist").glob("*.whl")
    else:
        run("git", "init", "-q", cwd=checkout)
        run("git", "add", ".", cwd=checkout)
        run("git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-qm", "All", cwd=checkout)
        package = f"git+{checkout.as_uri()}"
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    run(bare_python, "-m", "pip", "install", "-q", *options, package, cwd=tmp_path)
    checkout.rename(tmp_path / "gone")

    job = f"{bare_python.parent}/tolmach run a2a --steps 2 --search.beam 1"
    assert "2 stages" in isolated(f"{job} --dry-run", tmp_path, python=bare_python)
    if source == "git":  # pip has built the same wheel from it
        return
    screen = isolated(job, tmp_path, python=bare_python)
    scores = json.loads((tmp_path / "runs/a2a/scores.json").read_text())
    assert [score["n"] for score in scores] == [100] * 16
    assert all("corpus:synthetic" in score["signature"] for score in scores)
    assert "test set of the SYNTHETIC" in screen
