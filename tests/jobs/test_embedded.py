"""Whole jobs on an embedded Ray, compared with one that is left alone."""

import json
import re
import shutil
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
import sacrebleu
import torch

from isolation import isolated
from samples import write_corpus
from tolmach.saved import load_weights

pytestmark = pytest.mark.slow

FLAGS = "--asr.steps 10 --st.steps 60 --asr.batch-frames 1000 --st.batch-frames 1000 --st.dropout 0 --asr.dropout 0"
WATCH = "while sleep 0.5; do cat /proc/net/tcp /proc/net/tcp6; done >sockets 2>/dev/null &"
LOOPBACK = {"0100007F", "0000000000000000FFFF00000100007F", "00000000000000000000000001000000"}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    root = write_corpus(tmp_path_factory.mktemp("corpus"), train=40, held_out=6)
    (root / "fr/clips/51.wav").write_bytes(b"a test clip that cannot be decoded")
    (root / "fr/clips/0.wav").unlink()
    (root / "fr/covost_v2.fr_ja.tsv").write_text("path\ttranslation\tsplit\n50.wav\tnever trained\ttest\n")
    return root


@pytest.fixture(scope="module")
def a2a(jobs, corpus):
    return f"{jobs}/a2a.py --corpus {corpus} {FLAGS}"


