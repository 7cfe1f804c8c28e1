"""Text to token ids and back, without changing a character."""

import abc
import io
import json
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import sentencepiece
from numpy.typing import NDArray

from tolmach import artifacts
from tolmach.config import Subwords
from tolmach.core.tokens import BLANK, EOS, PAD, RESERVED, UNK
from tolmach.errors import InputError, check_format
from tolmach.modelcard import PIECES_FILE, SPLITTER_FILE

FORMAT = 1
_TAG = "<lang:{}>"
_SPACE = "▁"
_PRIVATE = 0xF0000


class Tokens(abc.ABC):
    """Any model's vocabulary. Its padding is PAD, and its texts end in EOS."""

    tags: dict[str, int]  # for each language

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def encode(self, text: str) -> list[int]: ...

    @abc.abstractmethod
    def decode(self, tokens: Iterable[int]) -> str: ...

    def prompt(self, target: str, source: str | None = None) -> list[int]:
        """The tokens that come before a text in the language `target`."""
        return [EOS, self.tags[target]] if self.tags else [EOS]

    def source(self, text: str) -> NDArray[np.int64]:
        """What a text model's encoder reads."""
        return np.array([*self.encode(text), EOS])


class Vocabulary(Tokens):
    """`pieces` lists the tokens by id; `splitter` is the SentencePiece model that cuts text into them."""

    def __init__(self, pieces: Sequence[str], splitter: bytes) -> None:
        self.pieces, self._model = list(pieces), splitter
        self._splitter = sentencepiece.SentencePieceProcessor(model_proto=splitter)
        self._ids = {piece: number for number, piece in enumerate(pieces)}
        opening, closing = _TAG.split("{}")
        self.tags = {p[len(opening) : -len(closing)]: n for p, n in self._ids.items() if p.startswith(opening)}
        # Characters that were added later pass the splitter as private ones, which fairseq's would not normalise.
        added = [p for p in pieces if len(p) == 1 and self._splitter.is_unknown(self._splitter.piece_to_id(p))]
        self._disguises = {ord(character): _PRIVATE + number for number, character in enumerate(added)}
        self._ids |= {character.translate(self._disguises): self._ids[character] for character in added}
        self._silent = {*range(len(RESERVED)), *self.tags.values()}

    def __len__(self) -> int:
        return len(self.pieces)

    def encode(self, text: str) -> list[int]:
        pieces = self._splitter.encode(text.translate(self._disguises) if self._disguises else text, out_type=str)
        # The splitter gives a run of characters that it lacks as one piece.
        parts = (part for p in pieces for part in ([p] if p in self._ids or not self._ids.keys() & {*p} else p))
        return [self._ids.get(part, UNK) for part in parts]

    def extended(self, sentences: Iterable[str], languages: Iterable[str]) -> "Vocabulary":
        """With the tags and the characters that it lacks, after those that it has."""
        characters = {character for sentence in sentences for character in sentence} - {" "}
        wanted = [*map(_TAG.format, sorted(languages)), *sorted(characters)]
        return Vocabulary([*self.pieces, *(piece for piece in wanted if piece not in self._ids)], self._model)

    def decode(self, tokens: Iterable[int]) -> str:
        text = "".join(self.pieces[token] for token in tokens if token not in self._silent)
        return text.replace(_SPACE, " ").strip(" ")

    def save(self, folder: Path) -> None:
        artifacts.write_json(folder / PIECES_FILE, {"format": FORMAT, "pieces": self.pieces})
        with artifacts.replacing(folder / SPLITTER_FILE) as scratch:
            scratch.write_bytes(self._model)

    @classmethod
    def load(cls, folder: Path) -> "Vocabulary":
        try:
            stored = json.loads((folder / PIECES_FILE).read_text("utf-8"))
            check_format(folder / PIECES_FILE, stored["format"], FORMAT)
            return cls(stored["pieces"], (folder / SPLITTER_FILE).read_bytes())
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, RuntimeError):
            raise InputError(f"the vocabulary in {folder} is damaged") from None

    @classmethod
    def learn(cls, sentences: Sequence[str], languages: Iterable[str], settings: Subwords) -> "Vocabulary":
        """A vocabulary with a tag for each language and every character of the sentences."""
        tags = [_TAG.format(language) for language in sorted(languages)]
        characters: set[str] = set()
        for sentence in sentences:
            characters.update(sentence)
        fewest = len(RESERVED) + len(tags) + len(characters - {" "} | {_SPACE})
        keeps_apart = settings.kind == "bpe" and not settings.merge_ideographs
        apart = {c for c in characters if keeps_apart and unicodedata.name(c, "").startswith("CJK UNIFIED")}
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=model,
            model_type=settings.kind,
            vocab_size=max(fewest, settings.size) if settings.kind == "bpe" else fewest,
            hard_vocab_limit=False,
            character_coverage=1.0,
            # Coverage is counted in floating point, which rounds away the rarest characters of a large text.
            required_chars="".join(sorted(characters - apart - {" "})),
            normalization_rule_name="identity",  # the default, NFKC, rewrites Chinese and Japanese punctuation
            control_symbols=tags,
            user_defined_symbols=sorted(apart),
            bos_id=BLANK,
            pad_id=PAD,
            eos_id=EOS,
            unk_id=UNK,
            minloglevel=2,
        )
        splitter = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
        return cls([splitter.id_to_piece(number) for number in range(len(splitter))], model.getvalue())
