"""What `--pretrained` names: the defaults that suit it, the flags that do not, and where the workers find it."""

import functools
from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

import tolmach
from tolmach import hub
from tolmach.config import UNCHANGED, AnyConfig, Config, Training
from tolmach.errors import InputError
from tolmach.modelcard import ModelCard

Stage = TypeVar("Stage", bound=Training)

# Over the model's width. A wider model needs a lower rate, and a Whisper has more to forget than a Tolmach model.
_WHISPER_RATE, _OWN_RATE = 0.02, 0.2
_LORA_RATE = 5e-4


@functools.cache
def card_of(name: str) -> ModelCard | None:
    return ModelCard.of_origin(tolmach.local_model(name))


def reads_samples(config: Config) -> bool:
    return bool(config.pretrained and ((card := card_of(config.pretrained)) is None or card.reads_samples))


def reads_text(config: Config) -> bool:
    return bool(config.pretrained and (card := card_of(config.pretrained)) and card.architecture.reads_text)


def suited(config: AnyConfig, asked: Config) -> AnyConfig:
    """A preset's settings, changed to suit its `pretrained` model, and the rank and the steps that are `asked`."""
    if not (name := config.pretrained):
        return config
    if reads_samples(config):
        config = replace(config, augment=UNCHANGED, features="audio")
    if not (card := card_of(name)):  # the encoder halves the frames once itself
        return replace(config, model=replace(config.model, convolutions=config.model.convolutions - 1))
    if config.recipe:
        raise InputError(f"--recipe is for training from nothing, and {name} has its own shape")
    rate = _LORA_RATE if asked.lora else (_WHISPER_RATE if card.whisper else _OWN_RATE) / card.architecture.width
    steps, frames = (200, 3000) if config.preset == "tiny" else (4000, 32_000)

    def gently(stage: Stage, typed: Stage) -> Stage:
        warmup = (asked.steps or (steps if typed.steps == stage.steps else typed.steps)) // 10
        stage = replace(stage, steps=steps, batch_frames=min(frames, stage.batch_frames), warmup=warmup)
        stage = replace(stage, optimiser="adam", beta2=0.98, learning_rate=rate, decay="linear", clip_norm=1.0)
        stage = replace(stage, weight_decay=0.0, ctc_weight=0.0, freeze_encoder=0, checkpoints=4, average=1)
        return replace(stage, dropout=0.0, label_smoothing=0.0) if card.whisper else stage

    stages = ("mt", "multi_mt") if card.architecture.reads_text else ("asr", "st")
    return replace(config, **{stage: gently(getattr(config, stage), getattr(asked, stage)) for stage in stages})


def check_flags(config: Config, changed: Iterable[str]) -> None:
    """Refuse to have a setting `changed` that would be ignored."""
    card, why = card_of(config.pretrained) if config.pretrained else None, dict[tuple[str, ...], str]()
    if not (card and card.whisper):
        why["lora",] = "it needs a Whisper as --pretrained"
    if not reads_samples(config) or (card and card.whisper):
        why["encoder_rate",] = "it needs a wav2vec 2.0 encoder as --pretrained"
    if card:
        speech = ("model.", "vocab.", "pretraining.vocab")
        own = ("mt.model.", "mt.vocab.", "multi_mt.model.", "multi_mt.vocab.") if reads_text(config) else speech
        why[own] = f"{config.pretrained} has its own shape and vocabulary"
    if reads_samples(config):
        hub.check_installed(config.pretrained)
        changes = ("features", "augment.frequency", "augment.stretch", "augment.warp")
        why[changes] = f"it is for filter banks, and {config.pretrained} hears samples"
    if card and card.whisper:
        why["asr.ctc_weight", "st.ctc_weight"] = "Whisper has no CTC layer"
    for name in changed:
        for reason in (reason for names, reason in why.items() if name.startswith(names)):
            raise InputError(f"--{name.replace('_', '-')} cannot be set: {reason}")
