"""Batched beam search with cached keys and values, ranking and stopping as fairseq does."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from tolmach.config import Search
from tolmach.core.layers import Past
from tolmach.core.model import Decoder, Encoded
from tolmach.core.tokens import EOS, PAD


class Hypothesis(NamedTuple):
    tokens: list[int]  # without the tag and </s>
    score: float
    cut: bool  # ended by the length limit, not by the model


class _Listener:
    """One model's keys and values: of the speech, and of each hypothesis so far."""

    def __init__(self, decoder: Decoder, speech: Encoded) -> None:
        self._decoder, self._sources, self._real = decoder, decoder.listen(speech.states), speech.real
        self._past = [Past() for _ in self._sources]

    def next(self, tokens: Tensor) -> Tensor:
        return self._decoder(tokens, self._sources, self._real, past=self._past).float().log_softmax(2)

    def keep(self, clips: Tensor, hypotheses: Tensor) -> None:
        if len(clips) < len(self._real):
            self._sources, self._real = [source[:, clips] for source in self._sources], self._real[clips]
        for layer in self._past:
            layer.select(hypotheses)


def _next(listeners: Sequence[_Listener], tokens: Tensor) -> Tensor:
    """The log of the models' mean probability of each next token."""
    each = [listener.next(tokens) for listener in listeners]
    return each[0] if len(each) == 1 else torch.stack(each).logsumexp(0) - math.log(len(each))


@torch.inference_mode()
def beam_search(
    models: Sequence[tuple[Decoder, Encoded]], prompts: Tensor, limits: Tensor, search: Search, scores_tag: bool = False
) -> list[Hypothesis]:
    """Each clip's best hypothesis, of at most `limits` tokens before its </s>, the tag included.

    Several `models` are an ensemble. `prompts` (clips, 1 or 2) holds </s> and, if the models have tags, the target
    language's. With `scores_tag`, the tag's log-probability counts, although no model is trained to predict it.
    """
    beam, device = search.beam, prompts.device
    listeners = [_Listener(*model) for model in models]
    finished: list[list[Hypothesis]] = [[] for _ in prompts]
    clips = torch.arange(len(prompts), device=device)  # those still being searched
    history = prompts.new_empty(len(prompts), 1, 0)  # (clips, hypotheses, tokens)

    start = _next(listeners, prompts)
    scores = start[:, 0].gather(1, prompts[:, 1:]).sum(1, keepdim=True) * scores_tag  # (clips, hypotheses)
    log_probs = start[:, -1:]  # (clips, hypotheses, vocabulary)
    while True:
        position, vocabulary = history.shape[2] + prompts.shape[1] - 1, log_probs.shape[2]
        at_limit = limits <= position
        ids = torch.arange(vocabulary, device=device)
        banned = (ids == PAD) | torch.where(ids == EOS, position == 0, at_limit[:, None, None])
        extended = (log_probs + scores[..., None]).masked_fill_(banned, -math.inf).flatten(1)
        best, choices = extended.topk(min(2 * beam, extended.shape[1]))
        parents, tokens = choices // vocabulary, choices % vocabulary

        ends = tokens == EOS
        row, column = (ends & best.isfinite())[:, :beam].nonzero(as_tuple=True)
        final = best[row, column] / (position + 1) ** search.length_penalty
        found = zip(history[row, parents[row, column]].tolist(), final.tolist(), at_limit[row].tolist(), strict=True)
        for clip, hypothesis in zip(clips[row].tolist(), found, strict=True):
            if len(finished[clip]) < beam:
                finished[clip].append(Hypothesis(*hypothesis))

        wants_more = torch.tensor([len(finished[clip]) < beam for clip in clips.tolist()], device=device)
        live = (wants_more & ~at_limit).nonzero()[:, 0]
        if not len(live):
            return [max(candidates, key=lambda hypothesis: hypothesis.score) for candidates in finished]
        clips, limits = clips[live], limits[live]

        kept = (live[:, None], ends[live].to(torch.uint8).argsort(dim=1, stable=True)[:, :beam])
        scores, tokens, parents = best.masked_fill(ends, -math.inf)[kept], tokens[kept], parents[kept]
        for listener in listeners:
            listener.keep(live, (live[:, None] * history.shape[1] + parents).flatten())
        history = torch.cat([history[live[:, None], parents], tokens[..., None]], 2)
        log_probs = _next(listeners, tokens.view(-1, 1)).view(*tokens.shape, vocabulary)
