from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from samples import SHAPE, small_model
from tolmach.core.layers import Past, attend, dropout
from tolmach.core.model import Model
from tolmach.presets import PRESETS


@given(st.lists(st.integers(1, 70), min_size=2, max_size=4), st.integers(1, 3), st.sampled_from([0, 5]))
def test_output_does_not_depend_on_batch(lengths, convolutions, kernel):
    model = small_model(shape=replace(SHAPE, convolutions=convolutions, local_kernel=kernel))
    features = torch.randn(len(lengths), max(lengths), 80)  # noise in the padding too
    tokens = torch.randint(4, 12, (len(lengths), 5))

    def run(rows, frames):
        states, real = model.encoder(features[rows, :frames], torch.tensor(lengths)[rows])
        return model.decoder(tokens[rows], model.decoder.listen(states), real)

    together = run(slice(None), max(lengths))
    for row, length in enumerate(lengths):
        torch.testing.assert_close(together[[row]], run([row], length), atol=1e-4, rtol=0)


def test_cached_decoding_equals_uncached():
    model = small_model()
    states, real = model.encoder(torch.randn(3, 40, 80), torch.tensor([40, 17, 5]))
    sources, tokens = model.decoder.listen(states), torch.randint(4, 12, (3, 80))
    past = [Past() for _ in sources]
    stepwise = [model.decoder(part, sources, real, past=past) for part in [tokens[:, :2], *tokens[:, 2:].split(1, 1)]]
    torch.testing.assert_close(torch.cat(stepwise, 1), model.decoder(tokens, sources, real), atol=1e-4, rtol=0)


@pytest.mark.parametrize("real", [None, torch.arange(6) < torch.tensor([[6], [2]])], ids=["causal", "padded"])
def test_attention_in_bf16_agrees_with_the_fused_kernel(real):
    torch.manual_seed(0)
    inputs = torch.randn(3, 2, 2, 6, 8).bfloat16()
    torch.testing.assert_close(attend(*inputs, real, 0).float(), attend(*inputs.float(), real, 0), atol=0.03, rtol=0)


def test_dropout_drops_its_share_keeps_the_mean_and_follows_the_seed():
    torch.manual_seed(0)
    first, second = dropout(torch.ones(501, 999), 0.15), dropout(torch.ones(501, 999), 0.15)
    assert first.eq(0).float().mean() == pytest.approx(0.15, abs=0.003)
    assert first.mean() == pytest.approx(1, abs=0.003)
    assert not first.equal(second)
    torch.manual_seed(0)
    assert first.equal(dropout(torch.ones(501, 999), 0.15))


@pytest.mark.parametrize(("preset", "width", "inner"), [("s", 256, 2048), ("m", 512, 2048), ("l", 1024, 4096)])
def test_presets_have_the_papers_parameters(preset, width, inner):
    attention, feed_forward, norm = 4 * width**2 + 3 * width, 2 * width * inner + inner + width, 2 * width
    convolutions = (80 * 5 + 1) * 1024 + (512 * 5 + 1) * 2 * width
    layers = 12 * (attention + feed_forward + 2 * norm) + 6 * (2 * attention + feed_forward + 3 * norm)
    with torch.device("meta"):
        model = Model(PRESETS[preset].model, 100)
    assert sum(weights.numel() for weights in model.parameters()) == convolutions + layers + 2 * norm + 200 * width


def test_a_text_model_has_one_embedding_table_and_ignores_padding():
    model = small_model(tokens=50, shape=replace(SHAPE, convolutions=0, local_kernel=0))
    assert [name for name, weights in model.named_parameters() if 50 in weights.shape] == ["decoder.embedding.weight"]
    tokens = torch.randint(4, 50, (2, 9))
    together, alone = model.encode(tokens, torch.tensor([9, 4])), model.encode(tokens[1:, :4], torch.tensor([4]))
    torch.testing.assert_close(together.states[1:, :4], alone.states, atol=1e-5, rtol=0)
