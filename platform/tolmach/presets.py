"""The presets: the paper's three sizes, and one that learns in minutes on two cores."""

from dataclasses import replace
from typing import Any

from tolmach.config import (
    PRACTICAL,
    AnyConfig,
    Architecture,
    Augment,
    Config,
    Subwords,
    TextTraining,
    Training,
    as_text,
    flatten,
)

_TINY = Training(
    batch_frames=3000,
    optimiser="muon",
    beta2=0.95,
    clip_norm=1.0,
    weight_decay=0.1,
    learning_rate=5e-3,
    warmup=40,
    decay="linear",
    dropout=0.0,
    inner_dropout=False,
    ctc_weight=1.0,
    checkpoint_every=100,
)
_TINY_TEXT = TextTraining(
    **vars(replace(_TINY, steps=300, batch_frames=1000, ctc_weight=0.0, dropout=0.1, keep="best")),
    model=Architecture(width=96, feed_forward=256, encoder_layers=2, decoder_layers=2, convolutions=0),
    vocab=Subwords("bpe", 4000, merge_ideographs=False),
)

PRESETS: dict[str, Config] = {
    "tiny": Config(
        preset="tiny",
        model=Architecture(
            width=96,
            feed_forward=256,
            encoder_layers=3,
            decoder_layers=2,
            convolutions=3,
            channels=192,
            local_kernel=5,
            activation="silu",
        ),
        vocab=Subwords("bpe", 1000, merge_ideographs=False),
        augment=Augment(frequency_masks=0, time_masks=4, time_width=10, stretch=0.3, warp=3.0),
        asr=replace(_TINY, steps=400),
        st=replace(_TINY, steps=1200),
        mt=_TINY_TEXT,
        multi_mt=replace(_TINY_TEXT, steps=900, temperature=2.0, vocab=replace(_TINY_TEXT.vocab, size=6000)),
    ),
    "s": Config(),
    "m": Config(preset="m", model=Architecture(width=512, heads=8), st=Training(freeze_encoder=1000, dropout=0.15)),
    "l": Config(
        preset="l",
        model=Architecture(width=1024, feed_forward=4096, heads=16),
        asr=replace(Config.asr, dropout=0.2),
        st=Training(freeze_encoder=1000, dropout=0.2),
    ),
}

# For `tolmach corpus check`. The encoder reads nothing but </s>, so it is as small as can be.
LANGUAGE_MODELS = {
    "tiny": replace(
        _TINY_TEXT,
        steps=1200,
        batch_frames=4000,
        model=replace(_TINY_TEXT.model, width=128, feed_forward=384, encoder_layers=1),
        vocab=replace(_TINY_TEXT.vocab, size=2000),
    ),
    "s": replace(
        Config.multi_mt,
        dropout=0.1,
        model=replace(Config.multi_mt.model, encoder_layers=1),
        vocab=Subwords("bpe", 20_000),
    ),
}


def following(config: AnyConfig) -> AnyConfig:
    """A preset's settings under its `recipe`. The sizes of the model and of its steps stay."""

    def method(config: AnyConfig, **changes: Any) -> AnyConfig:
        return replace(config, asr=replace(config.asr, **changes), st=replace(config.st, **changes))

    match config.recipe, config.preset:
        case "strong", "tiny":
            config = replace(config, st=replace(config.st, steps=config.asr.steps + config.st.steps))
            return replace(config, asr_first=False, augment=replace(config.augment, stretch=0.0))
        case "strong", _:
            model = replace(config.model, local_kernel=15, activation="silu")
            config = replace(config, model=model, vocab=Subwords("bpe", 10_000))
            return method(config, optimiser="muon", beta2=0.95, weight_decay=0.1, clip_norm=1.0, ctc_weight=1.0)
        case "paper", "tiny":  # the paper's own masks, dropout and warm-up are for a thousand hours
            model = replace(config.model, local_kernel=0, activation="relu")
            masks = Augment(frequency_width=10, time_masks=4, time_width=10)
            config = method(config, optimiser="adam", beta2=0.98, weight_decay=0.0, clip_norm=10.0, ctc_weight=0.0)
            config = method(config, learning_rate=1e-3, warmup=300, decay="inverse-sqrt")
            return replace(config, model=model, vocab=Subwords(), augment=masks)
    return config


def changed_flags(config: Config) -> list[str]:
    """The flags, with their values, by which the settings that decide a score differ from their preset's."""
    usual, flags = flatten(replace(following(replace(PRESETS[config.preset], recipe=config.recipe)), recipe=None)), []
    for name, value in flatten(config).items():
        if (
            name not in PRACTICAL | {"corpus", "split", "exclude"}
            and usual.get(name, value) != value
            and not (config.steps and name.endswith(".steps"))
        ):
            flags.append(f"--{name.replace('_', '-')} {as_text(value)}")
    return flags