@pytest.fixture(scope="module")
def alone(a2a, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    isolated(f"{WATCH} {a2a} >screen 2>&1 || {{ cat screen; false; }}; cat /proc/net/snmp* >counters", folder)
    return folder


@pytest.fixture(scope="module")
def paired(a2a, tmp_path_factory):
    folder = tmp_path_factory.mktemp("paired")
    isolated(f"{WATCH} {a2a} --workers 2 --features audio; cat /proc/net/snmp* >counters", folder)
    return folder


def scores(folder, system="a2a"):
    rows = json.loads((folder / "runs" / system / "scores.json").read_text())
    return [row for row in rows if row["metric"] == "BLEU"]


def weights(folder):
    return load_weights(folder / "runs/a2a/model")


def tracked(folder):
    script = """python -c 'import json, mlflow
mlflow.set_tracking_uri("sqlite:///runs/mlflow.db")
runs = mlflow.search_runs(experiment_names=["tolmach"], output_format="list")
print(json.dumps([run.to_dictionary() for run in runs]))'"""
    return json.loads(isolated(script, folder, MLFLOW_DISABLE_TELEMETRY="true"))


def test_every_direction_is_scored_on_every_row(alone):
    rows = pq.read_table(alone / "runs/a2a/hypotheses.parquet").to_pylist()
    assert [score["task"] for score in scores(alone)] == ["st:en-de", "st:en-zh-CN", "st:fr-en"]
    for score in scores(alone):
        assert list(score) == ["system", "task", "metric", "value", "low", "high", "n", "signature"]
        hypotheses, references = (
            [r[key] for r in rows if r["task"] == score["task"]] for key in ("hypothesis", "reference")
        )
        theirs = sacrebleu.corpus_bleu(hypotheses, [references], tokenize="char" if "zh" in score["task"] else "13a")
        assert (score["value"], score["n"]) == (pytest.approx(theirs.score), 6)


def test_a_test_clip_that_cannot_be_decoded_is_scored_as_empty_and_counted(alone):
    rows = pq.read_table(alone / "runs/a2a/hypotheses.parquet").to_pylist()
    assert [(row["clip"], row["hypothesis"]) for row in rows if row["unreadable"]] == [("fr/clips/51.wav", "")]
    assert json.loads((alone / "runs/a2a/run.json").read_text())["faults"]["st:fr-en"]["unreadable"] == 1
    assert "faults in st:fr-en: 1 unreadable (16.7%)" in (alone / "screen").read_text()


def test_the_log_says_what_is_trained_and_left_out_without_rays_chatter(alone):
    screen = (alone / "screen").read_text()
    for part in (
        "st:en-de st:en-zh-CN st:fr-en",
        "118 rows",  # one clip is missing, and one has the same tones as a held-out clip
        "train rows: audio file is missing",
        "60/60",
        "st:fr-ja: not scored",
    ):
        assert part in screen
    assert not re.search(r"INFO|WARNING|pid=|\x1b|\r", screen)
    assert "Started a local Ray instance" in (alone / "runs/a2a/ray.log").read_text()
    assert "audio file is missing\tfr/covost_v2.fr_en.tsv\t2\t" in (alone / "runs/a2a/left_out.tsv").read_text()


def test_mlflow_has_the_settings_curves_and_scores(alone):
    (run,) = tracked(alone)
    assert (run["info"]["status"], run["data"]["params"]["st.steps"]) == ("FINISHED", "60")
    assert run["data"]["metrics"]["test/BLEU/en-de"] == scores(alone)[0]["value"]
    assert {"asr/loss", "st/loss", "st/dev_nll", "st/dev_chrF/fr-en"} <= set(run["data"]["metrics"])


@pytest.mark.parametrize("job", ["alone", "paired"])
def test_the_embedded_cluster_listens_on_loopback_and_sends_nothing_away(request, job):
    folder = request.getfixturevalue(job)
    sockets = [line.split() for line in (folder / "sockets").read_text().splitlines()]
    listening = {fields[1].partition(":")[0] for fields in sockets if fields[3:4] == ["0A"]}
    assert listening
    assert listening <= LOOPBACK
    # The namespace has no route out, so the kernel counts every attempt to leave it.
    counters = (folder / "counters").read_text()
    names, values = (line.split() for line in counters.splitlines()[:2])
    assert values[names.index("OutNoRoutes")] == "0"
    assert not re.search(r"Ip6OutNoRoutes\s+[1-9]", counters)


def test_one_worker_on_stored_features_and_two_on_audio_give_the_same_weights(alone, paired):
    torch.testing.assert_close(weights(paired), weights(alone), atol=1e-4, rtol=0)
    one, two = (pq.read_table(folder / "runs/a2a/hypotheses.parquet")["hypothesis"] for folder in (alone, paired))
    assert one == two


def test_a_run_killed_and_submitted_again_ends_as_one_left_alone(a2a, alone, tmp_path):
    # Ending the script kills everything in its namespace, without warning.
    isolated(f"{a2a} & until ls runs/cache/st-*/checkpoint-12.pt; do sleep 0.02; kill -0 $!; done 2>&-", tmp_path)
    assert not list(tmp_path.glob("runs/cache/st-*/model"))
    assert "resuming at" in isolated(f"{a2a} --pass-frames 40000", tmp_path)
    torch.testing.assert_close(weights(tmp_path), weights(alone), atol=0, rtol=0)
    assert scores(tmp_path) == scores(alone)
    assert [run["info"]["status"] for run in tracked(tmp_path)] == ["FINISHED"]


def test_a_corrected_reference_is_scored_anew_and_nothing_is_trained_again(jobs, corpus, alone, tmp_path):
    table = shutil.copytree(corpus, tmp_path / "moved") / "en/covost_v2.en_de.tsv"
    table.write_text(re.sub(r"\t.*\ttest", "\tkein Wort davon\ttest", table.read_text()))
    screen = isolated(f"{jobs}/a2a.py --corpus moved {FLAGS} --cache {alone}/runs/cache --workers 2", tmp_path)
    assert screen.count("(cached)") == 2
    assert scores(tmp_path)[0]["value"] == 0 < scores(alone)[0]["value"]
    assert scores(tmp_path)[1:] == scores(alone)[1:]


def test_e2a_shares_the_asr_stage_and_no_point_is_lost_while_its_server_is_down(jobs, corpus, alone, tmp_path):
    script = f"""
        serve() {{
            setsid mlflow server --port 5055 --workers 1 --backend-store-uri sqlite:///server.db >>server.log 2>&1 &
            server=$!
            until (: </dev/tcp/127.0.0.1/5055) 2>&-; do sleep 0.5; kill -0 $server; done
        }}
        export MLFLOW_TRACKING_URI=http://127.0.0.1:5055
        serve
        {jobs}/e2a.py --corpus {corpus} {FLAGS} --st.steps 99 --cache {alone}/runs/cache >screen & job=$!
        until grep -q "e2a  *1/99" screen; do sleep 0.05; kill -0 $job; done
        kill -9 -- -$server
        ! grep -q 99/99 screen
        until grep -q 99/99 screen; do sleep 0.1; kill -0 $job; done
        serve
        wait $job
        run=$(grep -oE '[0-9a-f]{{32}}' runs/e2a/mlflow.json)
        mlflow runs describe --run-id $run >described.json
        python -c "import mlflow; print([p.step for p in mlflow.MlflowClient().get_metric_history('$run', 'st/loss')])"
    """
    steps = isolated(script, tmp_path, MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
    assert sorted(json.loads(steps)) == list(range(1, 100))
    assert "MLflow did not take" in (tmp_path / "runs/e2a/ray.log").read_text()
    screen = (tmp_path / "screen").read_text()
    assert screen.count("(cached)") == 1
    assert [score["task"] for score in scores(tmp_path, "e2a")] == ["st:en-de", "st:en-zh-CN"]
    metrics = json.loads((tmp_path / "described.json").read_text())["data"]["metrics"]
    assert (metrics["test/n/en-de"], "asr/loss" in metrics) == (6, True)
    assert list(tmp_path.glob("mlartifacts/**/scores.json"))
    assert not (tmp_path / "runs/mlflow.db").exists()


def test_the_plain_text_gives_the_sacrebleu_command_the_same_score(alone):
    for score, tokeniser in zip(scores(alone), ["13a", "char", "13a"], strict=True):
        stem = alone / "runs/a2a/text" / score["task"].replace(":", ".")
        command = [
            sys.executable,
            "-m",
            "sacrebleu",
            f"{stem}.ref",
            "-i",
            f"{stem}.hyp",
            "-tok",
            tokeniser,
            "-b",
            "-w",
            "4",
        ]
        assert float(subprocess.check_output(command)) == pytest.approx(score["value"], abs=1e-4)


def test_evaluating_a_jobs_model_gives_the_jobs_scores_and_compares_as_equal(corpus, alone, tmp_path):
    model = f"{alone}/runs/a2a/model"
    script = f"""
        tolmach evaluate {model} {model} --corpus {corpus} --workers 2 >&2
        tolmach compare {alone}/runs/a2a runs/evaluate --json
    """
    differences = json.loads(isolated(script, tmp_path))
    assert [(row["difference"], row["p"], row["n"]) for row in differences] == [(0, 1, 6)] * 3
    assert [row["value"] for row in scores(tmp_path, "evaluate")] == [row["value"] for row in scores(alone)]
