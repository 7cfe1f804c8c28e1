"""Notice output in the wrong writing system."""

import functools
import unicodedata
from collections import Counter
from collections.abc import Sequence

_JAPANESE_OR_CHINESE = {"CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA"}
_USUAL_SHARE = 0.2  # of the references' letters; names in another script stay under it


@functools.cache
def _script(character: str) -> str:
    """A letter's Unicode name starts with its script. What is not a letter has none."""
    if not character.isalpha():
        return ""
    name = unicodedata.name(unicodedata.normalize("NFKC", character)[0], "UNNAMED").split()[0]
    return "CJK" if name in _JAPANESE_OR_CHINESE else name


def scripts(text: str) -> Counter[str]:
    """The number of letters in each script, where Chinese characters and kana are `CJK`."""
    return Counter(filter(None, map(_script, text)))


def usual_scripts(sentences: Sequence[str], sample: int) -> set[str]:
    """Those that an even sample of about so many sentences mostly uses."""
    overall = scripts("".join(sentences[:: len(sentences) // sample + 1]))
    return {script for script, letters in overall.items() if letters >= _USUAL_SHARE * overall.total()}


def wrong_script(hypotheses: Sequence[str], references: Sequence[str]) -> list[bool]:
    """Whether most of a hypothesis's letters are in scripts that neither its reference nor the others mostly use."""
    usual = usual_scripts(references, 1000)

    def is_wrong(hypothesis: str, reference: str) -> bool:
        letters = scripts(hypothesis)
        unusual = letters.keys() - usual
        return bool(unusual) and 2 * sum(letters[s] for s in unusual - scripts(reference).keys()) > letters.total()

    return [is_wrong(*pair) for pair in zip(hypotheses, references, strict=True)]
