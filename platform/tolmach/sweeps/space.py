"""From a sweep's flags to its trials. This needs no corpus, so a mistake is refused at once."""

import difflib
import itertools
import math
import random
import typing
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from tolmach.checks import check_ranges
from tolmach.config import PRACTICAL, Config, Pretraining, SweepConfig, flatten
from tolmach.errors import InputError
from tolmach.recipes.systems import SYSTEMS

MAX_TRIALS = 1000
_LONGEST_NAME = 150
_OF_TEXT = ("mt.", "multi_mt.", "search.", "steps", "precision")
_FIXED = PRACTICAL | {"corpus", "exclude", "split", "languages", "directions", "preset", "dry_run", "with_asr"}
_FIXED |= {"recipe", "pretrained"}  # they set the defaults of others
_TRUTH = {"true": True, "false": False}

# Each setting's values for `tiny`, and for the paper's presets.
_T = {"temperature": ("1,2,5", "1,2,5")}
_WIDTH = {"model.width": ("32,64,96", "256,512,1024")}
_VOCABULARY = {"vocab.size": ("150,400,900", "8000,16000,32000")}
SWEEPS = {
    "temperature": _T,
    "d_model": _WIDTH,
    "vocab_size": _VOCABULARY,
    "joint": _T | _WIDTH | _VOCABULARY,
    "custom": {},
}
JOINT_TRIALS = 8


@dataclass(frozen=True)
class Trial:
    values: Mapping[str, Any]  # of the settings that vary
    seed: int
    config: Config  # it scores on dev

    @property
    def setting(self) -> str:
        return " ".join(
            f"{name}={value:.12g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in self.values.items()
        )

    @property
    def name(self) -> str:
        return f"{self.setting} seed={self.seed}".strip()

    @property
    def folder(self) -> str:
        name = self.name.replace(" ", ",")
        return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}-{zlib.crc32(name.encode()):08x}"


@dataclass(frozen=True)
class _Range:
    low: Any
    high: Any

    def draw(self, rng: random.Random) -> Any:
        """Evenly in the logarithm, if the ends are ten times apart."""
        if 0 < 10 * self.low <= self.high:
            value = math.exp(rng.uniform(math.log(self.low), math.log(self.high)))
        else:
            value = rng.uniform(self.low, self.high)
        return round(value) if isinstance(self.low, int) else float(f"{value:.3g}")


def trials_of(sweep: str, config: SweepConfig) -> list[Trial]:
    """All settings with the first seed come first, so that an unfinished sweep has the whole picture."""
    check_ranges(config)
    if config.system not in SYSTEMS:
        raise InputError(f"--system is {config.system!r}: choose from {', '.join(SYSTEMS)}")
    typed = {name: values[config.preset != "tiny"] for name, values in SWEEPS[sweep].items()} | _typed(config.vary)
    if not typed and len(config.seeds) < 2:
        raise InputError("name what to sweep, such as --vary st.dropout=0,0.1 or --seeds 1 2 3")
    base = _base(config, typed)
    axes = {name: _axis(base, name, text) for name, text in typed.items()}
    if SYSTEMS[config.system].kind == "mt" and (unused := [name for name in axes if not name.startswith(_OF_TEXT)]):
        raise InputError(f"{unused[0]} is a speech model's: sweep a text model's mt. or multi_mt. settings, by --vary")
    count = config.trials or (JOINT_TRIALS if sweep == "joint" and config.trials is None else 0)
    if config.early_stop and not count:
        raise InputError(
            "--early-stop is for a random search, with --trials; an ablation trains every trial to its end"
        )
    seeds = list(dict.fromkeys(config.seeds)) or [config.seed]
    grid = math.prod(len(axis) if isinstance(axis, list) else math.inf for axis in axes.values())
    if not count and math.isinf(grid):
        raise InputError("a range needs --trials, the number of settings to draw")
    if min(count or grid, grid) * len(seeds) > MAX_TRIALS:
        raise InputError(f"that makes over {MAX_TRIALS:,} trials: draw fewer with --trials")
    lists = [axis for axis in axes.values() if isinstance(axis, list)]
    chosen = (
        _drawn(axes, count, config.seed)
        if 0 < count < grid
        else [dict(zip(axes, row, strict=True)) for row in itertools.product(*lists)]
    )
    return [Trial(values, seed, _changed(base, {**values, "seed": seed})) for seed in seeds for values in chosen]


