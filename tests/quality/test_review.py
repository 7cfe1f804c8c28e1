import csv
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from layouts import own_rows, write_rows
from samples import write_corpus
from tolmach import InputError
from tolmach.corpus.exclusion import exclude
from tolmach.corpus.layouts import read_corpus

FORMULA = '=HYPERLINK("x") Да это формула'


def tolmach(*arguments, cwd):
    command = [Path(sys.executable).with_name("tolmach"), "corpus", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, cwd=cwd, capture_output=True, check=True).stdout)


def listed(folder):
    with (folder / "runs/corpus/review.tsv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    """Lines 2 to 31 are en-de's training rows; 32 is dev and 33 test. Lines 34 to 65 are fr-en's."""
    folder = tmp_path_factory.mktemp("checked")
    rows = own_rows(read_corpus(write_corpus(folder / "corpus", 30, 1, {"en": ["de"], "fr": ["en"]})))
    line = dict(enumerate(rows, 2))
    line[2]["translation"], line[3]["translation"] = line[2]["transcript"].upper(), FORMULA
    line[4]["translation"] *= 9
    line[5]["speaker"] = line[33]["speaker"]
    shutil.copy(line[32]["audio"], line[6]["audio"])
    line[34]["translation"] = line[33]["transcript"].title() + "!"
    table = write_rows(folder / "own.csv", rows)
    return folder, rows, tolmach("check", table, "--meaning", "none", cwd=folder)


def test_planted_faults_are_marked_with_their_reasons(checked):
    folder, _, summary = checked
    marked = {int(row["line"]): row["reasons"] for row in listed(folder) if row["exclude"] == "yes"}
    assert marked.keys() == {2, 3, 4, 5, 6, 34}
    assert ("copied" in marked[2], "script" in marked[3], "length" in marked[4]) == (True, True, True)
    assert marked[5].startswith("speaker is also in test")
    assert marked[6] == "audio is also in dev: own.csv, line 32"
    assert marked[34] == "sentence is also in test: own.csv, line 33"
    assert [(row["task"], row["marked"], row["fluency"]) for row in summary["directions"]] == [
        ("st:en-de", 3, None),
        ("st:fr-en", 0, None),
    ]


def test_a_formula_stays_text_and_a_list_is_never_overwritten(checked):
    assert [row["translation"] for row in listed(checked[0]) if row["line"] == "3"] == [f"'{FORMULA}"]
    with pytest.raises(subprocess.CalledProcessError) as error:
        tolmach("check", "own.csv", "--meaning", "none", cwd=checked[0])
    assert b"may hold someone's decisions" in error.value.stderr


def test_a_reviewed_list_excludes_its_rows_after_lines_move_and_not_once_they_are_corrected(checked, tmp_path):
    folder, rows, _ = checked
    decided = [row | {"exclude": {"4": "No", "33": "yes"}.get(row["line"], row["exclude"])} for row in listed(folder)]
    changed = [row | {"translation": "eins"} if row["translation"] == FORMULA else row for row in rows]
    manifest = read_corpus(write_rows(tmp_path / "own.csv", changed[::-1]))
    fewer = exclude(manifest, [str(write_rows(tmp_path / "decided.csv", decided))])
    assert {67 - line for line in fewer.left_out["line"].to_pylist()} == {2, 5, 6, 34}
    assert len(fewer.utterances) == len(manifest.utterances) - 2
    kept = [row for line, row in enumerate(changed, 2) if line not in (2, 5, 6, 34)]
    assert own_rows(fewer) == kept[::-1]
    with pytest.raises(InputError, match="made for another"):
        exclude(manifest, [str(write_rows(tmp_path / "other.csv", [{"id": "row-0"}]))])


def test_stats_count_what_was_written(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", train=16, held_out=2, directions={"en": ["zh-CN"], "fr": ["en"]})
    table = corpus / "fr/covost_v2.fr_en.tsv"
    lines = table.read_text().splitlines(keepends=True)
    table.write_text("".join([lines[0], lines[1].replace("train", "train_covost"), *lines[2:5], *lines[17:]]))
    sizes = {(row["task"], row["split"]): row for row in tolmach("stats", corpus, "--temperature", 2, cwd=tmp_path)}
    words = sum(
        len(line.split("\t")[2].split()) for line in (corpus / "en/validated.tsv").read_text().splitlines()[1:17]
    )
    found = sizes["st:en-zh-CN", "train"]
    assert [found[name] for name in ("utterances", "speakers", "source_tokens", "target_tokens")] == [
        16,
        2,
        words,
        words,
    ]
    assert (found["hours"], found["share"]) == pytest.approx((words / 5 / 3600, 4 / (4 + 2)))
    assert [sizes["st:fr-en", split]["utterances"] for split in ("train", "train-original", "test")] == [4, 3, 2]
    assert (tmp_path / "runs/corpus/left_out.tsv").read_text().count("clip is in no table of translations") == 12


@pytest.mark.slow
def test_nine_in_ten_planted_faults_in_real_pairs_rank_in_the_worst_tenth(shared, tmp_path):
    measure = runpy.run_path(Path(__file__).parents[2] / "benchmarks/planted.py")["measure"]
    flags = ["--meaning", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "--steps", "400"]
    recall = measure(shared / "data/tatoeba", ["de", "tr"], [*flags, "--cache", str(tmp_path)], tmp_path, most=1000)
    assert recall["all faults"]["all checks"] >= 0.9
    assert min(recall["swapped"]["meaning"], recall["shuffled"]["fluency"]) >= 0.8
    assert recall["untouched rows"]["marked"] < 0.01


@pytest.mark.slow
def test_a_causal_model_from_the_hub_gives_transformers_own_perplexity():
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from tolmach.quality.fluency import fluency, hub_reader

    name, sentences = "distilbert/distilgpt2", ["The cat sat on the mat.", "mat. the sat on The cat", "Yes."]
    perplexity, badness = fluency(hub_reader(name), sentences)
    model, splitter = AutoModelForCausalLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    tokens = [torch.tensor([splitter.encode(f"{splitter.bos_token}{sentence}\n")]) for sentence in sentences]
    assert perplexity == pytest.approx([model(row, labels=row).loss.exp().item() for row in tokens], rel=1e-3)
    assert badness[1] > badness[0]
