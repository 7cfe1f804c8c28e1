"""The tasks of a corpus that `--languages` and `--directions` choose."""

from collections.abc import Sequence

from tolmach.config import Config
from tolmach.errors import InputError
from tolmach.manifest import SPLITS, Manifest
from tolmach.tasks import Task, find_language, parse_task, primary, recognition


def words(typed: Sequence[str]) -> list[str]:
    """A flag's values, whether spaces or commas stand between them."""
    return " ".join(typed).replace(",", " ").split()


def english(manifest: Manifest) -> str | None:
    """The corpus's code for English, if it has English speech to train on."""
    return next((task.source for task in manifest.tasks("asr") if primary(task.source) == "en"), None)


def spoken_languages(manifest: Manifest, config: Config) -> list[str]:
    return [task.source for task in chosen(manifest, config, "asr", "train")]


def chosen(manifest: Manifest, config: Config, kind: str, split: str) -> list[Task]:
    """The tasks of a kind that have rows in a split. A direction is chosen if both its languages are."""
    present = {task for name in SPLITS for task in manifest.tasks("mt", name)}
    known = {language for task in present for language in (task.source, task.target)}
    languages = {find_language(code, known) for code in words(config.languages)} or known
    directions = set()
    for text in words(config.directions):
        typed = parse_task(f"mt:{text.rpartition(':')[2]}")
        directions.add(task := Task("mt", find_language(typed.source, known), find_language(typed.target, known)))
        if task not in present:
            raise InputError(
                f"the corpus has no direction {text}: choose from {' '.join(sorted(t.languages for t in present))}"
            )
    directions = directions or present
    wanted = {Task(kind, t.source, t.target) for t in directions if {t.source, t.target} <= languages}
    if kind == "asr":
        wanted = {recognition(task.source) for task in directions if task.source in languages}
    return [task for task in manifest.tasks(kind, split) if task in wanted]
