import csv
import io
from dataclasses import replace

import pytest

from tolmach.scoring.paper import paper_tables
from tolmach.scoring.published import published
from tolmach.scoring.scores import Score

FULL = Score("MT", "mt:fr-en", "BLEU", 30.04, 29.0, 31.0, 14_760, "tok:13a|split:test|beam:5")


def test_a_published_score_stands_only_beside_the_full_test_set():
    assert published(FULL, 2) == ("37.9", "arXiv 2007.10310v3 Table 2")
    assert published(replace(FULL, system="ASR", task="asr:en", n=15_531), 2).value == "25.6"
    for other in ({"n": 14_759}, {"signature": "a|split:dev|b"}, {"signature": "a|split:test|corpus:synthetic-demo"}):
        assert published(replace(FULL, **other), 2) is None


def test_the_shipped_figures_are_those_of_the_reference(shared):
    def rows(name):
        return list(csv.DictReader(io.StringIO((shared / "reference" / name).read_text())))

    sizes = {(row["src"], row["tgt"]): int(row["test_utts"]) for row in rows("corpus_sizes.csv")}
    paper = [row for row in rows("published.csv") if row["system"].startswith("paper/") and row["task"] != "asr"]
    assert len(paper) > 300
    for row in paper:
        system = row["system"].removeprefix("paper/").replace("Bi-ST-Table4", "ST")
        task = f"{row['task'].replace('cascade', 'st')}:{row['src']}-{row['tgt']}"
        score = replace(FULL, system=system, task=task, n=sizes[row["src"], row["tgt"]])
        assert published(score, int(row["source"].partition("Table ")[2][0])) == (row["value"], row["source"])


@pytest.fixture
def files():
    scores = [
        FULL,
        replace(FULL, metric="chrF", value=55),
        replace(FULL, system="ASR", task="asr:fr", metric="WER", value=20, n=100),
        replace(FULL, system="E2A-M", task="st:en-de", value=12, n=100),
    ]
    return dict(paper_tables(scores, "the dev split, preset tiny --st.steps 5"))


def test_the_tables_come_in_three_forms_and_only_where_there_are_scores(files):
    assert sorted(files) == [f"table{number}.{form}" for number in (2, 4) for form in ("csv", "md", "tex")]
    assert files["table2.md"].endswith(
        "| system | fr-en |\n| --- | ---: |\n| ASR | 20.0 ±1.0 |\n| MT | 30.0 ±1.0 [37.9] |\n"
    )
    assert r"MT & 30.0 $\pm$1.0 [37.9] \\" in files["table2.tex"]
    assert "the dev split, preset tiny --st.steps 5" in files["table2.md"]
    assert r"95\% interval" in files["table2.tex"]
    rows = list(csv.DictReader(io.StringIO(files["table2.csv"])))
    assert [(row["task"], row["value"], row["published"]) for row in rows] == [
        ("mt:fr-en", "30.04", "37.9"),
        ("asr:fr", "20", ""),
    ]
