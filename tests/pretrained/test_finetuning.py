import shutil
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tolmach
from isolation import isolated
from samples import SHAPE, small_model, small_vocabulary, tones, write_corpus
from tolmach import InputError, hub
from tolmach.cli.job import settings
from tolmach.config import Config, SweepConfig
from tolmach.core.tokens import UNK
from tolmach.modelcard import ModelCard
from tolmach.presets import PRESETS
from tolmach.recipes.launch import launch
from tolmach.saved import save_model
from tolmach.sweeps.launch import launch_sweep
from tolmach.vocab import Vocabulary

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
        (f"--pretrained {STORED} --recipe strong", "from nothing"),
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


def test_an_imported_vocabulary_gains_characters_that_its_splitter_would_rewrite(imported):
    text = "你好，世界？（猫）… ﬁn"
    vocabulary = Vocabulary.load(imported).extended([text], ["zh-CN"])
    assert vocabulary.decode(vocabulary.encode(text)) == text


def test_the_warm_up_follows_the_steps():
    flags = [["--steps", "300"], ["--st.steps", "50"], []]
    found = [settings(Config, "a2a", ["--preset", "s", "--pretrained", str(STORED), *some]) for some in flags]
    assert [config.st.warmup for config in found] == [30, 5, 400]


def test_a_job_does_not_replace_the_model_that_it_starts_from(tmp_path):
    model = shutil.copytree(STORED, tmp_path / "run/model")
    with pytest.raises(InputError, match="another --out"):
        launch("a2a", Config(pretrained=str(model), out=str(tmp_path / "run"), dry_run=True))


@pytest.mark.parametrize("varied", ["model.width=16,32", "vocab.size=50,60", "lora=0,8"])
def test_a_sweep_over_what_the_pretrained_model_fixes_is_refused(varied):
    with pytest.raises(InputError, match="cannot be set"):
        launch_sweep("custom", SweepConfig(pretrained=str(STORED), vary=(varied,), dry_run=True))


@pytest.mark.slow
def test_text_models_are_fine_tuned_each_into_its_own_folder_and_translate_what_whisper_hears(small_whisper, tmp_path):
    write_corpus(tmp_path / "corpus", 8, 1, {"en": ["de", "zh-CN"], "fr": ["en"]})
    shape, vocabulary = replace(SHAPE, convolutions=0, local_kernel=0), small_vocabulary()
    card = ModelCard(shape, ["de", "zh-CN"], None, tasks=["mt:en-de", "mt:en-zh-CN"])
    save_model(tmp_path / "text", card, vocabulary, small_model(len(vocabulary), shape).state_dict())
    script = f"""
        tolmach run mt --corpus corpus --pretrained text --steps 2 --directions en-de fr-en
        tolmach evaluate runs/mt/models/mt.fr-en --asr {small_whisper} --corpus corpus --search.beam 1
    """
    isolated(script, tmp_path)
    assert sorted(path.name for path in (tmp_path / "runs/mt/models").iterdir()) == ["mt.en-de", "mt.fr-en"]
    (row,) = pq.read_table(tmp_path / "runs/evaluate/hypotheses.parquet").to_pylist()
    heard = tolmach.load(small_whisper).translate(tmp_path / "corpus" / row["clip"], "fr", beam=1)
    assert (row["task"], row["source"]) == ("st:fr-en", heard)
