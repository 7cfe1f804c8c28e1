"""Parity with values that fairseq 0.12.2 itself computed."""

import os
import shutil

import numpy as np
import pytest
import soundfile
import torch

import tolmach
from samples import logits_of
from tolmach import audio
from tolmach.config import Search
from tolmach.core.batch import Batch, pack
from tolmach.core.fbank import fbank
from tolmach.core.loss import losses
from tolmach.core.sampler import stack
from tolmach.core.tokens import EOS, PAD
from tolmach.fairseq import import_fairseq


@pytest.fixture(scope="module")
def translator(imported):
    translator = tolmach.load(imported, "cpu")
    translator.models[0].requires_grad_(False)
    return translator


@pytest.fixture(scope="module")
def arrays(reference):
    return np.load(reference / "expected.npz")


@pytest.fixture(scope="module")
def features(reference, expected):
    return [audio.features(*soundfile.read(reference / clip["audio"], dtype="float32")) for clip in expected["clips"]]


@pytest.fixture(scope="module")
def batch(translator, features, expected):
    """All clips together, which fairseq's own padding would get wrong."""
    vocabulary = translator.vocabulary
    tokens = [[EOS, vocabulary.tags[c["tgt_lang"]], *vocabulary.encode(c["tgt_text"]), EOS] for c in expected["clips"]]
    assert [row[1:] for row in tokens] == [clip["target"] for clip in expected["clips"]]
    frames = np.array([len(clip) for clip in features])
    return Batch(np.concatenate(features), frames, stack([np.array(row) for row in tokens], PAD), np.empty(0))


def test_filter_banks_agree(reference, arrays):
    names = [name for name in arrays if name.startswith("fbank_")]
    assert len(names) == 2
    for name in names:
        wave, rate = soundfile.read(reference / "clips" / f"{name.removeprefix('fbank_')}.flac", dtype="float32")
        np.testing.assert_allclose(fbank(wave, rate), arrays[name], atol=1e-3, rtol=0)


def test_encoder_output_and_log_probabilities_agree(translator, features, batch, expected, arrays):
    model = translator.models[0]
    speech = model.hear(features)
    states = speech.states.split(speech.layout.lengths.tolist())
    logits = logits_of(model, speech, [row[row != PAD][:-1] for row in batch.tokens])
    encoded = 0
    for row, clip in enumerate(expected["clips"]):
        theirs = arrays[f"logprobs_{clip['id']}"]
        np.testing.assert_allclose(logits[row].log_softmax(1), theirs, atol=1e-3, rtol=0)
        if f"encoder_{clip['id']}" in arrays:
            np.testing.assert_allclose(states[row], arrays[f"encoder_{clip['id']}"], atol=1e-3, rtol=0)
            encoded += 1
    assert encoded == 2


def test_the_loss_agrees(translator, batch, expected):
    loss, totals = losses(translator.models[0], pack(translator.models[0], batch), 0.1), expected["totals"]
    assert loss.smoothed.item() == pytest.approx(totals["loss_sum"], abs=1e-3)
    assert loss.nll.item() == pytest.approx(totals["nll_sum"], abs=1e-3)
    assert loss.tokens + len(expected["clips"]) == totals["ntokens"]  # fairseq counts the tags that it does not score


@pytest.mark.parametrize(("name", "beam"), [("greedy", 1), ("beam", 5)])
def test_the_text_is_the_same_alone_and_in_a_batch(translator, reference, features, expected, name, beam):
    clips = expected["clips"]
    together = translator.decode(features, [[clip["tgt_lang"]] for clip in clips], Search(beam))
    for clip, (found,) in zip(clips, together, strict=True):
        assert found.text == clip[name]["text"]
        assert found.score == pytest.approx(clip[name]["score"], abs=1e-3)
        assert translator.translate(reference / clip["audio"], to=clip["tgt_lang"], beam=beam) == clip[name]["text"]


class Trap:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


def test_importing_runs_no_code_from_the_file(reference, tmp_path):
    torch.save({"model": {}, "cfg": Trap(tmp_path / "sprung")}, tmp_path / "checkpoint.pt")
    with pytest.raises(tolmach.InputError, match="could run code"):
        import_fairseq(tmp_path / "checkpoint.pt", reference, tmp_path / "out", None, None)
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint.pt"]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("dict.txt", lambda content: content + b"Q 1\n", "has 71 tokens, but the vocabulary"),
        ("config.yaml", lambda content: content.replace(b"utterance_", b"global_"), "utterance_cmvn only"),
        ("checkpoint.pt", lambda content: content[:100_000], "damaged"),
        ("spm_char.model", lambda content: content[:1000], "not a SentencePiece model"),
    ],
)
def test_what_would_translate_wrongly_is_refused(reference, tmp_path, name, change, message):
    for each in ("dict.txt", "config.yaml", "checkpoint.pt", "spm_char.model"):
        shutil.copyfile(reference / each, tmp_path / each)
    (tmp_path / name).write_bytes(change((tmp_path / name).read_bytes()))
    with pytest.raises(tolmach.InputError, match=message):
        import_fairseq(tmp_path / "checkpoint.pt", tmp_path, tmp_path / "out", None, None)
