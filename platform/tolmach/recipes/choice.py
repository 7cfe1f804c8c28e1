"""The tasks of a corpus that `--languages`, `--directions` and `--tasks` choose."""

from collections.abc import Sequence
from dataclasses import replace

from tolmach.config import Config, Run
from tolmach.errors import InputError
from tolmach.manifest import Manifest
from tolmach.modelcard import ModelCard
from tolmach.tasks import Task, find_language, names, parse_task, primary, recognition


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
    present = {replace(task, kind="mt") for task in manifest.all_tasks("st" if manifest.speech else "mt")}
    spoken = {task.source for task in manifest.all_tasks("asr")}
    known = spoken | {language for task in present for language in (task.source, task.target)}
    languages = {find_language(code, known) for code in words(config.languages)} or known
    directions = set()
    for text in words(config.directions):
        typed = parse_task(f"mt:{text.rpartition(':')[2]}")
        directions.add(task := Task("mt", find_language(typed.source, known), find_language(typed.target, known)))
        if task not in present:
            raise InputError(
                f"the corpus has no direction {text}: choose from {' '.join(sorted(t.languages for t in present))}"
            )
    wanted = {Task(kind, t.source, t.target) for t in directions or present if {t.source, t.target} <= languages}
    if kind == "asr":
        wanted = set(map(recognition, ({task.source for task in directions} or spoken) & languages))
    return [task for task in manifest.tasks(kind, split) if task in wanted]


def scorable(
    manifest: Manifest, config: Run, card: ModelCard, heard: ModelCard | None, wanted: Sequence[Task]
) -> list[Task]:
    """The `wanted` tasks; by default, those of the corpus that the model was trained on."""
    kinds = ["st"] if heard else ["mt"] if card.architecture.reads_text else ["st", "asr"]
    present = [task for kind in kinds for task in manifest.tasks(kind, config.scored_split)]
    possible = [t for t in present if card.writes(t.target) and (not heard or heard.writes(t.source))]
    if (
        heard
        and heard.tasks
        and not heard.whisper
        and not (possible := [t for t in possible if f"asr:{t.source}" in heard.tasks])
    ):
        raise InputError(f"--asr recognises none of the sources: it was trained on {' '.join(heard.tasks)}")
    tasks = list(dict.fromkeys(wanted)) or list(filter(card.has_learnt, possible))
    impossible = [task for task in tasks if task not in possible]
    if impossible or not tasks:
        fault = f"cannot score {names(impossible)}" if tasks else "the corpus has no task that the model was trained on"
        choices = f"--tasks can name {names(possible)}" if possible else f"it writes {', '.join(card.languages)} only"
        raise InputError(f"{fault} in the {config.split} split; {choices}")
    return tasks
