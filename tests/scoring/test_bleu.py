import json
import subprocess
import sys

import pytest

from tolmach.scoring.bleu import bleu
from tolmach.tasks import Task


def into(language):
    return Task("st", "en", language)


@pytest.mark.parametrize(("language", "join"), [("de", " ".join), ("zh-CN", "".join), ("zh", "".join), ("ja", "".join)])
def test_bleu_worked_by_hand_counts_characters_in_chinese_and_japanese(language, join):
    # Latin letters tell `char` from sacreBLEU's `zh`, which would keep them together.
    score = bleu("system", into(language), [join("一二ab五X")], [join("一二ab五x")])
    assert score.value == pytest.approx(100 * (5 / 6 * 4 / 5 * 3 / 4 * 2 / 3) ** 0.25)
    assert ("tok:13a" if language == "de" else "tok:char") in score.signature


def test_an_empty_hypothesis_lowers_the_score():
    score = bleu("system", into("de"), ["a b c d", ""], ["a b c d", "e f g h"])
    assert (score.value, score.n) == (pytest.approx(36.788, abs=1e-3), 2)  # a brevity penalty of 1/e


@pytest.mark.parametrize(("language", "tokeniser"), [("de", "13a"), ("zh-CN", "char")])
def test_score_and_interval_agree_with_the_sacrebleu_command(shared, tmp_path, language, tokeniser):
    lines = (shared / f"data/tatoeba/{language}_en.tsv").read_text("utf-8").splitlines()[1:401]
    references = [line.split("\t")[0] for line in lines]
    hypotheses = [text[number % 7 :] if number % 5 else references[0] for number, text in enumerate(references)]
    for name, texts in {"ref": references, "hyp": hypotheses}.items():
        (tmp_path / name).write_text("\n".join(texts) + "\n", "utf-8")
    command = [sys.executable, "-m", "sacrebleu", "ref", "-i", "hyp", "-tok", tokeniser, "-w", "4", "--confidence"]
    theirs = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)
    score = bleu("system", into(language), hypotheses, references)
    assert score.value == pytest.approx(theirs["score"], abs=1e-4)
    assert (score.high - score.low) / 2 == pytest.approx(theirs["confidence_var"], rel=0.15)
    assert score.low < score.value < score.high
