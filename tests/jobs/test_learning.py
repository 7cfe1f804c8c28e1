import json
import statistics

import pytest

from isolation import isolated

pytestmark = pytest.mark.slow


def test_the_demo_learns_every_direction(jobs, tmp_path):
    screen = isolated(f"{jobs}/a2a.py", tmp_path)
    values = [score["value"] for score in json.loads((tmp_path / "runs/a2a/scores.json").read_text())]
    assert len(values) == 8
    assert statistics.fmean(values) >= 70
    assert min(values) >= 40
    assert "more for all training" in screen


def test_the_papers_model_runs_on_real_covost_and_scores_all_its_test_clips(jobs, shared, tmp_path):
    small = "--steps 2 --asr.batch-frames 3000 --st.batch-frames 3000 --search.beam 1"
    isolated(f"{jobs}/a2e.py --corpus {shared}/data/covost/zh-CN --preset s {small}", tmp_path)
    (score,) = json.loads((tmp_path / "runs/a2e/scores.json").read_text())
    assert (score["task"], score["n"]) == ("st:zh-CN-en", 100)
