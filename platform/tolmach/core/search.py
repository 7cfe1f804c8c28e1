"""Batched beam search, ranking and stopping as fairseq does. The device scores, and the host keeps the books."""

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
    prompt: Sequence[int]  # </s> and, if the model has tags, the target language's
    limit: int  # the most tokens before the last </s>, the tag included


def _next(memories: Sequence[Memory], tokens: Tensor) -> Tensor:
    """The log of the models' mean probability of each next token."""
    each = [memory.next(tokens) for memory in memories]
    return each[0] if len(each) == 1 else torch.stack(each).logsumexp(0) - math.log(len(each))


@torch.inference_mode()
def beam_search(
    models: Sequence[tuple[Decoder, Encoded]], requests: Sequence[Request], search: Search, scores_tag: bool = False
) -> list[Hypothesis]:
    """Each request's best hypothesis. Several `models` are an ensemble.

    With `scores_tag`, the tag's log-probability counts, although no model is trained to predict it.
    """

    def sent(array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(models[0][1].states.device, non_blocking=True)

    beam, (clips, prompts, limits) = search.beam, map(np.array, zip(*requests, strict=True))
    memories = [Memory(*model, sent(clips), limits.max() + 2) for model in models]
    finished: list[list[Hypothesis]] = [[] for _ in requests]
    open_ = np.arange(len(requests))  # the requests still being searched
    wanted = np.full(len(requests), beam)  # how many more hypotheses each of those must finish
    history = np.empty((len(requests), 1, 0), np.int32)  # (requests, hypotheses, tokens)

    log_probs = _next(memories, sent(prompts[:, :1]))  # (requests, hypotheses, vocabulary)
    if prompts.shape[1] > 1:
        tags = sent(prompts[:, 1:])
        log_probs = _next(memories, tags) + log_probs.gather(2, tags[..., None]) * scores_tag
    else:
        log_probs[..., EOS] = -math.inf
    while True:
        position = history.shape[2] + prompts.shape[1] - 1
        log_probs[..., PAD] = -math.inf
        if (at_limit := limits <= position).any():
            others = torch.arange(log_probs.shape[2], device=log_probs.device) != EOS
            log_probs.masked_fill_(sent(at_limit)[:, None, None] & others, -math.inf)
        extended = log_probs.flatten(1)
        best, choices = (part.numpy(force=True) for part in extended.topk(min(2 * beam, extended.shape[1])))
        parents, tokens = np.divmod(choices, log_probs.shape[2])

        ends = tokens == EOS
        for row, column in np.argwhere((ends & np.isfinite(best))[:, :beam]):
            if wanted[row]:
                wanted[row] -= 1
                score = float(best[row, column]) / (position + 1) ** search.length_penalty
                said = history[row, parents[row, column]].tolist()
                finished[open_[row]].append(Hypothesis(said, score, bool(at_limit[row])))

        goes_on = (wanted > 0) & ~at_limit
        if not (count := int(goes_on.sum())):
            return [max(candidates, key=lambda hypothesis: hypothesis.score) for candidates in finished]
        # The last open requests take the places of the finished ones, so that only their memory is moved.
        live, holes, movers = np.arange(count), np.flatnonzero(~goes_on[:count]), count + goes_on[count:].nonzero()[0]
        if count < len(open_):
            live[holes] = movers
            open_, wanted, limits = open_[live], wanted[live], limits[live]
            for memory in memories:
                memory.shrink(count, sent(holes), sent(movers))

        kept = (live[:, None], ends[live].argsort(1, kind="stable")[:, :beam])
        scores, tokens, parents = np.where(ends, -np.inf, best)[kept], tokens[kept], parents[kept]
        history = np.concatenate([history[live[:, None], parents], tokens[..., None]], 2, dtype=np.int32)
        for memory in memories:
            memory.follow(sent(parents))
        log_probs = _next(memories, sent(tokens)).add_(sent(scores[..., None]))
