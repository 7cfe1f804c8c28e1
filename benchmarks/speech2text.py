"""The peer: Transformers' Speech2Text with a Tolmach model's weights, trained and searched as its documents advise."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import Speech2TextConfig, Speech2TextForConditionalGeneration

from tolmach.core.batch import Batch
from tolmach.core.layers import Halving
from tolmach.core.model import Model
from tolmach.core.sampler import stack
from tolmach.core.tokens import EOS, PAD

_NAMES = {
    r"halvings\.(\d+)\.project": r"conv.conv_layers.\1",
    r"(blocks\.\d+)\.norm": r"\1.final_layer_norm",
    r"(attention|cross)\.norm": r"\1_layer_norm",
    r"\.(q|k|v)(uery|ey|alue)\.": r".\1_proj.",
    r"\.out\.": ".out_proj.",
    r"coder\.norm": "coder.layer_norm",
    "blocks": "layers",
    "attention": "self_attn",
    "cross": "encoder_attn",
    "expand": "fc1",
    "contract": "fc2",
    "embedding": "embed_tokens",
    "^": "model.",
    "model.decoder.output": "lm_head",
}


def twin(model: Model, dropout: float = 0.0) -> Any:
    shape = model.shape
    sizes = {"ffn_dim": shape.feed_forward, "attention_heads": shape.heads}
    settings: dict[str, Any] = {f"{part}_{name}": n for part in ("encoder", "decoder") for name, n in sizes.items()}
    settings |= dict.fromkeys(("dropout", "attention_dropout", "activation_dropout"), dropout)
    config = Speech2TextConfig(
        vocab_size=model.decoder.embedding.num_embeddings,
        d_model=shape.width,
        encoder_layers=shape.encoder_layers,
        decoder_layers=shape.decoder_layers,
        conv_channels=shape.channels,
        tie_word_embeddings=False,
        **settings,
    )
    weights = {}
    for name, values in model.state_dict().items():
        if "halvings" in name and values.ndim == 2:
            values = values.unflatten(1, (Halving.KERNEL, -1)).transpose(1, 2)
        for pattern, theirs in _NAMES.items():
            name = re.sub(pattern, theirs, name)
        weights[name] = values
        if name.endswith("k_proj.weight"):
            weights[name.replace("weight", "bias")] = values.new_zeros(len(values))
    with model.device:
        peer: Any = Speech2TextForConditionalGeneration(config)
    peer.load_state_dict(weights)
    peer.config._attn_implementation = "sdpa"  # faster than its default, although the class does not offer it
    return peer.eval()


def padded(clips: Sequence[NDArray[Any]]) -> dict[str, Tensor]:
    mask = stack([np.ones(len(clip), np.int64) for clip in clips])
    return {"input_features": torch.from_numpy(stack(clips)), "attention_mask": torch.from_numpy(mask)}


def ready(batch: Batch, pinned: bool) -> dict[str, Tensor]:
    tensors = padded(np.split(batch.features, batch.frames.cumsum()[:-1])) | {"tokens": torch.from_numpy(batch.tokens)}
    return {name: tensor.pin_memory() if pinned else tensor for name, tensor in tensors.items()}


class Trainer:
    """A bare loop, without the cost of Transformers' own Trainer."""

    def __init__(self, peer: Any, bf16: bool) -> None:
        self._peer, self._bf16 = peer.train(), bf16
        self._adam = torch.optim.AdamW(peer.parameters(), 1e-5, fused=True)

    def learn(self, batches: Sequence[dict[str, Tensor]]) -> None:
        device = self._peer.device
        self._adam.zero_grad()
        for batch in batches:
            features, mask, tokens = (tensor.to(device, non_blocking=True) for tensor in batch.values())
            with torch.autocast(device.type, torch.bfloat16, enabled=self._bf16):
                logits = self._peer(features.float(), mask, decoder_input_ids=tokens[:, :-1], use_cache=False).logits
                targets = tokens[:, 1:].flatten()
                loss = torch.nn.functional.cross_entropy(
                    logits.flatten(0, 1), targets, ignore_index=PAD, label_smoothing=0.1
                )
            loss.backward()
        torch.nn.utils.clip_grad_norm_(self._peer.parameters(), 10.0)
        self._adam.step()


def generate(peer: Any, clips: Sequence[NDArray[Any]], tag: int, tokens: int, beam: int = 5) -> list[list[int]]:
    """Up to `tokens` tokens after the tag."""
    features, mask = (tensor.to(peer.device) for tensor in padded(clips).values())
    prompts = torch.tensor([[EOS, tag]] * len(clips), device=peer.device)
    options = {"num_beams": beam, "max_new_tokens": tokens, "early_stopping": True, "use_cache": True}
    found = peer.generate(features.to(peer.dtype), attention_mask=mask, decoder_input_ids=prompts, **options)
    return found[:, 2:].tolist()
