"""Refuse settings that cannot work, naming their flags."""

import math
from dataclasses import replace
from typing import Any

from tolmach.config import AnyConfig, Architecture, Run, flatten
from tolmach.errors import InputError

MAX_BEAM = 100
_POSITIVE = {
    *("steps", "workers", "temperature", "pass_frames", "width", "feed_forward", "heads", "encoder_layers"),
    *("decoder_layers", "channels", "size", "batch_frames", "bucket_frames", "learning_rate"),
    *("clip_norm", "checkpoint_every", "average", "beam", "vocab_size", "min_workers", "checkpoint_minutes", "targets"),
    "checkpoints",
}
_BELOW = {
    "beta2": 1,
    "dropout": 1,
    "label_smoothing": 1,
    "stretch": 1,
    "beam": MAX_BEAM + 1,
    "convolutions": 6,
    "seed": 2**32,
    "seeds": 2**32,
}


def check_ranges(settings: Any) -> None:
    """Refuse a number that its setting cannot take, naming the flag."""
    for name, value in flatten(settings).items():
        for number in (
            each for each in (value if isinstance(value, tuple) else [value]) if isinstance(each, int | float)
        ):
            flag, field = "--" + name.replace("_", "-"), name.rpartition(".")[2]
            if not math.isfinite(number) or number < 0 or (number == 0 and field in _POSITIVE):
                raise InputError(f"{flag} is {number}: it must be {'above 0' if field in _POSITIVE else '0 or more'}")
            if number >= _BELOW.get(field, math.inf):
                raise InputError(f"{flag} is {number}: it must be below {_BELOW[field]}")
    if isinstance(settings, Run) and (settings.min_workers or 0) > (settings.workers or math.inf):
        raise InputError(f"--min-workers is {settings.min_workers}: it must not be above --workers")


def resolve(config: AnyConfig) -> AnyConfig:
    """Check the settings, and apply `steps` to each stage."""
    check_ranges(config)
    _check_shape("--model", config.model, text=False)
    for flag, training in {"--mt": config.mt, "--multi-mt": config.multi_mt}.items():
        _check_shape(f"{flag}.model", training.model, text=True)
        if training.ctc_weight:
            raise InputError(f"{flag}.ctc-weight is {training.ctc_weight}: a text model has no CTC loss")
    stages = ("asr", "st", "mt", "multi_mt") if config.steps else ()
    return replace(config, **{name: replace(getattr(config, name), steps=config.steps) for name in stages})


def _check_shape(flag: str, model: Architecture, text: bool) -> None:
    if model.width % model.heads or model.width % 2 or model.width < 4:
        raise InputError(f"{flag}.width is {model.width}: it must be even and a multiple of the {model.heads} heads")
    if model.channels % 2:
        raise InputError(f"{flag}.channels is {model.channels}: it must be even")
    if model.local_kernel and not model.local_kernel % 2:
        raise InputError(f"{flag}.local-kernel is {model.local_kernel}: it must be odd, or 0")
    if model.reads_text != text:
        raise InputError(f"{flag}.convolutions is {model.convolutions}: it must be {'0' if text else 'above 0'}")
