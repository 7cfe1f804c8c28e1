import itertools

import pytest
import torch

from samples import small_model
from tolmach.config import Search
from tolmach.core.model import Encoded
from tolmach.core.search import beam_search
from tolmach.core.tokens import EOS, PAD

LENGTHS = torch.tensor([40, 9, 23, 31, 1, 16])


def hear(tokens=12):
    model = small_model(tokens).requires_grad_(False)
    return model.decoder, model.encoder(3 * torch.randn(len(LENGTHS), 40, 80), LENGTHS)


def one(speech, row):
    return Encoded(speech.states[[row]], speech.real[[row]])


def log_probs(decoder, speech, tokens):
    """Without any cache."""
    return decoder(torch.tensor([tokens]), decoder.listen(speech.states), speech.real)[0].log_softmax(1)


@pytest.mark.parametrize("prompt", [[EOS, 4], [EOS]], ids=["tagged", "untagged"])
def test_beam_1_equals_greedy(prompt):
    decoder, speech = hear()
    limits = torch.tensor([12, 3, 30, 7, 2, 20])
    found = beam_search([(decoder, speech)], torch.tensor([prompt] * 6), limits, Search(beam=1))
    for row, hypothesis in enumerate(found):
        tokens = list(prompt)
        while len(tokens) <= limits[row]:
            scores = log_probs(decoder, one(speech, row), tokens)[-1]
            scores[[PAD, EOS] if len(tokens) == 1 else PAD] = -torch.inf
            if scores.argmax() == EOS:
                break
            tokens.append(int(scores.argmax()))
        assert hypothesis.tokens == tokens[len(prompt) :]
        assert hypothesis.cut == (len(tokens) > limits[row])


@pytest.mark.parametrize("penalty", [0.0, 1.0, 2.0])
def test_a_beam_wider_than_all_sentences_finds_the_best_one(penalty):
    decoder, speech = hear(tokens=6)
    found = beam_search([(decoder, speech)], torch.tensor([[EOS, 4]] * 6), torch.full((6,), 3), Search(40, penalty))
    sentences = [list(s) for length in range(3) for s in itertools.product([0, 3, 4, 5], repeat=length)]
    for row, hypothesis in enumerate(found):
        scores = [
            log_probs(decoder, one(speech, row), [EOS, 4, *s])[1:].gather(1, torch.tensor([[*s, EOS]]).T).sum().item()
            / (len(s) + 2) ** penalty
            for s in sentences
        ]
        assert hypothesis.tokens == sentences[scores.index(max(scores))]
        assert hypothesis.score == pytest.approx(max(scores), abs=1e-4)


def test_a_hypothesis_does_not_depend_on_the_batch():
    decoder, speech = hear()
    prompts, limits = torch.tensor([[EOS, 4], [EOS, 5]] * 3), torch.tensor([12, 3, 45, 7, 2, 20])
    for row, together in enumerate(beam_search([(decoder, speech)], prompts, limits, Search())):
        (alone,) = beam_search([(decoder, one(speech, row))], prompts[[row]], limits[[row]], Search())
        assert (together.tokens, together.cut) == (alone.tokens, alone.cut)
        assert together.score == pytest.approx(alone.score, abs=1e-4)


def test_a_model_that_repeats_itself_is_cut_and_marked():
    decoder, speech = hear()
    decoder.norm.weight.zero_()
    decoder.norm.bias.fill_(1)
    decoder.output.weight[7], decoder.output.weight[EOS] = 1, -1
    found = beam_search([(decoder, speech)], torch.tensor([[EOS, 4]] * 6), torch.full((6,), 9), Search())
    assert [(hypothesis.tokens, hypothesis.cut) for hypothesis in found] == [([7] * 8, True)] * 6


def test_an_ensemble_follows_the_mean_of_its_models_probabilities():
    first, second = hear(), hear()
    torch.nn.init.normal_(second[0].output.weight, std=0.5)
    found = beam_search([first, second], torch.tensor([[EOS, 4]] * 6), torch.full((6,), 6), Search())
    for row, (tokens, score, _) in enumerate(found):
        both = torch.stack(
            [log_probs(d, one(speech, row), [EOS, 4, *tokens])[1:].exp() for d, speech in (first, second)]
        )
        chosen = both.mean(0).gather(1, torch.tensor([[*tokens, EOS]]).T)
        assert score == pytest.approx(chosen.log().sum().item() / (len(tokens) + 2), abs=1e-4)
