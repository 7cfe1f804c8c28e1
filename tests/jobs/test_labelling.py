import json
from pathlib import Path

import pytest
import soundfile

import tolmach
from isolation import isolated
from layouts import write_rows
from samples import tones
from tolmach.corpus.layouts import read_corpus
from tolmach.tasks import Task, recognition

STORED = Path(__file__).parents[1] / "stored/format-1/model"
EN_DE = Task("st", "en", "de")


def row(number, split, **more):
    return {"audio": f"{number}.wav", "source_language": "en", "transcript": f"s{number}", "split": split} | more


@pytest.mark.slow
def test_only_training_clips_without_a_translation_are_labelled_and_are_marked(tmp_path):
    given = {"target_language": "de", "translation": "gegeben"}
    rows = [
        row(0, "train", **given),
        row(1, "train"),
        row(2, "train", target_language="de"),
        row(3, "train"),
        row(4, "test", **given),
    ]
    write_rows(tmp_path / "mine.jsonl", [*rows, row(5, "dev")])
    for number in range(6):
        soundfile.write(tmp_path / f"{number}.wav", tones([number % 4, 0, 3, 1]), 16_000)
    (tmp_path / "3.wav").write_text("no audio")
    screen = isolated(f"tolmach label {STORED} --corpus mine.jsonl --to de", tmp_path)
    assert "left out 1 labels" in screen
    written = [json.loads(line) for line in (tmp_path / "runs/label/labelled.jsonl").read_text().splitlines()]
    marked = {Path(each["audio"]).name: each["translation"] for each in written if "labelled_by" in each}
    assert marked == {name: tolmach.load(STORED).translate(tmp_path / name, "de") for name in ("1.wav", "2.wav")}
    manifest = read_corpus(tmp_path / "runs/label/labelled.jsonl")
    assert [len(manifest.rows([EN_DE], split)) for split in ("train", "dev", "test")] == [3, 0, 1]
    assert (len(manifest.utterances), manifest.labelled) == (6, {"format-1/model": 2})


def test_a_models_label_is_never_a_reference(tmp_path):
    text = {"target_language": "de", "translation": "eins"}
    rows = [row(n, split, **text, labelled_by="a model") for n, split in enumerate(["train", "dev", "test"])]
    write_rows(tmp_path / "mine.jsonl", [*rows, row(3, "test", **text)])
    manifest = read_corpus(tmp_path / "mine.jsonl")
    assert [manifest.rows([EN_DE], split)["line"].to_pylist() for split in ("train", "dev", "test")] == [[1], [], [4]]
    assert manifest.left_out["reason"].to_pylist() == ["a model's label is no reference"] * 2


def test_a_clip_without_a_transcript_is_not_scored_for_recognition(tmp_path):
    write_rows(
        tmp_path / "mine.jsonl", [row(0, "train", labelled_by="m"), row(1, "test", transcript=""), row(2, "test")]
    )
    assert read_corpus(tmp_path / "mine.jsonl").rows([recognition("en")], "test")["text"].to_pylist() == ["s2"]
