"""Batched beam search with cached keys and values, ranking and stopping as fairseq does."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from tolmach.config import Search
from tolmach.core.layers import Past
from tolmach.core.model import Decoder, Speech
from tolmach.core.tokens import EOS, PAD


class Hypothesis(NamedTuple):
    tokens: list[int]  # without the tag and </s>
    score: float
    cut: bool  # ended by the length limit, not by the model


@torch.inference_mode()
def beam_search(
    decoder: Decoder, speech: Speech, prompts: Tensor, limits: Tensor, search: Search, scores_tag: bool = False
) -> list[Hypothesis]:
    """Each clip's best hypothesis, of at most `limits` tokens before its </s>, the tag included.

    `prompts` (clips, 1 or 2) holds </s> and, if the model has tags, the target language's. With `scores_tag`, the
    tag's log-probability counts towards the score, although no model is trained to predict it.
    """
    beam, device = search.beam, prompts.device
    sources, real = decoder.listen(speech.states), speech.real
    past = [Past() for _ in sources]
    finished: list[list[Hypothesis]] = [[] for _ in prompts]
    clips = torch.arange(len(prompts), device=device)  # those still being searched
    history = prompts.new_empty(len(prompts), 1, 0)  # (clips, hypotheses, tokens)

    start = decoder(prompts, sources, real, past=past).float().log_softmax(2)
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
        if len(live) < len(clips):
            clips, limits, real, sources = clips[live], limits[live], real[live], [s[:, live] for s in sources]

        kept = (live[:, None], ends[live].to(torch.uint8).argsort(dim=1, stable=True)[:, :beam])
        scores, tokens, parents = best.masked_fill(ends, -math.inf)[kept], tokens[kept], parents[kept]
        for layer in past:
            layer.select((live[:, None] * history.shape[1] + parents).flatten())
        history = torch.cat([history[live[:, None], parents], tokens[..., None]], 2)
        logits = decoder(tokens.view(-1, 1), sources, real, past=past)
        log_probs = logits.float().log_softmax(2).view(*tokens.shape, vocabulary)
