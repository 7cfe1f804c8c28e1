"""Batched beam search, ranking as fairseq does. The device scores, and the host keeps the books.

fairseq stops once `beam` hypotheses have finished, so short bad ones can crowd out a far better one that is still open.
A patient search goes on while an open one beats any of the best `beam` that have finished, as Transformers' does.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tolmach.config import Search
from tolmach.core.memory import Memory
from tolmach.core.model import Decoder, Encoded
from tolmach.core.tokens import EOS, PAD


class Hypothesis(NamedTuple):
    tokens: list[int]  # without the tag and </s>
    score: float
    cut: bool  # ended by the length limit, not by the model


class Request(NamedTuple):
    clip: int  # a row of the encoded speech
    prompt: Sequence[int]  # such as </s> and the target language's tag
    limit: int  # the most tokens before the last </s>, counting the prompt's after its first


class Rules(NamedTuple):
    """Where the searches that models were published with differ. The defaults are Tolmach's own."""

    scores_tag: bool = False  # its log-probability counts, although no model is trained to predict it
    counts_prompt: bool = True  # in a hypothesis's length
    ends_at_limit: bool = True  # with </s>, whatever that costs; otherwise a hypothesis is just cut off
    stops_early: bool = False
    never: Sequence[int] = ()
    not_first: Sequence[int] = ()


def _next(memories: Sequence[Memory], tokens: Tensor) -> Tensor:
    """The log of the models' mean probability of each next token."""
    each = [memory.next(tokens) for memory in memories]
    return each[0] if len(each) == 1 else torch.stack(each).logsumexp(0) - math.log(len(each))


@torch.inference_mode()
def beam_search(
    models: Sequence[tuple[Decoder, Encoded]], requests: Sequence[Request], search: Search, rules: Rules | None = None
) -> list[Hypothesis]:
    """Each request's best hypothesis. Several `models` are an ensemble."""
    rules = rules or Rules()
    patient = search.stop == "auto" and not rules.stops_early

    def sent(array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(models[0][1].states.device, non_blocking=True)

    beam, (clips, prompts, limits) = search.beam, map(np.array, zip(*requests, strict=True))
    memories = [Memory(*model, sent(clips), limits.max() + 2, prompts.shape[1]) for model in models]
    finished: list[list[Hypothesis]] = [[] for _ in requests]
    open_ = np.arange(len(requests))  # the requests still being searched
    bars = np.full(len(requests), -np.inf)  # the score that keeps each of those open
    history = np.empty((len(requests), 1, 0), np.int32)  # (requests, hypotheses, tokens)

    log_probs = _next(memories, sent(prompts[:, :1]))  # (requests, hypotheses, vocabulary)
    for place in range(1, prompts.shape[1]):
        tags = sent(prompts[:, place : place + 1])
        log_probs = _next(memories, tags) + log_probs.gather(2, tags[..., None]) * rules.scores_tag
    never = sent(np.array([PAD, *rules.never]))
    log_probs.index_fill_(2, sent(np.array([PAD, *rules.not_first, *[EOS] * (prompts.shape[1] == 1)])), -math.inf)
    while True:
        position = history.shape[2] + prompts.shape[1] - 1
        scale = (1 + (position if rules.counts_prompt else history.shape[2])) ** search.length_penalty
        log_probs.index_fill_(2, never, -math.inf)
        at_limit = limits <= position + (not rules.ends_at_limit)
        if rules.ends_at_limit and at_limit.any():
            others = torch.arange(log_probs.shape[2], device=log_probs.device) != EOS
            log_probs.masked_fill_(sent(at_limit)[:, None, None] & others, -math.inf)
        extended = log_probs.flatten(1)
        best, choices = (part.numpy(force=True) for part in extended.topk(min(2 * beam, extended.shape[1])))
        parents, tokens = np.divmod(choices, log_probs.shape[2])

        ends = tokens == EOS
        for row, column in np.argwhere(((ends | at_limit[:, None]) & np.isfinite(best))[:, :beam]):
            said = history[row, parents[row, column]].tolist()
            said += [] if ends[row, column] else [int(tokens[row, column])]
            (own := finished[open_[row]]).append(
                Hypothesis(said, float(best[row, column]) / scale, bool(at_limit[row]))
            )
            if len(own) >= beam:
                bars[row] = sorted(each.score for each in own)[-beam] if patient else np.inf

        running = np.where(ends, -np.inf, best)
        goes_on = (running.max(1) / scale > bars) & ~at_limit
        if not (count := int(goes_on.sum())):
            return [max(candidates, key=lambda hypothesis: hypothesis.score) for candidates in finished]
        # The last open requests take the places of the finished ones, so that only their memory is moved.
        live, holes, movers = np.arange(count), np.flatnonzero(~goes_on[:count]), count + goes_on[count:].nonzero()[0]
        if count < len(open_):
            live[holes] = movers
            open_, bars, limits = open_[live], bars[live], limits[live]
            for memory in memories:
                memory.shrink(count, sent(holes), sent(movers))

        kept = (live[:, None], ends[live].argsort(1, kind="stable")[:, :beam])
        scores, tokens, parents = running[kept], tokens[kept], parents[kept]
        history = np.concatenate([history[live[:, None], parents], tokens[..., None]], 2, dtype=np.int32)
        for memory in memories:
            memory.follow(sent(parents))
        log_probs = _next(memories, sent(tokens)).add_(sent(scores[..., None]))
