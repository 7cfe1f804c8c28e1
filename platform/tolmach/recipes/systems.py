"""The paper's systems: which tasks each covers, and which models it makes for them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tolmach.tasks import Task, primary, recognition

if TYPE_CHECKING:  # `tolmach --help` lists the systems, and must not wait for torch
    from tolmach.config import Config
    from tolmach.recipes.models import Models
    from tolmach.stages.describe import Stage


STAGES = ("asr", "st", "mt", "multi_mt")  # as the settings name them


@dataclass(frozen=True)
class Part:
    """One model of a system, with the tasks that it is for."""

    tasks: Sequence[Task]
    model: Stage
    recogniser: Stage | None = None  # in a cascade, it writes the text that `model` translates


@dataclass(frozen=True)
class System:
    name: str
    kind: str
    summary: str
    parts: Callable[[Models, Sequence[Task]], list[Part]]
    covers: Callable[[Task], bool] = lambda task: True
    needs_reverse: bool = False
    needs_english: bool = False
    starts_from_english: bool = False  # where the corpus has it


def _into_english(task: Task) -> bool:
    return primary(task.target) == "en"


def _from_english(task: Task) -> bool:
    return primary(task.source) == "en"


def _each(model: Callable[[Models, Task], Stage]) -> Callable[[Models, Sequence[Task]], list[Part]]:
    return lambda models, tasks: [Part([task], model(models, task)) for task in tasks]


def _multilingual(name: str, kind: str, directions: str, covers: Callable[[Task], bool]) -> System:
    def parts(models: Models, tasks: Sequence[Task]) -> list[Part]:
        make = models.multilingual_st if kind == "st" else models.multilingual_mt
        return [Part(tasks, make(name, tasks))]

    return System(name, kind, f"one {'speech' if kind == 'st' else 'text'} model for {directions}", parts, covers)


def cascade(asr: System, mt: System) -> System:
    """Nothing is trained for a cascade: the recognisers' output goes into the text models."""

    def parts(models: Models, tasks: Sequence[Task]) -> list[Part]:
        heard = asr.parts(models, sorted({recognition(task.source) for task in tasks}))
        found = []
        for translator in mt.parts(models, [replace(task, kind="mt") for task in tasks]):
            for recogniser in heard:
                shared = [replace(t, kind="st") for t in translator.tasks if recognition(t.source) in recogniser.tasks]
                found += [Part(shared, translator.model, recogniser.model)] * bool(shared)
        return found

    summary = "the output of --cascade.asr, translated by --cascade.mt"
    return replace(
        mt, name="cascade", kind="st", summary=summary, parts=parts, starts_from_english=asr.starts_from_english
    )


_GROUPS = {
    "a2a": ("every direction", lambda task: True),
    "a2e": ("the directions into English", _into_english),
    "e2a": ("the directions from English", _from_english),
}
_ASR = System(
    "asr", "asr", "a recogniser for each language", _each(lambda m, t: m.asr(t.source)), starts_from_english=True
)
_MT = System("mt", "mt", "a text model for each direction", _each(lambda m, t: m.mt(t, add_reverse=False)))

SYSTEMS = {
    system.name: system
    for system in (
        *(_multilingual(name, "st", *group) for name, group in _GROUPS.items()),
        System(
            *("st", "st", "a speech model for each direction, from the English ASR encoder"),
            _each(lambda m, t: m.st(t, pretrained=True)),
            needs_english=True,
            starts_from_english=True,
        ),
        System(
            "e-st",
            "st",
            "a speech model for each direction, from nothing",
            _each(lambda m, t: m.st(t, pretrained=False)),
        ),
        _ASR,
        System(
            "asr-multi",
            "asr",
            "one recogniser for every language",
            lambda m, tasks: [Part(tasks, m.multilingual_asr())],
        ),
        _MT,
        System(
            *("mt-rev", "mt", "a text model for each direction, also trained on the reverse one turned round"),
            _each(lambda m, t: m.mt(t, add_reverse=True)),
            needs_reverse=True,
        ),
        *(_multilingual(f"{name}-mt", "mt", *group) for name, group in _GROUPS.items()),
        cascade(_ASR, _MT),
    )
}


def stages_in(name: str, config: Config) -> set[str]:
    """Those of STAGES that a system may train."""
    if name == "cascade":
        return stages_in(config.cascade.asr, config) | stages_in(config.cascade.mt, config)
    if (kind := SYSTEMS[name].kind) != "st":
        return {"multi_mt" if name.endswith("-mt") else kind}
    pretrains = not config.pretrained and (name == "st" or (name in _GROUPS and config.asr_first))
    return {"asr", "st"} if pretrains else {"st"}
