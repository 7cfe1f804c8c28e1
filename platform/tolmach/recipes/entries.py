"""What a job is to produce: one system, or the rows of the paper's tables. This needs the corpus's tables alone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tolmach.config import Config, PaperConfig
from tolmach.errors import InputError
from tolmach.manifest import Manifest
from tolmach.presets import PRESETS, changed_flags
from tolmach.recipes.choice import chosen, english, spoken_languages, words
from tolmach.recipes.finetuning import reads_text
from tolmach.recipes.systems import SYSTEMS, System, cascade
from tolmach.tasks import Task, names, recognition

_GROUPS = ("a2e", "e2a", "a2a")
# The paper's name for each row, with its system and, for a multilingual speech model, its size.
PAPER: dict[str, tuple[System, str]] = {
    **{name: (SYSTEMS[name.lower().replace("+", "-")], "") for name in ("ASR", "MT", "MT+Rev", "E-ST", "ST")},
    "C-ST": (cascade(SYSTEMS["asr"], SYSTEMS["mt"]), ""),
    "C-ST+Rev": (cascade(SYSTEMS["asr"], SYSTEMS["mt-rev"]), ""),
    **{f"ASR-{size.upper()}": (SYSTEMS["asr-multi"], size) for size in "ml"},
    **{f"{group.upper()}-MT": (SYSTEMS[f"{group}-mt"], "") for group in _GROUPS},
    **{
        f"ASR-{size.upper()}+{group.upper()}-MT": (cascade(SYSTEMS["asr-multi"], SYSTEMS[f"{group}-mt"]), size)
        for group in _GROUPS
        for size in "ml"
    },
    **{f"{group}-{size}".upper(): (SYSTEMS[group], size) for group in _GROUPS for size in "ml"},
}


@dataclass(frozen=True)
class Entry:
    name: str
    system: System
    config: Config
    trained: list[Task]
    scored: list[Task]
    size: str = ""


class NotCovered(InputError):
    """The corpus has nothing for a system."""


def entry(name: str, manifest: Manifest, config: Config) -> Entry:
    system = cascade(SYSTEMS[config.cascade.asr], SYSTEMS[config.cascade.mt]) if name == "cascade" else SYSTEMS[name]
    if config.with_asr and (system.kind != "st" or name == "cascade"):
        raise InputError(f"--with-asr is for speech translation models, and {name} trains none")
    if system.kind == "mt" and config.temperature != PRESETS[config.preset].temperature:
        raise InputError("--temperature is for speech models: a text model's is --multi-mt.temperature")
    if config.pretrained and name != "cascade" and reads_text(config) != (system.kind == "mt"):
        trained, read = ("text", "speech") if system.kind == "mt" else ("speech", "text")
        raise InputError(f"{name} trains {trained} models, and {config.pretrained} reads {read}")
    return _entry(name, system, manifest, config)


def paper_entries(manifest: Manifest, config: PaperConfig) -> tuple[list[Entry], list[str]]:
    """The rows asked for; or by default all that the corpus allows, and why the others are missing."""
    if config.pretrained:
        raise InputError("the paper's systems start from nothing: give --pretrained to a job of one system")
    entries, skipped = [], []
    for name in _paper_names(config.systems):
        system, size = PAPER[name]
        try:
            entries.append(replace(_entry(name, system, manifest, _sized(config, size)), size=size))
        except NotCovered as error:
            if config.systems:
                raise
            skipped.append(str(error))
    if not entries:
        raise InputError(skipped[0])
    return entries, skipped


def _paper_names(asked: Sequence[str]) -> list[str]:
    typed = {name.lower() for name in words(asked)}
    if unknown := typed - {name.lower() for name in PAPER}:
        raise InputError(f"unknown system {min(unknown)!r}: choose from {' '.join(PAPER)}")
    return [name for name in PAPER if name.lower() in typed or not typed]


def _sized(config: Config, size: str) -> Config:
    """The paper's M and L. `tiny` has one size, so there they are the same model."""
    if not size or config.preset == "tiny":
        return config
    if any(
        re.match(r"--(model\.(width|feed-forward|heads)|(asr|st)\.dropout) ", flag) for flag in changed_flags(config)
    ):
        raise InputError("the paper's M and L rows fix their width and dropout: leave them out with --systems")
    preset = PRESETS[size]
    shape = replace(
        config.model, width=preset.model.width, feed_forward=preset.model.feed_forward, heads=preset.model.heads
    )
    asr, st = replace(config.asr, dropout=preset.asr.dropout), replace(config.st, dropout=preset.st.dropout)
    return replace(config, model=shape, asr=asr, st=st)


def _entry(name: str, system: System, manifest: Manifest, config: Config) -> Entry:
    if system.kind != "mt" and not manifest.speech:
        raise NotCovered(f"{name} needs speech, and corpus {manifest.name} is text alone")
    if system.needs_english and not english(manifest) and not config.pretrained:
        raise NotCovered(f"{name} starts from English ASR, and the corpus has no English speech; e-st does without")
    reversible = {task.reverse.languages for task in manifest.tasks("mt")}

    def covered(split: str) -> list[Task]:
        present = chosen(manifest, config, system.kind, split)
        tasks = [t for t in present if system.covers(t) and (t.languages in reversible or not system.needs_reverse)]
        if not tasks:
            hint = "`tolmach corpus split` makes dev and test sets, given three speakers"
            hint = "a model's labels are no references: add a corpus that has some" if manifest.labelled else hint
            hint = "a direction needs both its languages chosen" if config.languages else hint * (split != "train")
            hint = f"it has them for {names(present)}" if present else hint
            others = f"; {hint}" * bool(hint)
            raise NotCovered(f"corpus {manifest.name} has no {split} rows for {name} ({system.summary}){others}")
        return tasks

    trained = covered("train")
    scored = covered(config.scored_split)
    if not set(scored) & set(trained):
        raise NotCovered(f"no task of {name} has both train and {config.split} rows")
    if config.with_asr and system.kind == "st" and system.name != "cascade":
        held = manifest.tasks("asr", config.scored_split)
        scored += sorted({recognition(task.source) for task in trained} & set(held))
    return Entry(name, system, config, trained, scored)


def languages_heard(entries: Sequence[Entry], manifest: Manifest) -> set[str]:
    """The languages whose speech the entries need."""
    heard = set()
    for each in (each for each in entries if each.system.kind != "mt"):
        heard |= {*spoken_languages(manifest, each.config), *(task.source for task in each.trained)}
        heard |= {start} if each.system.starts_from_english and (start := english(manifest)) else set()
    return heard
