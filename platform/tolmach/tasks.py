"""What a model is asked to do, and the language codes that say so."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from tolmach.errors import InputError


@dataclass(frozen=True, order=True)
class Task:
    """Speech translation, written `st:fr-en`, or recognition, written `asr:fr`."""

    kind: Literal["asr", "st"]
    source: str
    target: str

    def __str__(self) -> str:
        return f"asr:{self.source}" if self.kind == "asr" else f"{self.kind}:{self.source}-{self.target}"


def canonical(code: str) -> str:
    """Spell a language code as Common Voice does: `ZH_cn` becomes `zh-CN`."""
    language, *rest = code.strip().replace("_", "-").split("-")
    return "-".join([language.lower(), *(part.upper() if len(part) == 2 else part.lower() for part in rest)])


def primary(code: str) -> str:
    """The language without its region: `zh` for `zh-CN`."""
    return canonical(code).split("-")[0]


def is_unspaced(code: str) -> bool:
    """Whether the paper counts this language in characters rather than words."""
    return primary(code) in ("zh", "ja")


def find_language(code: str, known: Iterable[str]) -> str:
    """The one known language that `code` names, in any letter case; a region may be left out."""
    known = sorted(known)
    exact = [language for language in known if canonical(language) == canonical(code)]
    matches = exact or [language for language in known if primary(language) == canonical(code)]
    if len(matches) != 1:
        raise InputError(f"{'ambiguous' if matches else 'unknown'} language {code!r}: choose from {', '.join(known)}")
    return matches[0]
