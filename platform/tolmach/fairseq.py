"""Import an `s2t_transformer` checkpoint of fairseq's, without fairseq and without running anything in the file."""

import argparse
import pickle
import re
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import Tensor

from tolmach.config import Architecture
from tolmach.core.fbank import MELS
from tolmach.core.layers import Halving
from tolmach.core.model import Model
from tolmach.core.tokens import RESERVED
from tolmach.errors import InputError
from tolmach.modelcard import ModelCard
from tolmach.saved import save_model
from tolmach.tasks import canonical
from tolmach.vocab import Vocabulary

_MAX_TOKENS = 200  # fairseq-generate's default
_REQUIRED = {
    "activation_fn": "relu",
    "encoder_normalize_before": True,
    "decoder_normalize_before": True,
    "no_scale_embedding": False,
    "no_token_positional_embeddings": False,
    "decoder_learned_pos": False,
}
_UNUSED = re.compile(r".*\._float_tensor|.*\.version|encoder\.transformer_layers\.\d+\.(in_proj|out_proj|fc1|fc2)_\w+")
_RENAMED = (
    (r"subsample\.conv_layers\.(\d+)", r"halvings.\1.project"),
    (r"\.(transformer_)?layers\.", ".blocks."),
    (r"self_attn_layer_norm", "attention.norm"),
    (r"encoder_attn_layer_norm", "cross.norm"),
    (r"self_attn", "attention"),
    (r"encoder_attn", "cross"),
    (r"(final_)?layer_norm", "norm"),
    (r"q_proj", "query"),
    (r"k_proj", "key"),
    (r"v_proj", "value"),
    (r"out_proj", "out"),
    (r"fc1", "expand"),
    (r"fc2", "contract"),
    (r"embed_tokens", "embedding"),
    (r"output_projection", "output"),
)


def import_fairseq(checkpoint: Path, data: Path, out: Path, language: str | None, sample_rate: int | None) -> ModelCard:
    """`language` names what a model without language tags writes."""
    settings = _read_data_settings(data / "config.yaml")
    vocabulary = _read_vocabulary(data, settings)
    if settings.get("prepend_tgt_lang_tag"):
        languages = sorted(vocabulary.tags)
    elif vocabulary.tags:
        raise InputError(f"{data / 'config.yaml'} does not set prepend_tgt_lang_tag, but its vocabulary has tags")
    else:
        languages = [canonical(language)] if language else []
    if not languages:
        raise InputError("this model has no language tags: name the language that it writes with --language")

    options, weights = _read_checkpoint(checkpoint)
    architecture = _architecture(checkpoint, options)
    weights = _convert(weights)
    expected = {name: tuple(w.shape) for name, w in Model(architecture, len(vocabulary)).state_dict().items()}
    found = {name: tuple(w.shape) for name, w in weights.items()}
    if (tokens := found.get("decoder.embedding.weight", [len(vocabulary)])[0]) != len(vocabulary):
        raise InputError(f"{checkpoint} has {tokens} tokens, but the vocabulary in {data} has {len(vocabulary)}")
    if differing := sorted(name for name in {*expected, *found} if expected.get(name) != found.get(name)):
        raise InputError(f"{checkpoint} is not a plain s2t_transformer: it differs in {differing[0]}")
    card = ModelCard(
        architecture, languages, sample_rate, tokens_per_frame=0, extra_tokens=_MAX_TOKENS, scores_tag=True
    )
    save_model(out, card, vocabulary, weights)
    return card


def _read_data_settings(path: Path) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not YAML: {error}") from None
    if not isinstance(settings, dict) or "sentencepiece_model" not in (settings.get("bpe_tokenizer") or {}):
        raise InputError(f"{path} names no bpe_tokenizer.sentencepiece_model")
    transforms = settings.get("transforms") or {}
    applied = transforms.get("_eval", transforms.get("*"))
    if applied != ["utterance_cmvn"] or settings.get("utterance_cmvn") or settings.get("use_audio_input"):
        raise InputError(f"{path}: Tolmach reads filter banks with plain utterance_cmvn only, and found {applied}")
    return settings


def _read_vocabulary(data: Path, settings: dict[str, Any]) -> Vocabulary:
    # fairseq's recipe writes the absolute paths of the machine that it ran on.
    dictionary = data / Path(settings.get("vocab_filename", "dict.txt")).name
    splitter = data / Path(settings["bpe_tokenizer"]["sentencepiece_model"]).name
    lines = dictionary.read_text("utf-8-sig").split("\n")
    pieces = [*RESERVED, *(line.rsplit(" ", 1)[0] for line in lines if line.strip(" "))]
    try:
        return Vocabulary(pieces, splitter.read_bytes())
    except RuntimeError:
        raise InputError(f"{splitter} is not a SentencePiece model") from None


def _read_checkpoint(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    try:
        with torch.serialization.safe_globals([argparse.Namespace]):
            state = torch.load(path, map_location="cpu", weights_only=True)
        options = state.get("args") or state["cfg"]["model"]
        return vars(options) if isinstance(options, argparse.Namespace) else dict(options), dict(state["model"])
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is not plain tensors and settings, and loading more could run code: refused"
        ) from None
    except (RuntimeError, EOFError, LookupError, AttributeError, TypeError):
        raise InputError(f"{path} is damaged, or is not a fairseq checkpoint") from None


def _architecture(path: Path, options: dict[str, Any]) -> Architecture:
    if not str(options.get("arch")).startswith("s2t_transformer"):
        raise InputError(f"{path} holds a {options.get('arch')}: only s2t_transformer can be imported")
    kernels = str(options["conv_kernel_sizes"]).split(",")
    required = _REQUIRED | {
        "conv_kernel_sizes": ",".join([str(Halving.KERNEL)] * len(kernels)),
        "input_feat_per_channel": MELS,
        "decoder_attention_heads": options["encoder_attention_heads"],
    }
    for name, value in required.items():
        if options.get(name, value) != value:
            raise InputError(f"{path} sets {name} to {options[name]}, and Tolmach's model has only {value}")
    return Architecture(
        width=options["encoder_embed_dim"],
        feed_forward=options["encoder_ffn_embed_dim"],
        heads=options["encoder_attention_heads"],
        encoder_layers=options["encoder_layers"],
        decoder_layers=options["decoder_layers"],
        convolutions=len(kernels),
        channels=options["conv_channels"],
    )


def _convert(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    converted = {}
    for name, tensor in weights.items():
        if _UNUSED.fullmatch(name) or name.endswith(".k_proj.bias"):  # softmax cancels a bias on keys
            continue
        if tensor.ndim == 3:  # a convolution's (outputs, inputs, kernel)
            tensor = tensor.transpose(1, 2).flatten(1)
        for theirs, ours in _RENAMED:
            name = re.sub(theirs, ours, name)
        converted[name] = tensor.float().clone()  # a tied embedding becomes two tables
    return converted
