"""Each test runs the code in the exported model card, which uses Transformers and nothing of Tolmach's."""

import json
from dataclasses import replace

import pytest
import soundfile
import torch

import tolmach
from samples import SHAPE, small_model, tones
from tolmach import audio
from tolmach.config import Search, Subwords
from tolmach.core.tokens import EOS
from tolmach.export.folder import export
from tolmach.modelcard import ModelCard
from tolmach.saved import save_model
from tolmach.vocab import Vocabulary


def example(folder):
    code = (folder / "README.md").read_text("utf-8").partition("```python")[2].partition("```")[0]
    exec(code, names := {"folder": folder})
    return names["translate"]


@pytest.mark.slow
def test_transformers_gives_fairseqs_text_from_the_audio(imported, reference, expected, tmp_path):
    export(imported, tmp_path)
    assert json.loads((tmp_path / "generation_config.json").read_text())["early_stopping"] is True
    translate, clips = example(tmp_path), expected["clips"]
    assert [translate(reference / c["audio"], c["tgt_lang"]) for c in clips] == [c["beam"]["text"] for c in clips]
    with pytest.raises(tolmach.InputError, match="not empty"):
        export(imported, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("tags", [["de", "zh-CN"], []], ids=["tagged", "untagged"])
def test_other_shapes_and_text_cut_at_the_length_limit_are_the_same_too(tmp_path, tags):
    shape = replace(SHAPE, local_kernel=0, convolutions=3, activation="silu")
    vocabulary = Vocabulary.learn(["eins , zwei drei .", "一二三，"], tags, Subwords("bpe", 30))
    card = ModelCard(shape, tags or ["de"], 16_000, ctc_tokens=7, tokens_per_frame=0.1, extra_tokens=4, synthetic=True)
    weights = small_model(len(vocabulary), shape, 7).state_dict()
    weights["decoder.output.weight"][EOS] = 0  # so that random weights go on talking
    save_model(tmp_path / "model", card, vocabulary, weights)
    export(tmp_path / "model", tmp_path / "out")
    translate, model, texts = example(tmp_path / "out"), tolmach.load(tmp_path / "model"), set()
    for words in range(2, 7):
        soundfile.write(path := tmp_path / "clip.wav", tones([2, 0, 3, 1, 0, 2][:words], 22_050), 22_050)
        texts.add(text := model.translate(path, *tags[1:]))
        assert translate(path, *tags[1:]) == text
    assert len(texts) > 2
    assert "synthetic" in (tmp_path / "out" / "README.md").read_text("utf-8")


@pytest.mark.slow
def test_transformers_also_goes_on_after_short_bad_hypotheses_have_finished(tmp_path):
    shape, vocabulary = replace(SHAPE, local_kernel=0), Vocabulary.learn(["abcdefgh"], ["de", "fr"], Subwords())
    weights, sentence = small_model(len(vocabulary), shape).state_dict(), vocabulary.encode("abcdefgh")
    # A token's successor follows from that token alone, and the end is always the runner-up.
    weights["decoder.embedding.weight"] = 100 * torch.eye(len(vocabulary), shape.width)
    (output := weights["decoder.output.weight"].zero_())[EOS, : len(vocabulary)] = 0.6
    output[[*sentence, EOS], [vocabulary.tags["de"], *sentence]] = 1
    save_model(tmp_path / "model", ModelCard(shape, ["de", "fr"], 16_000), vocabulary, weights)
    export(tmp_path / "model", tmp_path / "out")
    soundfile.write(path := tmp_path / "clip.wav", wave := tones([2, 0]), 16_000)
    model = tolmach.load(tmp_path / "model")
    assert example(tmp_path / "out")(path, "de") == model.translate(path, "de") == "abcdefgh"
    assert model.decode([audio.features(wave, 16_000)], [["de"]], Search(stop="early"))[0][0].text != "abcdefgh"
