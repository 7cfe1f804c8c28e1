"""A batch, and the loss on it."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from tolmach.core.layers import Noise
from tolmach.core.model import QUIET, Model
from tolmach.core.tokens import BLANK, PAD


class Batch(NamedTuple):
    """The rows of one forward pass, padded on the right."""

    features: NDArray[np.float16 | np.int64]  # (batch, frames, mels); for text, tokens (batch, positions)
    frames: NDArray[np.int64]  # (batch,)
    tokens: NDArray[np.int64]  # (batch, positions): </s>, the language's tag, the text, </s>
    transcripts: NDArray[np.int64]  # (batch, positions), for CTC


class Losses(NamedTuple):
    """Sums over a batch, in nats. Only sums can be added up over batches and workers."""

    smoothed: Tensor
    nll: Tensor
    ctc: Tensor
    tokens: Tensor


def losses(model: Model, batch: Batch, smoothing: float, noise: Noise = QUIET) -> Losses:
    features, frames, tokens = (torch.from_numpy(x).to(model.device, non_blocking=True) for x in batch[:3])
    states, real = model.encode(features, frames, noise)
    logits = model.decoder(tokens[:, :-1], model.decoder.listen(states), real, noise)
    log_probs = logits[:, 1:].float().log_softmax(2)  # the tag is given, not predicted
    targets = tokens[:, 2:]
    scored = targets != PAD
    nll = -(log_probs.gather(2, targets[..., None])[..., 0] * scored).sum()
    spread = smoothing / (log_probs.shape[2] - 1)
    smoothed = (1 - smoothing - spread) * nll - spread * (log_probs.sum(2) * scored).sum()
    ctc = torch.zeros_like(nll)
    if model.ctc:
        transcripts = torch.from_numpy(batch.transcripts)
        ctc = F.ctc_loss(
            model.ctc(states).float().log_softmax(2).transpose(0, 1),
            transcripts.to(model.device),
            real.sum(1),
            (transcripts != PAD).sum(1),
            blank=BLANK,
            reduction="sum",
            zero_infinity=True,  # a transcript with more tokens than its clip has states teaches nothing
        )
    return Losses(smoothed, nll, ctc, scored.sum())