def _typed(flags: Sequence[str]) -> dict[str, str]:
    found = {}
    for flag in flags:
        name, _, values = flag.partition("=")
        if not values.strip(", ") or (name := name.strip().lower().replace("-", "_")) in found:
            raise InputError(
                f"--vary has {flag!r}: name each setting once, like temperature=1,2,5 or st.dropout=0..0.3"
            )
        found[name] = values
    return found


def _base(config: SweepConfig, varied: Mapping[str, str]) -> Config:
    """T and the vocabulary vary for translation alone, so that all trials of a width start from one ASR encoder."""
    base = replace(Config(**{field.name: getattr(config, field.name) for field in fields(Config)}), split="dev")
    if SYSTEMS[config.system].kind == "st" and config.system != "cascade":
        own = Pretraining(base.temperature, base.vocab.kind, base.vocab.size)
        given = {name: value for name, value in vars(base.pretraining).items() if value is not None}
        base = replace(base, pretraining=replace(own, **given))
    return _changed(base, {"vocab.kind": "bpe"}) if "vocab.size" in varied else base


def _axis(base: Config, name: str, text: str) -> list[Any] | _Range:
    known = flatten(base).keys() - _FIXED - {"seed"}
    if name not in known:
        near = "--seeds" if name == "seed" else " or ".join(difflib.get_close_matches(name, known, 2))
        fault = "cannot be swept, as trials could not be compared" if name in _FIXED else "is no setting to sweep"
        raise InputError(f"--vary: {name} {fault}" + f"; did you mean {near}?" * bool(near and name not in _FIXED))
    if base.steps and name.endswith(".steps"):
        raise InputError(f"--steps would replace every value of {name}: leave it out")
    *path, last = name.split(".")
    owner: Any = base
    for part in path:
        owner = getattr(owner, part)
    kind = typing.get_type_hints(type(owner))[last]
    if ".." in text:
        low, high = (_value(name, kind, end) for end in text.split("..", 1))
        if isinstance(low, str | bool) or not low < high:
            raise InputError(f"--vary: {name}={text} is no range from a lower number to a higher")
        return _Range(low, high)
    return list(dict.fromkeys(_value(name, kind, word) for word in text.split(",") if word.strip()))


def _value(name: str, kind: Any, word: str) -> Any:
    word = word.strip().lower()
    while typing.get_args(kind) and typing.get_origin(kind) is not Literal:  # without its None
        kind = typing.get_args(kind)[0]
    choices = _TRUTH if kind is bool else {choice: choice for choice in typing.get_args(kind)}
    try:
        value = choices[word] if choices else kind(word)
    except (KeyError, ValueError):
        value = math.nan
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(
            f"--vary: {name} cannot be {word!r}; it takes {' or '.join(choices) or f'numbers of type {kind.__name__}'}"
        )
    return value


def _drawn(axes: Mapping[str, list[Any] | _Range], count: int, seed: int) -> list[dict[str, Any]]:
    """Distinct settings. Asking for more gives the same ones first, so a search can be extended."""
    rng, found = random.Random(seed), dict[tuple[Any, ...], None]()
    for _ in range(100 * count):
        if len(found) < count:
            found[tuple(rng.choice(axis) if isinstance(axis, list) else axis.draw(rng) for axis in axes.values())] = (
                None
            )
    return [dict(zip(axes, row, strict=True)) for row in found]


def _changed(settings: Any, values: Mapping[str, Any]) -> Any:
    for name, value in values.items():
        first, _, rest = name.partition(".")
        settings = replace(settings, **{first: _changed(getattr(settings, first), {rest: value}) if rest else value})
    return settings
