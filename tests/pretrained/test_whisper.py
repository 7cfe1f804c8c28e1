"""Whisper in Tolmach's layers, against plain Transformers."""

import json

import numpy as np
import pytest
import soundfile
import soxr
import torch

import tolmach
from isolation import isolated
from samples import tones, write_corpus
from tolmach import InputError, audio
from tolmach.config import Search
from tolmach.core.batch import Batch, pack
from tolmach.core.loss import losses
from tolmach.core.sampler import stack
from tolmach.core.tokens import EOS, PAD
from tolmach.modelcard import ModelCard

pytestmark = pytest.mark.slow

TINY = "openai/whisper-tiny"


class Plain:
    def __init__(self, name):
        import transformers

        self.model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
        self.processor = transformers.WhisperProcessor.from_pretrained(name)

    def features(self, waves):
        return self.processor.feature_extractor(waves, sampling_rate=16_000, return_tensors="pt").input_features

    def text(self, wave, **options):
        tokens = self.model.generate(self.features(wave), early_stopping=True, **options)
        return self.processor.decode(tokens[0], skip_special_tokens=True).strip()


@pytest.fixture(scope="module")
def plain():
    return Plain(TINY)


@pytest.fixture(scope="module")
def ours():
    return tolmach.load(TINY, "cpu")


@pytest.fixture(scope="module")
def french(shared):
    paths = sorted((shared / "data/common-voice/fr/clips").iterdir())[:2]
    return [soxr.resample(*soundfile.read(path, dtype="float32"), 16_000) for path in paths]


@pytest.mark.parametrize("beam", [1, 3])
def test_the_text_is_that_of_transformers(ours, plain, french, beam):
    found = ours.decode([audio.samples(wave, 16_000) for wave in french], [["fr", "en"]] * 2, Search(beam), ["fr"] * 2)
    tasks = ("transcribe", "translate")
    expected = [[plain.text(wave, language="fr", task=task, num_beams=beam) for task in tasks] for wave in french]
    assert [[each.text for each in row] for row in found] == expected


def test_the_spoken_language_is_detected_where_it_is_not_given(ours, plain, french):
    expected = plain.text(french[0], language="fr", task="translate")
    assert ours.translate(french[0], "en", rate=16_000, beam=1) == expected


def test_what_is_said_after_30_seconds_is_not_dropped(ours, plain, french):
    clip = audio.samples(np.concatenate([french[0], np.zeros(30 * 16_000, np.float32), french[1]]), 16_000)
    ((found,),) = ours.decode([clip], [["fr"]], Search(1), ["fr"])
    late = set(plain.text(french[1], language="fr").lower().split())
    assert len(late & set(found.text.lower().split())) > len(late) / 2


def test_the_loss_is_that_of_transformers_and_stand_ins_for_the_padding_keep_its_gradient(plain, french):
    ours, texts = tolmach.load(TINY, "cpu"), ['Il a dit: "oui"!', "Deux #, et un mot de plus."]
    plain.processor.tokenizer.set_prefix_tokens("fr", "transcribe")
    theirs = torch.from_numpy(stack([np.array(plain.processor.tokenizer.encode(f" {text}")) for text in texts], -100))
    labels = torch.cat([torch.full((2, 3), -100), theirs[:, 4:]], 1)
    loss = plain.model(plain.features(french), decoder_input_ids=theirs[:, :-1].clamp(min=0), labels=labels).loss
    (expected,) = torch.autograd.grad(loss, plain.model.model.decoder.layers[2].fc1.weight)

    (model,), clips = ours.models, [audio.samples(wave, 16_000) for wave in french]
    rows = stack([np.array([*ours.vocabulary.prompt("fr"), *ours.vocabulary.encode(text), EOS]) for text in texts], PAD)
    batch = Batch(np.concatenate(clips), np.array([len(clip) for clip in clips]), rows, rows)
    for tolerance, least in ((1e-4, 0.9999), (0.1, 0.9)):
        found = losses(model, packed := pack(model, batch), 0.0)
        (gradient,) = torch.autograd.grad(found.nll, model.decoder.blocks[2].expand.weight)
        assert (found.nll / found.tokens).item() == pytest.approx(loss.item(), rel=tolerance)
        assert torch.cosine_similarity(gradient.flatten(), expected.flatten(), 0) > least
        model.shorten_padding()
    assert packed.speech.positions < 2 * 1500 / 3


