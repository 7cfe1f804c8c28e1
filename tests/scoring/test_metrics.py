import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU, CHRF

from tolmach.scoring.metrics import bleu, chrf, error_rate
from tolmach.scoring.scores import count, scores
from tolmach.tasks import Task

TRICKY = [
    "a",
    "b",
    "é",
    "一",
    "1",
    "2",
    " ",
    " ",
    ".",
    ",",
    "-",
    "'",
    "(",
    "\u00a0",
    "\t",
    "&amp;",
    "&quot;",
    "<skipped>",
]
LINES = st.lists(st.sampled_from(TRICKY), max_size=25).map("".join)


@settings(max_examples=200)
@given(st.lists(st.tuples(LINES, LINES), min_size=1, max_size=4))
def test_every_sentences_counts_are_sacrebleus(pairs):
    hypotheses, references = zip(*pairs, *((a + b, b) for a, b in pairs), strict=True)
    for ours, language, theirs in [(bleu, "de", BLEU()), (bleu, "ja", BLEU(tokenize="char")), (chrf, "de", CHRF())]:
        expected = theirs._extract_corpus_statistics(hypotheses, [references])
        assert ours(hypotheses, references, language).table.tolist() == expected


@pytest.mark.parametrize(("language", "join"), [("de", " ".join), ("zh-CN", "".join), ("zh", "".join), ("ja", "".join)])
def test_bleu_worked_by_hand_counts_characters_in_chinese_and_japanese(language, join):
    # Latin letters tell `char` from sacreBLEU's `zh`, which would keep them together.
    counts = bleu([join("一二ab五X")], [join("一二ab五x")], language)
    assert counts.value == pytest.approx(100 * (5 / 6 * 4 / 5 * 3 / 4 * 2 / 3) ** 0.25)
    assert ("tok:13a" if language == "de" else "tok:char") in counts.signature


def test_an_empty_hypothesis_lowers_the_score():
    assert bleu(["a b c d", ""], ["a b c d", "e f g h"], "de").value == pytest.approx(36.788, abs=1e-3)  # 100/e


@pytest.mark.parametrize(
    ("language", "tokeniser"), [("de", "13a"), ("ar", "13a"), ("ta", "13a"), ("zh-CN", "char"), ("ja", "char")]
)
def test_scores_and_intervals_agree_with_the_sacrebleu_command(shared, tmp_path, language, tokeniser):
    lines = (shared / f"data/tatoeba/{language}_en.tsv").read_text("utf-8").splitlines()[1:301]
    references = [line.split("\t")[0] for line in lines]
    hypotheses = [text[number % 7 :] if number % 5 else references[0] for number, text in enumerate(references)]
    for name, texts in {"ref": references, "hyp": hypotheses}.items():
        (tmp_path / name).write_text("\n".join(texts) + "\n", "utf-8")
    command = [
        sys.executable,
        "-m",
        "sacrebleu",
        "ref",
        "-i",
        "hyp",
        "-tok",
        tokeniser,
        "-m",
        "bleu",
        "chrf",
        "-w",
        "4",
    ]
    printed = subprocess.run([*command, "--confidence"], cwd=tmp_path, capture_output=True, check=True).stdout
    task = Task("st", "en", language)
    for ours, theirs in zip(
        scores("system", task, count(task, hypotheses, references)), json.loads(printed), strict=True
    ):
        assert ours.value == pytest.approx(theirs["score"], abs=1e-4)
        assert (ours.high - ours.low) / 2 == pytest.approx(theirs["confidence_var"], rel=0.15)
        assert ours.low < ours.value < ours.high


@pytest.mark.parametrize(
    ("language", "reference", "hypothesis", "errors", "length"),
    [
        ("en", "Hello, big world!", "hello big World", 0, 3),
        ("en", "a b c d", "a x c d e", 2, 4),
        ("en", "It's here.", "its here", 1, 2),
        ("en", "It’s here.", "it's here", 0, 2),
        ("fr", "L’eau", "l eau", 2, 1),
        ("en", "A well-known fact", "a well known fact", 2, 3),
        ("en", "A well‐known fact", "a well-known fact", 0, 3),
        ("en", "this/that (or) — “other”…", "this that or other", 0, 4),
        ("es", "¿Qué? ¡Sí!", "qué si", 1, 2),
        ("tr", "İyi günler", "iyi günler", 0, 2),
        ("ar", "نعم، لماذا؟", "نعم لماذا", 0, 2),
        ("ta", "கால் பால்.", "கல் பால்", 1, 2),
        ("de", "scho\u0308n", "schon", 1, 1),
        ("zh-CN", "你好，世界！（ＯＫ）", "你好 世界ｏｋ", 0, 6),
        ("ja", "「今日は、晴れ。」", "今日は雨", 2, 5),
        ("en", "one two", "", 2, 2),
        ("en", "", "one two", 2, 0),
        ("en", "...", "", 0, 0),
    ],
)
def test_error_rates_worked_by_hand(language, reference, hypothesis, errors, length):
    counts = error_rate([hypothesis, "x"], [reference, "x"], language)
    assert counts.table.tolist() == [[errors, length], [0, 1]]
    assert counts.value == pytest.approx(100 * errors / (length + 1))
    assert counts.metric == ("CER" if language in ("zh-CN", "ja") else "WER")
