import json
import statistics

import pytest

from isolation import isolated
from samples import write_corpus

pytestmark = pytest.mark.slow


def test_the_demo_learns_every_direction(jobs, tmp_path):
    screen = isolated(f"{jobs}/a2a.py", tmp_path)
    scores = json.loads((tmp_path / "runs/a2a/scores.json").read_text())
    values = [score["value"] for score in scores if score["metric"] == "BLEU"]
    assert len(values) == 8
    assert statistics.fmean(values) >= 70
    assert min(values) >= 40
    assert "more for all training" in screen


def test_the_papers_recipe_runs_on_real_covost_and_scores_all_its_test_clips(jobs, shared, tmp_path):
    small = "--steps 2 --asr.batch-frames 3000 --st.batch-frames 3000 --search.beam 1"
    small += " --model.encoder-layers 2 --model.decoder-layers 1"  # untrained, it decodes every clip to the limit
    isolated(f"{jobs}/a2e.py --corpus {shared}/data/covost/zh-CN --preset s {small}", tmp_path)
    score, _ = json.loads((tmp_path / "runs/a2e/scores.json").read_text())
    assert (score["task"], score["n"]) == ("st:zh-CN-en", 100)


def test_fairseqs_model_is_evaluated_to_fairseqs_text(imported, reference, expected, tmp_path):
    clips = [clip for clip in expected["clips"] if clip["tgt_lang"] == "de"]
    (folder := tmp_path / "en").mkdir()
    (folder / "clips").symlink_to(reference / "clips")
    (folder / "validated.tsv").write_text("path\tsentence\n" + "".join(f"{clip['id']}.flac\t\n" for clip in clips))
    rows = "".join(f"{clip['id']}.flac\t{clip['tgt_text']}\ttest_dup\n" for clip in clips)
    (folder / "covost_v2.en_de.tsv").write_text("path\ttranslation\tsplit\n" + rows, "utf-8")
    isolated(f"tolmach evaluate {imported} --corpus en --split test-extended --out out", tmp_path)
    assert (tmp_path / "out/text/st.en-de.hyp").read_text("utf-8").splitlines() == [c["beam"]["text"] for c in clips]


def test_two_workers_get_their_first_batches_of_a_run_of_the_papers_size(jobs, tmp_path):
    write_corpus(tmp_path / "corpus", train=1500)
    size = "--asr.steps 60000 --asr.batch-frames 400000 --pass-frames 20000 --model.encoder-layers 1"
    script = f"""
        {jobs}/a2a.py --corpus corpus --workers 2 {size} >screen &
        until grep 1/60000 screen; do sleep 1; kill -0 $!; done
    """
    assert "loss" in isolated(script, tmp_path, timeout=400)