@pytest.mark.parametrize("text", ['"#$', "<|endoftext|> <|0.00|>", "一二，三。", "ثمانية", "Ünd so"])
def test_any_text_stays_text(ours, text):
    tokens = ours.vocabulary.encode(text)
    assert ours.vocabulary.decode(tokens) == text
    assert not {PAD, EOS} & set(tokens)
    assert tokens[0] not in ours.vocabulary.rules.not_first


def test_each_language_gets_a_token_of_its_own(small_whisper):
    card = ModelCard.load(small_whisper).knowing(["kab", "su", "zh-CN", "zh-TW", "nb-NO"])
    codes = [card.whisper_code(code) for code in ("kab", "su", "zh-CN", "zh-TW", "nb-NO")]
    assert codes == ["jw", "su", "zh", "ba", "no"]
    assert [card.knowing(["rw", "kab"]).whisper_code(code) for code in ("kab", "rw")] == ["jw", "su"]


def test_lora_changes_the_layers_matrices_by_its_rank_alone_and_resumes(tuned, small_whisper):
    flags = f"--pretrained {small_whisper} --lora 2 --st.steps 4 --st.warmup 1 --st.batch-frames 300"
    with pytest.raises(RuntimeError, match="ended at step 2"):
        tuned(flags, stop=2)
    folders = (small_whisper, tuned(flags), tuned(flags, name="whole"))
    before, after, whole = (Plain(folder).model.state_dict() for folder in folders)
    torch.testing.assert_close(after, whole, atol=0, rtol=0)
    for name, weights in before.items():
        if ".layers." in name and weights.ndim == 2:
            assert torch.linalg.matrix_rank(after[name] - weights, atol=1e-6) == 2
        else:
            torch.testing.assert_close(after[name], weights)
    assert max(path.stat().st_size for path in folders[1].parent.glob("*.pt")) < 100_000


def test_a_job_fine_tunes_whisper_from_english_and_transformers_writes_the_same(small_whisper, tmp_path):
    corpus = write_corpus(tmp_path / "corpus", 16, 2, {"en": ["de"], "fr": ["en"]})
    with (corpus / "en/covost_v2.en_de.tsv").open("a") as table:
        table.write(f"0.wav\t{'அ𓀀' * 250}\ttrain\n")
    flags = "--steps 50 --st.warmup 2 --st.learning-rate 2e-2 --st.batch-frames 400 --st.average 1"
    screen = isolated(f"tolmach run a2a --corpus corpus --pretrained {small_whisper} {flags}", tmp_path)
    assert "1 train rows: text has too many tokens" in screen
    plain, run = Plain(tmp_path / "runs/a2a/model"), tmp_path / "runs/a2a"
    for task, prompt in {"en-de": ("de", "transcribe"), "fr-en": ("fr", "translate")}.items():
        waves = [soundfile.read(corpus / task[:2] / f"clips/{number}.wav")[0] for number in (18, 19)]
        expected = [plain.text(wave, language=prompt[0], task=prompt[1], num_beams=5) for wave in waves]
        assert (run / f"text/st.{task}.hyp").read_text().splitlines() == expected
    assert set((run / "text/st.en-de.hyp").read_text().split()) <= {"eins", "zwei", "drei", "vier"}
    assert tolmach.load(run / "model").translate(tones([0, 1]), "de", rate=16_000)


def test_whisper_learns_to_hear_a_language_that_it_lacks(tuned, small_whisper, tmp_path):
    root = write_corpus(tmp_path / "corpus", 4, 1, {"fr": ["en"]})
    (root / "fr/covost_v2.fr_en.tsv").rename(root / "fr/covost_v2.kab_en.tsv")
    (root / "fr").rename(root / "kab")
    model = tolmach.load(tuned(f"--pretrained {small_whisper} --st.steps 2"))
    assert model.vocabulary.prompt("en", "kab")[1] == 50357  # Sundanese's token
    assert "su" not in model.languages


def test_a_whisper_for_english_alone_is_refused(small_whisper, tmp_path):
    (tmp_path / "config.json").write_bytes((small_whisper / "config.json").read_bytes())
    (tmp_path / "generation_config.json").write_text(json.dumps({"is_multilingual": False}))
    with pytest.raises(InputError, match="multilingual"):
        tolmach.load(tmp_path)
