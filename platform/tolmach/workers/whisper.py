"""Translate with a Whisper, which must be told the spoken language and hears 30 seconds at a time."""

import functools
import itertools
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tolmach import audio
from tolmach.config import Search
from tolmach.core.memory import Memory
from tolmach.core.model import Encoded
from tolmach.core.search import Rules
from tolmach.longform.cutting import Cutting
from tolmach.longform.pauses import cut
from tolmach.pretrained.whisper import FRAMES, STATES
from tolmach.pretrained.whisper_text import WhisperTokens
from tolmach.tasks import is_unspaced, parse_task, primary
from tolmach.workers.translate import Translation, Translator

_BYTES_ON_CPU = 2**31  # of a search's keys and values
_MOST_ON_CPU, _MOST_ON_GPU = 16, 256  # clips in a search


class WhisperTranslator(Translator):
    vocabulary: WhisperTokens

    def decode(
        self,
        features: Sequence[NDArray[Any]],
        languages: Sequence[Sequence[str]],
        search: Search,
        spoken: Sequence[str | None] = (),
    ) -> list[list[Translation]]:
        """A longer clip is cut at its pauses. Transformers would drop all after the first 30 seconds."""
        parts = list(map(_windows, features))
        owners = [clip for clip, some in enumerate(parts) for _ in some]
        found = iter(
            super().decode(
                [part for some in parts for part in some],
                [languages[clip] for clip in owners],
                search,
                [spoken[clip] for clip in owners if spoken],
            )
        )
        return [
            [_joined([row[number] for row in rows], language) for number, language in enumerate(wanted)]
            for rows, wanted in zip(
                (list(itertools.islice(found, len(some))) for some in parts), languages, strict=True
            )
        ]

    @property
    def clips_at_once(self) -> int:
        return 4 * self._clips_in_search

    @property
    def _rules(self) -> Rules:
        return self.vocabulary.rules

    def _sizes(self, features: Sequence[NDArray[Any]], beam: int) -> tuple[NDArray[np.int64], int]:
        return np.full(len(features), FRAMES), FRAMES * max(1, self._clips_in_search * 5 // max(5, beam))

    @functools.cached_property
    def _clips_in_search(self) -> int:
        shape, device = self.card.architecture, self.models[0].device
        on_gpu, each = device.type == "cuda", 2 * 4 * shape.decoder_layers * shape.width * (STATES + 5 * 448)
        room = torch.cuda.mem_get_info(device)[0] // 4 if on_gpu else _BYTES_ON_CPU
        return max(1, min(room // each, _MOST_ON_GPU if on_gpu else _MOST_ON_CPU))

    def _prompt(self, target: str, source: str | None) -> list[int]:
        if source and not self.card.tasks and primary(target) not in ("en", primary(source)):
            _warn_of(target)
        return super()._prompt(target, source)

    def _sources(self, heard: Encoded, spoken: Sequence[str | None]) -> Sequence[str | None]:
        """Where it is not given, or Whisper lacks it: the likeliest of those that it has learnt to put into English."""
        if all(known := [language and self.card.writes(language) for language in spoken]):
            return spoken
        learnt = {task.source for task in map(parse_task, self.card.tasks) if primary(task.target) == "en"}
        choices, clips = sorted(learnt or self.card.languages), torch.arange(len(spoken), device=heard.states.device)
        prompts = clips.new_tensor([self.vocabulary.prompt(language) for language in choices])
        first = Memory(self.models[0].decoder, heard, clips, 1).next(prompts[:1, :1].expand(len(clips), 1))
        guesses = first[:, 0, prompts[:, 1]].argmax(1).tolist()
        return [given if sure else choices[guess] for given, sure, guess in zip(spoken, known, guesses, strict=True)]


@functools.cache
def _warn_of(target: str) -> None:
    """It is no error, since Whisper's guess at a short clip's language is often wrong."""
    said = f"note: some speech seems not to be in {target}, and the published Whisper translates into English alone"
    logging.getLogger(__name__).warning(said)


def _windows(clip: NDArray[Any]) -> list[NDArray[Any]]:
    if len(clip) <= FRAMES:
        return [clip]
    pieces = cut([clip.flatten()], audio.RATE, Cutting(longest=FRAMES / 100))
    return [audio.samples(wave, audio.RATE) for *_, wave in pieces]


def _joined(parts: Sequence[Translation], language: str) -> Translation:
    text = ("" if is_unspaced(language) else " ").join(part.text for part in parts if part.text)
    return Translation(text, min((part.score for part in parts), default=0.0), any(part.cut for part in parts))
