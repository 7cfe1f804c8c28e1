import json
import subprocess
import sys
from pathlib import Path

import pytest

from samples import write_corpus
from tolmach.checks import resolve
from tolmach.cli.job import run as run_job
from tolmach.cli.job import settings
from tolmach.config import Config

TOLMACH = Path(sys.executable).with_name("tolmach")


def run(*arguments, cwd=None):
    """The command's result, the lines it wrote to stderr, and the packages it imported."""
    command = [sys.executable, "-X", "importtime", TOLMACH, *map(str, arguments)]
    result = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", timeout=120)
    lines = result.stderr.splitlines()
    packages = {line.rpartition("|")[2].strip() for line in lines if line.startswith("import time:")}
    return result, [line for line in lines if not line.startswith("import time:")], packages


@pytest.mark.slow
def test_an_imported_model_translates_files_in_order_without_ray(reference, expected, tmp_path):
    assert run("import-fairseq", reference / "checkpoint.pt", "--data", reference, "--out", tmp_path)[0].returncode == 0
    clips = [clip for clip in expected["clips"] if clip["tgt_lang"] == "zh-CN"]
    result, errors, packages = run("translate", tmp_path, *(reference / clip["audio"] for clip in clips), "--to", "zh")
    assert (result.stdout.splitlines(), errors) == ([clip["beam"]["text"] for clip in clips], [])
    assert "torch" in packages
    assert not packages & {"ray", "mlflow"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run a2a --corpus nowhere", "nowhere does not exist"),
        ("run a2a --corpus corpus/en/clips", "has no tables"),
        ("run a2a --corpus ftp://host/covost", "cannot read ftp://"),
        ("run a2e --corpus corpus/en", "no train rows for a2e"),
        ("run a2a --stepz 3", "unknown flag or argument --stepz"),
        ("run a2a --steps many", "--steps needs a value of the form INT"),
        ("run a2a --preset xl", "choose from tiny, s, m, l"),
        ("run a2a --temperature 0", "--temperature is 0.0: it must be above 0"),
        ("run a2a --st.dropout 1", "--st.dropout is 1.0: it must be below 1"),
        ("run a2a --model.width 90", "multiple of the 4 heads"),
        ("run a2a --corpus corpus --languages xx", "unknown language 'xx': choose from de, en, fr, zh-CN"),
        ("run st --corpus corpus --directions de-fr", "no direction de-fr"),
        ("run mt-rev --corpus corpus", "no train rows for mt-rev"),
        ("run paper --corpus corpus --systems B2B", "unknown system 'b2b'"),
        ("run a2e-mt --corpus corpus --temperature 5", "--multi-mt.temperature"),
        ("run paper --corpus corpus --preset s --model.width 128", "fix their width"),
        ("run b2b", "choose from a2a, a2e, e2a, st"),
        ("translate MODEL corpus/en/clips/0.wav --to xx", "unknown language 'xx': choose from de, zh-CN"),
        ("translate MODEL absent.wav --to de", "absent.wav does not exist"),
        ("translate corpus a.wav --to de", "not a model's folder"),
        ("export MODEL --out m", "its encoder layers have convolutions"),
        ("report run --out s3://bucket/r.html", "s3://bucket/r.html must be on a local or mounted disk"),
        ("translate model s3://bucket/a.wav", "s3://bucket/a.wav must be on a local or mounted disk"),
        ("import-fairseq absent.pt --data . --out m", "absent.pt does not exist"),
        ("evaluate MODEL --corpus corpus/fr", "it writes de, zh-CN only"),
        ("evaluate MODEL --corpus corpus --tasks asr:en", "--tasks can name st:en-de st:en-zh-CN"),
        ("score --task fr-en --ref a --hyp b", "write it like st:fr-en"),
        ("score --task st:fr-en --ref a --hyp b", "No such file"),
        ("compare corpus corpus/en", "not a finished run's folder"),
        ("compare corpus", "two or more"),
        ("transmute", "unknown command"),
    ],
)
def test_a_mistake_gets_one_line_before_anything_slow_is_loaded(tmp_path, untrained, arguments, message):
    write_corpus(tmp_path / "corpus", train=1, held_out=1)
    result, errors, packages = run(
        *(untrained if word == "MODEL" else word for word in arguments.split()), cwd=tmp_path
    )
    assert (result.returncode, result.stdout, len(errors)) == (1, "", 1)
    assert message in errors[0]
    assert not packages & {"ray", "mlflow", "torch"}
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    "command", ["", "run", "run a2a", "translate", "evaluate", "score", "compare", "import-fairseq"]
)
def test_every_command_has_help(command):
    result, *_ = run(*command.split(), "--help")
    assert result.returncode == 0
    assert f"usage: tolmach {command}" in result.stdout


def test_any_systems_text_can_be_scored_and_compared(tmp_path):
    for name, line in {"ref": "a b c d", "good": "a b c d", "bad": "a b x d"}.items():
        (tmp_path / name).write_text(f"{line}\n" * 20)
    printed = run("score", "--task", "st:fr-en", "--ref", "ref", "--hyp", "good", "--json", cwd=tmp_path)[0].stdout
    rows = [(row["metric"], round(row["value"]), row["n"]) for row in json.loads(printed)]
    assert rows == [("BLEU", 100, 20), ("chrF", 100, 20)]
    printed = run("compare", "bad", "good", "--task", "asr:en", "--ref", "ref", cwd=tmp_path)[0].stdout
    assert "asr:en WER 25.0 0.0 -25.0 (-25.0 to -25.0) 0.0001 better" in " ".join(printed.split())


def test_dotted_flags_change_the_presets_defaults():
    config = resolve(settings(Config, "job", ["--st.dropout", "0.3", "--preset=m", "--steps", "7"]))
    assert (config.model.width, config.st.dropout, config.asr.dropout) == (512, 0.3, 0.15)
    assert (config.asr.steps, config.st.steps, config.st.freeze_encoder) == (7, 7, 1000)
    assert settings(Config, "job", []).preset == "tiny"


def test_flags_for_a_stage_that_the_job_lacks_are_named(capsys):
    with pytest.raises(SystemExit, match="nowhere does not exist"):
        run_job("e-st", ["--corpus", "nowhere", "--asr.steps=3", "--st.steps", "2", "--multi_mt.dropout", "0"])
    assert capsys.readouterr().err == "note     this job has no stage for --asr.steps --multi_mt.dropout\n"
