"""Transformers' Speech2Text, with a Tolmach model's weights."""

import copy
from collections.abc import Sequence
from pathlib import Path

import speech2text
import torch
import transformers
from torch import Tensor

from peers.contestant import Contestant, Padded
from peers.serve import serve
from tolmach.core.model import Model
from tolmach.core.tokens import EOS, PAD
from tolmach.presets import PRESETS
from tolmach.saved import load_model


def _mask(batch: Padded) -> Tensor:
    return (torch.arange(batch["features"].shape[1]) < batch["frames"][:, None]).long()


class Transformers(Contestant):
    def build(self, preset: str, tokens: int, dropout: float) -> None:
        self.model = speech2text.twin(Model(PRESETS[preset].model, tokens), dropout)
        self.model.config._attn_implementation = "eager"  # on a CPU, faster than the fused kernel
        self._trainers = {bf16: speech2text.Trainer(self.model, bf16) for bf16 in (False, True)}

    def load(self, folder: str, bf16: bool) -> None:
        self.model = speech2text.twin(load_model(Path(folder))).to(torch.bfloat16 if bf16 else torch.float32)
        self.model.config._attn_implementation = "eager"

    def learn(self, batches: Sequence[Padded], bf16: bool) -> None:
        given = [{"features": each["features"], "mask": _mask(each), "tokens": each["tokens"]} for each in batches]
        self._trainers[bf16].learn(given)

    def search(self, batch: Padded, tags: Sequence[int], tokens: int) -> list[list[list[int]]]:
        def limit(said: Tensor, log_probs: Tensor) -> Tensor:
            """End as fairseq does: </s> is forced, and keeps its probability."""
            numbers = torch.arange(log_probs.shape[1])
            return log_probs.masked_fill(numbers != EOS if said.shape[1] == tokens + 2 else numbers == PAD, -torch.inf)

        features, mask = batch["features"].to(self.model.dtype), _mask(batch)
        options = {"num_beams": 5, "max_new_tokens": tokens + 1, "early_stopping": True, "logits_processor": [limit]}
        prompts = (torch.tensor([[EOS, tag]] * len(mask)) for tag in tags)
        heard = self.model.model.encoder(features, mask)  # once for all languages; a search changes its copy
        found = (
            self.model.generate(encoder_outputs=copy.copy(heard), attention_mask=mask, decoder_input_ids=p, **options)
            for p in prompts
        )
        return [each[:, 2:].tolist() for each in found]


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    serve(Transformers())
