from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tolmach
from samples import small_vocabulary, tones
from tolmach import InputError, hub
from tolmach.cli.job import settings
from tolmach.config import Config
from tolmach.core.tokens import UNK
from tolmach.presets import PRESETS

STORED = Path(__file__).parents[1] / "stored/format-1/model"
VOCABULARY = small_vocabulary()


@given(st.text("eins 一三жёлтый猫,", min_size=1).map(lambda text: " ".join(text.split())))
def test_an_extended_vocabulary_writes_any_new_text_and_keeps_its_old_tokens(text):
    extended = VOCABULARY.extended([text], ["ru", "de"])
    assert extended.decode(tokens := extended.encode(text)) == text
    assert UNK not in tokens
    assert extended.encode("eins zwei 三") == VOCABULARY.encode("eins zwei 三")
    assert extended.tags == VOCABULARY.tags | {"ru": len(VOCABULARY)}


@pytest.mark.slow
def test_a_saved_model_learns_a_new_language_with_new_characters(tuned):
    assert "fr" not in tolmach.load(STORED).languages
    flags = f"--pretrained {STORED} --st.steps 150 --st.batch-frames 600 --augment.time-masks 0"
    model = tolmach.load(tuned(flags, {"en": ["fr"]}))
    assert model.languages == ["de", "en", "fr", "zh-CN"]
    said = model.translate(tones([3, 0, 3, 1, 2]), "fr", rate=16_000).split()
    assert "quatre" in said
    assert set(said) <= {"un", "deux", "trois", "quatre"}


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--lora 8", "needs a Whisper"),
        ("--encoder-rate 0", "needs a wav2vec"),
        (f"--pretrained {STORED} --lora 8", "needs a Whisper"),
        (f"--pretrained {STORED} --model.width 64", "its own shape"),
        (f"--pretrained {STORED.parent}", "did you mean"),
    ],
)
def test_a_flag_that_would_be_ignored_is_refused(flags, reason):
    with pytest.raises(InputError, match=reason):
        settings(Config, "a2a", flags.split())


def test_a_recipe_sets_defaults_that_flags_still_change():
    strong = settings(Config, "a2a", ["--st.ctc-weight", "0.5", "--recipe", "strong", "--preset", "m"])
    assert (strong.st.ctc_weight, strong.model.width, strong.vocab.kind) == (0.5, 512, "bpe")
    paper = settings(Config, "a2a", ["--preset", "m", "--recipe", "paper"])
    assert vars(paper) == vars(PRESETS["m"]) | {"recipe": "paper"}


def test_a_mistyped_path_is_not_taken_for_a_name_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    names = ["openai/whisper-small", "runs/a2b", "run/a2a/model", "./model", "../model", "/model", Path("a/b")]
    assert list(filter(hub.is_named, names)) == ["openai/whisper-small"]
