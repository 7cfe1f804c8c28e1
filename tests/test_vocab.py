import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tolmach.config import Subwords
from tolmach.core.tokens import UNK
from tolmach.corpus.text import normalise
from tolmach.vocab import Vocabulary

KINDS = [Subwords("char"), Subwords("bpe", 60), Subwords("bpe", 500, merge_ideographs=False)]


def cleaned(texts, language):
    return normalise(pa.chunked_array([texts], pa.string()), language).to_pylist()


@pytest.mark.parametrize("settings", KINDS)
@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("zh-CN", "他说：“你好，世界！”（１２３）……——"),
        ("ja", "ｶﾀｶﾅ、「１つ」？"),
        ("fa", "می\u200cروم، چرا؟"),
        ("de", "Straße ½ ﬁn"),
    ],
)
def test_neither_the_normaliser_nor_the_vocabulary_changes_a_character(settings, language, text):
    (learnt,) = cleaned([text], language)
    vocabulary = Vocabulary.learn([learnt], [language], settings)
    assert vocabulary.decode(vocabulary.encode(learnt)) == text


@given(st.lists(st.text(st.characters(codec="utf-8"), min_size=1), min_size=1, max_size=4), st.sampled_from(KINDS))
def test_any_training_text_comes_back_whole(texts, settings):
    texts = cleaned([f"a▅{text}▁b" for text in texts], "ja")
    vocabulary = Vocabulary.learn(texts, ["ja"], settings)
    assert [vocabulary.decode(vocabulary.encode(text)) for text in texts] == texts


def test_a_character_seen_once_in_tens_of_millions_is_kept():
    vocabulary = Vocabulary.learn(["ab" * 250] * 80_000 + ["龘"], ["zh-CN"], Subwords())
    assert UNK not in vocabulary.encode("龘")


def test_text_that_looks_like_a_tag_stays_text():
    text = "<lang:de> </s> <lang:fr> <pad>"
    vocabulary = Vocabulary.learn([text] * 20, ["de"], Subwords("bpe", 100))
    assert list(vocabulary.tags) == ["de"]
    assert vocabulary.decode(vocabulary.encode(text)) == text


def test_spaces_quotes_and_dashes_become_plain():
    assert cleaned([" „It’s\u00a0so\u200b“ — « oui »…\r"], "de") == ['"It\'s so" - "oui"...']
