"""What a model is asked to do, and the language codes that say so."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from tolmach.errors import InputError

_CODE = r"[a-z]{2,3}(?:[-_][a-z0-9]{2,8})?"
PAIR = rf"(?P<source>{_CODE}?)_(?P<target>{_CODE})"  # in a file's name

_WITH_REGION = {"zh-CN", "zh-HK", "zh-TW", "sv-SE", "fy-NL", "ga-IE", "hy-AM", "nb-NO", "nn-NO", "ne-NP", "pa-IN"}
_USUAL_REGION = {code[:2]: code for code in _WITH_REGION - {"zh-HK", "zh-TW"}}


@dataclass(frozen=True, order=True)
class Task:
    """Written `st:fr-en` for speech translation, `asr:fr` for recognition and `mt:fr-en` for text translation."""

    kind: str
    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.kind}:{self.languages}"

    @property
    def languages(self) -> str:
        return self.source if self.kind == "asr" else f"{self.source}-{self.target}"

    @property
    def reverse(self) -> "Task":
        return Task(self.kind, self.target, self.source)


def recognition(language: str) -> Task:
    return Task("asr", language, language)


def names(tasks: Iterable[Task]) -> str:
    return " ".join(map(str, tasks))


def parse_task(text: str) -> Task:
    """Read a task in any letter case, finding where `zh-CN-en` divides."""
    kind, _, languages = text.strip().partition(":")
    kind, parts = kind.lower(), re.split("[-_]", languages)
    if kind == "asr" and len(parts) <= 2 and _is_language(parts):
        return recognition(canonical(languages))
    cuts = [cut for cut in range(1, len(parts)) if _is_language(parts[:cut]) and _is_language(parts[cut:])]
    if kind not in ("st", "mt") or len(cuts) != 1:
        raise InputError(f"cannot read the task {text!r}: write it like st:fr-en, mt:en-zh-CN or asr:fr")
    return Task(kind, canonical("-".join(parts[: cuts[0]])), canonical("-".join(parts[cuts[0] :])))


def _is_language(parts: list[str]) -> bool:
    """A region is told from a second language by its capitals or its length, or because Common Voice has it."""
    code = "-".join(parts)
    regional = re.fullmatch(r"[a-z]{2,3}-([A-Z]{2}|[0-9]{3}|[A-Za-z0-9]{4,8})", code) or canonical(code) in _WITH_REGION
    return bool(regional or re.fullmatch("[A-Za-z]{2,3}", code))


def canonical(code: str) -> str:
    """Spell a language code as Common Voice does: `ZH_cn` becomes `zh-CN`."""
    language, *rest = code.strip().replace("_", "-").split("-")
    return "-".join([language.lower(), *(part.upper() if len(part) == 2 else part.lower() for part in rest)])


def standard(code: str) -> str:
    """Also add the region that Common Voice takes for granted: `zh` becomes `zh-CN`."""
    return _USUAL_REGION.get(code := canonical(code), code)


def is_code(text: str) -> bool:
    return bool(re.fullmatch(r"[a-z]{2,3}([-_][a-z0-9]{2,8}){0,2}", text, re.IGNORECASE))


def primary(code: str) -> str:
    """The language without its region: `zh` for `zh-CN`."""
    return canonical(code).split("-")[0]


def is_unspaced(code: str) -> bool:
    """Whether this is Chinese or Japanese, which the paper counts in characters rather than words."""
    return primary(code) in ("zh", "zho", "cmn", "yue", "ja", "jpn")


def find_language(code: str, known: Iterable[str]) -> str:
    """The one known language that `code` names, in any letter case; a region may be left out."""
    known = sorted(known)
    exact = [language for language in known if canonical(language) == canonical(code)]
    usual = [language for language in known if standard(language) == standard(code)]
    matches = exact or usual or [language for language in known if primary(language) == canonical(code)]
    if len(matches) != 1:
        raise InputError(f"{'ambiguous' if matches else 'unknown'} language {code!r}: choose from {', '.join(known)}")
    return matches[0]
