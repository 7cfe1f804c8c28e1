import statistics

from tolmach.scoring.language import LanguageModel
from tolmach.scoring.script import wrong_script


def test_real_sentences_pass_in_their_own_language_and_stray_in_others(shared):
    texts = {}
    for path in sorted(shared.glob("data/tatoeba/*_en.tsv")):
        pairs = [line.split("\t") for line in path.read_text("utf-8").splitlines()[1:]]
        texts[path.name.removesuffix("_en.tsv")] = [pair[0] for pair in pairs]
        texts.setdefault("en", [pair[1] for pair in pairs])
    model = LanguageModel({language: lines[1::2][:2000] for language, lines in texts.items()})
    held_out = [(text, language) for language, lines in texts.items() for text in lines[::2][:50]]
    assert len(texts) == 22
    assert statistics.fmean(model.strays(text, language) for text, language in held_out) < 0.01
    for asked in ("de", "es", "ja"):
        assert statistics.fmean(model.strays(text, asked) for text, language in held_out if language != asked) > 0.95


def test_text_without_letters_is_in_no_wrong_language():
    model = LanguageModel({"de": ["eins zwei drei"], "en": ["one two three"], "fr": []})
    assert [model.strays(text, "de") for text in ("", "12 !", "zwei eins", "three two")] == [False, False, False, True]


def test_the_wrong_script_is_noticed_but_a_name_in_it_is_not():
    references = ["Это очень хороший телефон"] * 9 + ["iPhone"]
    hypotheses = ["This is a phone", "Это новый iPhone", "これは電話です", "", "123", *references[5:]]
    assert wrong_script(hypotheses, references) == [True, False, True] + [False] * 7
    assert wrong_script(["カタカナとひらがな", "漢字"], ["漢字", "ひらがな"]) == [False, False]
