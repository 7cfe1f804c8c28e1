import shutil
from collections import Counter

import pytest

from tolmach.corpus.demo import grammar
from tolmach.corpus.demo.compose import BANK, demo_corpus
from tolmach.corpus.layouts import read_corpus


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = demo_corpus(tmp_path_factory.mktemp("cache")).path
    yield read_corpus(folder)
    shutil.rmtree(folder)


def test_the_bank_is_under_5_mb():
    assert sum(path.stat().st_size for path in BANK.iterdir()) < 5_000_000


@pytest.mark.slow
def test_five_languages_are_skewed_20_to_1_and_marked_synthetic(demo):
    sizes = Counter(row["language"] for row in demo.utterances.to_pylist() if row["split"] == "train")
    assert len(sizes) == 5
    assert max(sizes.values()) == 20 * min(sizes.values())
    assert demo.synthetic


def test_training_sees_no_voice_and_no_sentence_of_dev_or_test(demo):
    utterances, translations = demo.utterances.to_pylist(), demo.translations.to_pylist()
    voices = {(row["speaker"].partition("-")[2], row["split"]) for row in utterances}
    sentences = {(row["text"], row["split"]) for row in utterances + translations}
    for pairs in (voices, sentences):
        assert {split for _, split in pairs} == {"train", "dev", "test"}
        assert len(dict(pairs)) == len(pairs)


def test_each_language_has_its_own_word_order():
    assert [grammar.sentence((0,) * 6, language) for language in grammar.LANGUAGES] == [
        "The teacher buys two red cars today.",
        "Heute kauft der Lehrer zwei rote Autos.",
        "Hoy el profesor compra dos coches rojos.",
        "今日、先生は二つの赤い車を買う。",
        "Öğretmen bugün iki kırmızı araba alıyor.",
    ]
