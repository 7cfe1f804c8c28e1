"""Whisper's tokens and prompts. Tolmach fixes the ids of padding and of the end, so two pairs of ids trade places."""

import re
from collections.abc import Iterable
from pathlib import Path

from tolmach import hub
from tolmach.core.search import Rules
from tolmach.core.tokens import EOS, PAD
from tolmach.modelcard import GENERATION_FILE, ModelCard, read_json
from tolmach.pretrained.whisper import Whisper
from tolmach.tasks import primary
from tolmach.vocab import Tokens

_IDEOGRAPH_OR_KANA = re.compile("[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]")
_BREAKS = re.compile(r"[\r\n\v\f\x1c-\x1e\x85\u2028\u2029]+")


def traded(folder: Path) -> dict[int, int]:
    """From Whisper's ids to Tolmach's, and back. Padding takes the place of a token that no text or prompt has."""
    generation = read_json(folder / GENERATION_FILE)
    pairs = {EOS: generation["eos_token_id"], PAD: generation["no_timestamps_token_id"] - 1}
    return pairs | {theirs: ours for ours, theirs in pairs.items()}


class WhisperTokens(Tokens):
    def __init__(self, folder: Path, card: ModelCard) -> None:
        with hub.loading(folder):
            from transformers import AutoTokenizer

            self._splitter = AutoTokenizer.from_pretrained(folder).backend_tokenizer
            self._generation, self._traded, self._card = read_json(folder / GENERATION_FILE), traded(folder), card
        self.tags = {language: self._tag(language) for language in card.languages}
        never, not_first = (
            self._trade(self._generation.get(f"{when}suppress_tokens") or ()) for when in ("", "begin_")
        )
        self.rules = Rules(counts_prompt=False, ends_at_limit=False, stops_early=True, never=never, not_first=not_first)

    def __len__(self) -> int:
        return self._splitter.get_vocab_size()

    def encode(self, text: str) -> list[int]:
        """Whisper begins with a space, except in Chinese and Japanese, and cannot begin with a space alone."""
        spaced = self._split(f" {text}")
        if _IDEOGRAPH_OR_KANA.match(text) or spaced[0] in self.rules.not_first:
            return self._split(text)
        return spaced

    def fits(self, text: str) -> bool:
        """A token is one byte or more."""
        room = self._card.extra_tokens - Whisper.prompt_length
        return len(text.encode()) < room or len(self.encode(text)) <= room

    def decode(self, tokens: Iterable[int]) -> str:
        text = self._splitter.decode([token for token in self._trade(tokens) if token < self._traded[EOS]])
        return _BREAKS.sub(" ", text).strip()

    def prompt(self, target: str, source: str | None = None) -> list[int]:
        """Whisper translates only into English. For any other target, it is told to transcribe that language."""
        translates = source and primary(target) == "en" != primary(source)
        task = self._generation["task_to_id"]["translate" if translates else "transcribe"]
        language = self._tag(source if source and translates else target)
        return [self._generation["decoder_start_token_id"], language, task, self._generation["no_timestamps_token_id"]]

    def _tag(self, language: str) -> int:
        return self._generation["lang_to_id"][f"<|{self._card.whisper_code(language)}|>"]

    def _split(self, text: str) -> list[int]:
        """Unlike the tokeniser's own way, this leaves text that looks like a special token as text."""
        words = self._splitter.pre_tokenizer.pre_tokenize_str(text)
        return self._trade(token.id for word, _ in words for token in self._splitter.model.tokenize(word))

    def _trade(self, tokens: Iterable[int]) -> list[int]:
        return [self._traded.get(token, token) for token in tokens]
