import json

import pyarrow.parquet as pq
import pytest

import tolmach
from isolation import isolated
from samples import write_corpus

pytestmark = pytest.mark.slow


def scores(folder):
    return json.loads((folder / "scores.json").read_text())


def test_part_of_the_paper_runs_side_by_side_and_a_second_submission_recomputes_nothing(jobs, tmp_path):
    write_corpus(tmp_path / "corpus", directions={"en": ["de"], "de": ["en"]})
    paper = f"{jobs}/paper.py --corpus corpus --steps 4 --directions en-de --systems ASR ST C-ST+Rev"
    assert "3 stages: 0 cached, 3 to train in 12 steps" in isolated(f"{paper} --dry-run", tmp_path)
    assert not (tmp_path / "runs").exists()
    isolated(paper, tmp_path)
    out, cache = tmp_path / "runs/paper", tmp_path / "runs/cache"
    first = scores(out)
    assert [(row["system"], row["task"], row["metric"]) for row in first if row["metric"] != "chrF"] == [
        ("ASR", "asr:en", "WER"),
        ("ST", "st:en-de", "BLEU"),
        ("C-ST+Rev", "st:en-de", "BLEU"),
    ]
    heard, cascaded = (pq.read_table(out / name / "hypotheses.parquet") for name in ("ASR", "C-ST+Rev"))
    assert cascaded["source"] == heard["hypothesis"]
    assert "preset tiny --steps 4 --directions en-de." in (out / "table2.md").read_text()
    assert "| C-ST+Rev |" in (out / "table2.md").read_text()

    written = {path: path.stat().st_mtime_ns for path in cache.rglob("*")}
    assert "3 stages: 3 cached" in isolated(f"{paper} --dry-run; {paper}", tmp_path)
    assert {path: path.stat().st_mtime_ns for path in cache.rglob("*")} == written
    assert scores(out) == first

    (asr,), (mt,) = cache.glob("asr-*/model"), cache.glob("mt-*/model")
    (st,) = cache.glob("st-*/model")
    assert "recognises none" in isolated(f"! tolmach evaluate {mt} --asr {st} --corpus corpus 2>&1", tmp_path)
    isolated(f"tolmach evaluate {mt} --asr {asr} --corpus corpus", tmp_path)
    assert [row["value"] for row in scores(tmp_path / "runs/evaluate")] == [row["value"] for row in first[-2:]]


def test_a_text_model_learns_from_text_alone(jobs, tmp_path):
    english, german = ["one", "two", "three", "four", "five"], ["eins", "zwei", "drei", "vier", "fünf"]
    digits = [[number // 5**place % 5 for place in range(4)] for number in range(625)]
    rows = [" ".join(english[d] for d in row) + "\t" + " ".join(german[d] for d in row[::-1]) for row in digits]
    (tmp_path / "en_de.tsv").write_text("sentence\ttranslation\n" + "\n".join(rows), "utf-8")
    isolated(f"{jobs}/mt.py --corpus en_de.tsv", tmp_path)
    assert scores(tmp_path / "runs/mt")[0]["value"] > 90
    assert tolmach.load(tmp_path / "runs/mt/model").translate("one two two five") == "fünf zwei zwei eins"
