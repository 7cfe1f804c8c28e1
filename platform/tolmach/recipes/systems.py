"""The systems that a job can train."""

from collections.abc import Callable
from dataclasses import dataclass

from tolmach.tasks import Task, primary


@dataclass(frozen=True)
class System:
    name: str
    summary: str
    covers: Callable[[Task], bool]


SYSTEMS = {
    system.name: system
    for system in (
        System("a2a", "one model for every direction", lambda task: True),
        System("a2e", "one model for the directions into English", lambda task: primary(task.target) == "en"),
        System("e2a", "one model for the directions from English", lambda task: primary(task.source) == "en"),
    )
}
