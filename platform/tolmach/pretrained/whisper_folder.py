"""Read a Whisper from Transformers' folder, and write one that Transformers opens."""

import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from tolmach import hub
from tolmach.config import Architecture
from tolmach.core.layers import Undrawn
from tolmach.errors import InputError
from tolmach.modelcard import WEIGHTS_FILE, ModelCard
from tolmach.pretrained.whisper import STATES, Whisper
from tolmach.pretrained.whisper_text import traded

_TABLE = "decoder.embedding.weight"
_NAMES = {
    "layers": "blocks",
    "self_attn_layer_norm": "attention.norm",
    "encoder_attn_layer_norm": "cross.norm",
    "final_layer_norm": "norm",
    "layer_norm": "norm",
    "self_attn": "attention",
    "encoder_attn": "cross",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "expand",
    "fc2": "contract",
    "embed_tokens": "embedding",
}


def _our_name(theirs: str) -> str:
    return re.sub(r"\w+", lambda word: _NAMES.get(word[0], word[0]), theirs).replace(
        "embed_positions.weight", "positions"
    )


def _open(folder: Path) -> tuple[Any, Any]:
    peer = hub.open_model("WhisperForConditionalGeneration", folder)
    with hub.loading(folder):
        from transformers import WhisperProcessor

        processor = WhisperProcessor.from_pretrained(folder)
    config = peer.config
    usual = (STATES, "gelu", False, True, config.encoder_attention_heads, config.encoder_ffn_dim)
    found = (
        config.max_source_positions,
        config.activation_function,
        config.scale_embedding,
        config.tie_word_embeddings,
    )
    if (*found, config.decoder_attention_heads, config.decoder_ffn_dim) != usual:
        raise InputError(f"{folder} is not built as the published Whisper models are")
    return peer, processor


def _with_rows_traded(table: Tensor, folder: Path) -> Tensor:
    pairs, table = traded(folder), table.clone()
    table[list(pairs)] = table[list(pairs.values())]
    return table


def load(folder: Path, shape: Architecture) -> Whisper:
    peer, processor = _open(folder)
    filters = torch.from_numpy(processor.feature_extractor.mel_filters).float().T
    with Undrawn():
        model = Whisper(shape, peer.config.vocab_size, peer.config.max_target_positions, filters)
    weights = {_our_name(name): values for name, values in peer.model.state_dict().items()}
    weights[_TABLE] = weights["decoder.output.weight"] = _with_rows_traded(weights[_TABLE], folder)
    model.load_state_dict(weights, assign=True)
    model.decoder.output.weight = model.decoder.embedding.weight  # type: ignore[union-attr]
    return model


def save(folder: Path, origin: Path, card: ModelCard, weights: dict[str, Tensor]) -> None:
    """`origin` is the Whisper that was fine-tuned."""
    peer, processor = _open(origin)
    weights = weights | {_TABLE: _with_rows_traded(weights[_TABLE], origin)}
    peer.model.load_state_dict({name: weights[_our_name(name)] for name in peer.model.state_dict()})
    # Whisper is kept from writing quotation marks, brackets and the like, which the corpus's texts may well have.
    generation = peer.generation_config
    generation.suppress_tokens = list(range(generation.eos_token_id + 1, peer.config.vocab_size))
    peer.save_pretrained(folder)
    processor.save_pretrained(folder)
    (folder / WEIGHTS_FILE).chmod(folder.stat().st_mode & 0o666)  # safetensors lets only the owner read
    card.save(folder)
