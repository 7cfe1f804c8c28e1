import itertools
import math

import pytest
import torch

from samples import examples, logits_of, small_model
from tolmach.config import Search
from tolmach.core.search import Request, Rules, beam_search
from tolmach.core.tokens import EOS, PAD

CLIPS = [3 * clip for clip, _ in examples([40, 9, 23, 31, 1, 16], [0] * 6)]


def fixed_model(tokens=12):
    return small_model(tokens).requires_grad_(False)


def search(models, limits, settings, prompt=(EOS, 4)):
    requests = [Request(row, prompt, limit) for row, limit in enumerate(limits)]
    return beam_search([(model.decoder, model.hear(CLIPS)) for model in models], requests, settings)


def log_probs(model, row, tokens):
    return logits_of(model, model.hear([CLIPS[row]]), [tokens])[0].log_softmax(1)


@pytest.mark.parametrize("prompt", [[EOS, 4], [EOS]], ids=["tagged", "untagged"])
def test_beam_1_equals_greedy(prompt):
    model = fixed_model()
    limits = [12, 3, 30, 7, 2, 20]
    found = search([model], limits, Search(beam=1), prompt)
    for row, hypothesis in enumerate(found):
        tokens = list(prompt)
        while len(tokens) <= limits[row]:
            scores = log_probs(model, row, tokens)[-1]
            scores[[PAD, EOS] if len(tokens) == 1 else PAD] = -torch.inf
            if scores.argmax() == EOS:
                break
            tokens.append(int(scores.argmax()))
        assert hypothesis.tokens == tokens[len(prompt) :]
        assert hypothesis.cut == (len(tokens) > limits[row])


@pytest.mark.parametrize("penalty", [0.0, 1.0, 2.0])
def test_a_beam_wider_than_all_sentences_finds_the_best_one(penalty):
    model = fixed_model(tokens=6)
    found = search([model], [3] * 6, Search(40, penalty))
    sentences = [list(s) for length in range(3) for s in itertools.product([0, 3, 4, 5], repeat=length)]
    for row, hypothesis in enumerate(found):
        scores = [
            log_probs(model, row, [EOS, 4, *s])[1:].gather(1, torch.tensor([[*s, EOS]]).T).sum().item()
            / (len(s) + 2) ** penalty
            for s in sentences
        ]
        assert hypothesis.tokens == sentences[scores.index(max(scores))]
        assert hypothesis.score == pytest.approx(max(scores), abs=1e-4)


def chain(monkeypatch, table):
    """Search a model whose next token depends on the last alone. Returns a list that grows with each step."""
    steps = []
    monkeypatch.setattr("tolmach.core.search._next", lambda _, tokens: steps.append(1) or table[tokens.long()])
    monkeypatch.setattr("tolmach.core.memory.Memory.follow", lambda *_: None)
    return steps


def test_short_bad_hypotheses_do_not_crowd_out_a_good_one(monkeypatch):
    """As after label smoothing: the right token has 90%, and the end of the sentence is always the runner-up."""
    sentence, model = [5, 6, 7, 8, 9, 10, 11], fixed_model()
    table = torch.full((12, 12), 0.005)
    table[:, EOS], table[[4, *sentence], [*sentence, EOS]] = 0.05, 0.9
    chain(monkeypatch, table.log())
    ((patient,), (early,)) = (search([model], [20], Search(stop=stop)) for stop in ("auto", "early"))
    assert (patient.tokens, patient.score) == (sentence, pytest.approx(8 * math.log(0.9) / 9))
    assert len(early.tokens) < 5
    heard, request = [(model.decoder, model.hear(CLIPS))], Request(0, (EOS, 4), 20)
    assert beam_search(heard, [request], Search(), Rules(stops_early=True)) == [early]


@pytest.mark.slow
@pytest.mark.parametrize("stop", ["auto", "early"])
@pytest.mark.parametrize("penalty", [0.0, 1.0, 2.0])
def test_a_search_stops_where_transformers_does(monkeypatch, stop, penalty):
    import transformers

    model, limit = fixed_model(), 30
    peer = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=12, n_embd=4, n_layer=1, n_head=1))
    options = {"num_beams": 5, "length_penalty": penalty, "early_stopping": stop == "early", "eos_token_id": EOS}
    for seed in range(20):
        table = (3 * torch.randn(12, 12, generator=torch.Generator().manual_seed(seed))).log_softmax(1)
        table[:, PAD], theirs = -math.inf, []

        def scores(said, _, table=table, theirs=theirs):
            theirs.append(1)
            barred = (torch.arange(12) == EOS) == (said.shape[1] == 1)  # it cannot be empty, and ends at the limit
            return table[said[:, -1]].masked_fill(barred & (said.shape[1] in (1, limit + 1)), -math.inf)

        said = peer.generate(torch.tensor([[4]]), logits_processor=[scores], max_new_tokens=limit + 1, **options)
        ours = chain(monkeypatch, table)
        (found,) = search([model], [limit], Search(5, penalty, stop), [4])
        assert (sorted([*found.tokens, EOS]), len(ours)) == (
            sorted(said[0, 1:].tolist()),
            len(theirs),
        )  # loops may swap


def test_a_hypothesis_does_not_depend_on_the_batch():
    model = fixed_model()
    limits = itertools.cycle([12, 3, 45, 7, 2, 20, 33])
    requests = [Request(row, [EOS, tag], next(limits)) for row in (5, 0, 2, 3, 4) for tag in (4, 5)]
    found = beam_search([(model.decoder, model.hear(CLIPS))], requests, Search())
    for request, together in zip(requests, found, strict=True):
        (alone,) = beam_search(
            [(model.decoder, model.hear([CLIPS[request.clip]]))], [request._replace(clip=0)], Search()
        )
        assert (together.tokens, together.cut) == (alone.tokens, alone.cut)
        assert together.score == pytest.approx(alone.score, abs=1e-4)


def test_a_model_that_repeats_itself_is_cut_and_marked():
    model = fixed_model()
    decoder = model.decoder
    decoder.norm.weight.zero_()
    decoder.norm.bias.fill_(1)
    decoder.output.weight[7], decoder.output.weight[EOS] = 1, -1
    found = search([model], [9] * 6, Search())
    assert [(hypothesis.tokens, hypothesis.cut) for hypothesis in found] == [([7] * 8, True)] * 6


def test_an_ensemble_follows_the_mean_of_its_models_probabilities():
    first, second = fixed_model(), fixed_model()
    torch.nn.init.normal_(second.decoder.output.weight, std=0.5)
    found = search([first, second], [6] * 6, Search())
    for row, (tokens, score, _) in enumerate(found):
        both = torch.stack([log_probs(model, row, [EOS, 4, *tokens])[1:].exp() for model in (first, second)])
        chosen = both.mean(0).gather(1, torch.tensor([[*tokens, EOS]]).T)
        assert score == pytest.approx(chosen.log().sum().item() / (len(tokens) + 2), abs=1e-4)
