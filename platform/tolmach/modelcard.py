"""What a model's folder says of it. Reading it needs no torch, so a wrong folder or language is refused at once."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from tolmach import artifacts
from tolmach.config import Architecture
from tolmach.errors import InputError, check_format
from tolmach.tasks import Task, find_language, primary, standard

FORMAT = 1
CARD_FILE, PIECES_FILE, SPLITTER_FILE = "config.json", "vocab.json", "sentencepiece.model"
WEIGHTS_FILE, WHISPER_CARD_FILE, GENERATION_FILE = "model.safetensors", "tolmach.json", "generation_config.json"
# All that a model's folder may hold: Tolmach's own files, and then those of Transformers.
FILES = (
    *(WEIGHTS_FILE, PIECES_FILE, SPLITTER_FILE, CARD_FILE, WHISPER_CARD_FILE, GENERATION_FILE),
    *("model-*.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "preprocessor_config.json"),
    *("processor_config.json", "tokenizer.json", "tokenizer_config.json", "merges.txt", "normalizer.json"),
    *("added_tokens.json", "special_tokens_map.json"),
)
_MAX_TOKENS = 1023
_NOT_THERE = "it does not exist. A name on the Hub has its owner, as in openai/whisper-small"
_WHISPER_SPELLINGS = {"nb": "no", "jv": "jw", "fil": "tl"}

Family = Literal["tolmach", "whisper", "wav2vec2"]


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text("utf-8")))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} does not describe a model: {error!r}") from None


def family_of(folder: Path) -> Family:
    if not (path := folder / CARD_FILE).is_file():
        hint = f"; did you mean {folder / 'model'}?" if (folder / "model" / CARD_FILE).is_file() else ""
        if not folder.is_dir():
            why = "`tolmach import-fairseq` makes one of a checkpoint" if folder.exists() else _NOT_THERE
            raise InputError(f"{folder} is not a model's folder: {why}")
        raise InputError(f"{folder} is not a model's folder: it has no {CARD_FILE}{hint}")
    if (family := read_json(path).get("model_type", "tolmach")) not in ("tolmach", "whisper", "wav2vec2"):
        raise InputError(f"{folder} is a {family} model: Tolmach takes its own models, Whisper and wav2vec 2.0")
    return family


@dataclass(frozen=True)
class ModelCard:
    architecture: Architecture
    languages: list[str]  # those that it writes
    sample_rate: int | None  # None: each clip's own
    ctc_tokens: int = 0
    tokens_per_frame: float = 0.4  # 40 characters a second is well past the fastest speech
    extra_tokens: int = 32
    scores_tag: bool = False  # it is from fairseq, and is searched as it was there
    synthetic: bool = False  # trained on the demo corpus
    tasks: list[str] = field(default_factory=list)  # those that it was trained on, if known
    whisper: dict[str, str] | None = None  # if it is one: Whisper's code for each language
    wav2vec2: dict[str, Any] | None = None  # if such an encoder stands in front: its configuration

    @property
    def reads_samples(self) -> bool:
        return bool(self.whisper or self.wav2vec2)

    @property
    def widest(self) -> int:
        return max(self.architecture.width, (self.wav2vec2 or {}).get("hidden_size", 0))

    def language(self, code: str | None) -> str:
        """The model's name for a target language, which may be left out if it has only one."""
        if code is None and len(self.languages) > 1:
            raise InputError(f"say which language to translate into: choose from {', '.join(self.languages)}")
        return self.languages[0] if code is None else find_language(code, self.languages)

    def whisper_code(self, language: str) -> str | None:
        codes, plain = self.whisper or {}, primary(language)
        return codes.get(language) or codes.get(_WHISPER_SPELLINGS.get(plain, plain))

    def writes(self, language: str) -> bool:
        """`language` is spelt as a corpus has it."""
        return language in self.languages or bool(self.whisper_code(language))

    def has_learnt(self, task: Task) -> bool:
        """As far as is known. The published Whisper transcribes its languages, and translates them into English."""
        if self.tasks:
            return task.languages in {each.partition(":")[2] for each in self.tasks}
        if self.whisper:
            return self.writes(task.source) and (task.kind == "asr" or primary(task.target) == "en")
        return task.kind == "st" and self.writes(task.target)

    def knowing(self, languages: Iterable[str]) -> "ModelCard":
        """A Whisper with a code of its own for each language. One that has none gets that of its rarest other one."""
        codes, wanted = dict(self.whisper or {}), sorted(languages, key=lambda code: (code not in self.languages, code))
        found = [self.whisper_code(language) for language in wanted]
        taken = {*found, *(code for language, code in codes.items() if language != code)}
        spare = [code for code in codes.values() if code not in taken]
        for number, (language, code) in enumerate(zip(wanted, found, strict=True)):
            if not code or code in found[:number]:
                if not spare:
                    raise InputError(f"Whisper has no language token left for {language}")
                del codes[code := spare.pop()]
                codes[language] = code
        return replace(self, whisper=codes)

    def token_limit(self, frames: int) -> int:
        """It depends on the clip alone, never on its batch."""
        return min(_MAX_TOKENS, int(self.tokens_per_frame * frames) + self.extra_tokens)

    def save(self, folder: Path) -> None:
        stored = {name: v for name, v in asdict(self).items() if v or name not in ("whisper", "wav2vec2")}
        artifacts.write_json(folder / (WHISPER_CARD_FILE if self.whisper else CARD_FILE), {"format": FORMAT, **stored})

    @classmethod
    def load(cls, folder: Path) -> "ModelCard":
        if (family := family_of(folder)) == "wav2vec2":
            raise InputError(f"{folder} is an encoder alone: a job trains a decoder for it, with --pretrained")
        path = folder / (WHISPER_CARD_FILE if family == "whisper" else CARD_FILE)
        try:
            if not path.exists():
                return cls._of_whisper(folder)
            stored = read_json(path)
            check_format(path, stored.pop("format"), FORMAT)
            return cls(Architecture(**stored.pop("architecture")), **stored)
        except (KeyError, TypeError) as error:
            raise InputError(f"{folder} does not describe a model that Tolmach can use: {error!r}") from None

    @classmethod
    def of_origin(cls, folder: Path) -> "ModelCard | None":
        """That of a model to fine-tune. An encoder alone has none."""
        return None if family_of(folder) == "wav2vec2" else cls.load(folder)

    @classmethod
    def _of_whisper(cls, folder: Path) -> "ModelCard":
        config, generation = read_json(folder / CARD_FILE), read_json(folder / GENERATION_FILE)
        if not (tokens := generation.get("lang_to_id")):
            raise InputError(f"{folder} has no language tokens: use a multilingual Whisper, whose name has no .en")
        codes = [token.strip("<|>") for token in sorted(tokens, key=tokens.get)]  # from the most hours to the fewest
        sizes = ("d_model", "encoder_ffn_dim", "encoder_attention_heads", "encoder_layers", "decoder_layers")
        shape = replace(Architecture(*(config[size] for size in sizes)), convolutions=1, activation="gelu")
        card = cls(shape, sorted(map(standard, codes)), 16_000, whisper={code: code for code in codes})
        return replace(card, tokens_per_frame=0, extra_tokens=config["max_target_positions"] - 1)

    @classmethod
    def of_ensemble(cls, folders: Sequence[Path]) -> "ModelCard":
        """The first model's card, once the others are known to read the same features and write the same tokens."""
        first, *others = cards = [cls.load(folder) for folder in folders]
        if others and any(card.reads_samples for card in cards):
            raise InputError("an ensemble cannot have a Whisper or a wav2vec 2.0 encoder")
        pieces = (
            [json.loads((folder / PIECES_FILE).read_text("utf-8"))["pieces"] for folder in folders] if others else []
        )
        for number, card in enumerate(others, 1):
            if (pieces[number], card.languages, card.sample_rate) != (pieces[0], first.languages, first.sample_rate):
                raise InputError(f"{folders[0]} and {folders[number]} differ in vocabulary or sample rate: no ensemble")
        synthetic, imported = any(card.synthetic for card in cards), all(card.scores_tag for card in cards)
        return replace(first, synthetic=synthetic, scores_tag=imported)
