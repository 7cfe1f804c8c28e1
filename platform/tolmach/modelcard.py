"""A saved model's `config.json`. Reading it needs no torch, so a wrong folder or language is refused at once."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from tolmach import artifacts
from tolmach.config import Architecture
from tolmach.errors import InputError, check_format
from tolmach.tasks import find_language

FORMAT = 1
CARD_FILE, PIECES_FILE, SPLITTER_FILE = "config.json", "vocab.json", "sentencepiece.model"
_MAX_TOKENS = 1023


@dataclass(frozen=True)
class ModelCard:
    architecture: Architecture
    languages: list[str]  # those that it writes
    sample_rate: int | None  # None: each clip's own
    ctc_tokens: int = 0
    tokens_per_frame: float = 0.4  # 40 characters a second is well past the fastest speech
    extra_tokens: int = 32
    scores_tag: bool = False
    synthetic: bool = False  # trained on the demo corpus
    tasks: list[str] = field(default_factory=list)  # those that it was trained on, if known

    def language(self, code: str | None) -> str:
        """The model's name for a target language, which may be left out if it has only one."""
        if code is None and len(self.languages) > 1:
            raise InputError(f"say which language to translate into: choose from {', '.join(self.languages)}")
        return self.languages[0] if code is None else find_language(code, self.languages)

    def token_limit(self, frames: int) -> int:
        """It depends on the clip alone, never on its batch."""
        return min(_MAX_TOKENS, int(self.tokens_per_frame * frames) + self.extra_tokens)

    def save(self, folder: Path) -> None:
        artifacts.write_json(folder / CARD_FILE, {"format": FORMAT, **asdict(self)})

    @classmethod
    def load(cls, folder: Path) -> "ModelCard":
        path = folder / CARD_FILE
        if not path.is_file():
            hint = f"; did you mean {folder / 'model'}?" if (folder / "model" / CARD_FILE).is_file() else ""
            raise InputError(f"{folder} is not a model's folder: it has no {CARD_FILE}{hint}")
        try:
            stored = json.loads(path.read_text("utf-8"))
            check_format(path, stored.pop("format"), FORMAT)
            return cls(**stored | {"architecture": Architecture(**stored["architecture"])})
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError(f"{path} does not describe a Tolmach model: {error!r}") from None

    @classmethod
    def of_ensemble(cls, folders: Sequence[Path]) -> "ModelCard":
        """The first model's card, once the others are known to read the same features and write the same tokens."""
        first, *others = cards = [cls.load(folder) for folder in folders]
        pieces = (
            [json.loads((folder / PIECES_FILE).read_text("utf-8"))["pieces"] for folder in folders] if others else []
        )
        for number, card in enumerate(others, 1):
            if (pieces[number], card.languages, card.sample_rate) != (pieces[0], first.languages, first.sample_rate):
                raise InputError(f"{folders[0]} and {folders[number]} differ in vocabulary or sample rate: no ensemble")
        return replace(first, synthetic=any(card.synthetic for card in cards))
