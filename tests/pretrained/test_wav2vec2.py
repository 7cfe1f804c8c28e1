import numpy as np
import pytest
import torch

import tolmach
from samples import SHAPE, tones
from tolmach import InputError, audio, hub
from tolmach.pretrained import wav2vec2
from tolmach.saved import load_weights

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def like_xls_r(tmp_path_factory):
    """Built and stored as XLS-R and MMS are, with a few random weights."""
    import transformers

    folder, sizes = tmp_path_factory.mktemp("xls-r"), {"hidden_size": 16, "intermediate_size": 16, "conv_dim": [8] * 7}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 2, "num_conv_pos_embedding_groups": 2}
    config = transformers.Wav2Vec2Config(do_stable_layer_norm=True, feat_extract_norm="layer", conv_bias=True, **sizes)
    config.save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    torch.save(transformers.Wav2Vec2ForPreTraining(config).state_dict(), folder / "pytorch_model.bin")
    return folder


@pytest.mark.parametrize("real", [True, False])
def test_in_a_batch_each_clip_gets_the_states_that_transformers_gives_it_alone(like_xls_r, real):
    import transformers

    folder = hub.fetch("facebook/wav2vec2-base-960h") if real else like_xls_r
    model = wav2vec2.Fronted(SHAPE, 12, 0, wav2vec2.settings_of(folder))
    model.front.load_state_dict(wav2vec2.weights_of(folder))
    peer = transformers.Wav2Vec2Model.from_pretrained(folder)
    extractor = transformers.Wav2Vec2FeatureExtractor.from_pretrained(folder)
    waves = [tones([0, 3]), tones([1, 2, 0, 3, 1])]
    clips = [audio.samples(wave, 16_000) for wave in waves]
    with torch.no_grad():
        found = model.layers(torch.from_numpy(np.concatenate(clips)), torch.tensor([len(clip) for clip in clips]))
        inputs = [extractor(wave, sampling_rate=16_000, return_tensors="pt").input_values for wave in waves]
        alone = [peer(torch.nn.functional.pad(each, (0, 80)), output_hidden_states=True) for each in inputs]
    torch.testing.assert_close(found[0], torch.cat([each.hidden_states[1][0] for each in alone]), atol=2e-3, rtol=0)
    torch.testing.assert_close(found[-1], torch.cat([each.last_hidden_state[0] for each in alone]), atol=2e-3, rtol=0)


@pytest.mark.parametrize("rate", [0, 1e-5])
def test_the_encoder_learns_at_its_own_rate_and_is_saved_with_the_model(tuned, like_xls_r, rate):
    flags = "--st.steps 2 --st.warmup 1 --st.average 1 --st.batch-frames 300 --st.weight-decay 0"
    folder = tuned(f"--pretrained {like_xls_r} --encoder-rate {rate} {flags}")
    after = load_weights(folder)
    moved = {name: (after[f"front.{name}"] - own).abs().max() for name, own in wav2vec2.weights_of(like_xls_r).items()}
    assert max(moved.values()) == pytest.approx(rate, rel=0.1)  # Adam's step is as large as its rate
    assert not any(change for name, change in moved.items() if name.startswith("feature_extractor"))
    model, clips = tolmach.load(folder), [tones([0]), tones([1, 2, 3])]
    alone = [model.translate(clip, "de", rate=16_000) for clip in clips]
    assert model.translate(clips, "de", rate=16_000) == alone


def test_an_encoder_alone_cannot_translate(like_xls_r):
    with pytest.raises(InputError, match="--pretrained"):
        tolmach.load(like_xls_r)
