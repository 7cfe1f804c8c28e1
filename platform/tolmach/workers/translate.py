"""Translate with a saved model."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from tolmach import audio as sound
from tolmach.checks import check_ranges
from tolmach.config import Search
from tolmach.core.model import Model
from tolmach.core.sampler import passes
from tolmach.core.search import Request, beam_search
from tolmach.core.tokens import EOS
from tolmach.corpus.text import normalise
from tolmach.errors import InputError
from tolmach.modelcard import ModelCard
from tolmach.saved import load_model
from tolmach.scoring.script import scripts
from tolmach.vocab import Vocabulary

Audio = str | os.PathLike[str] | NDArray[Any] | torch.Tensor

MAX_SENTENCE_CHARACTERS = 2000
_SHORTEST_COUNTED = 150  # frames: below this, the logits and not the input take the memory
_FRAME_BEAMS_ON_CPU, _FRAME_BEAMS_ON_GPU = 100_000, 5_000_000


class Translation(NamedTuple):
    text: str
    score: float
    cut: bool  # ended by the length limit


class Translator:
    """A model or an ensemble. It decodes in fp32, where a clip's text does not depend on its batch."""

    def __init__(self, card: ModelCard, vocabulary: Vocabulary, models: Sequence[Model]) -> None:
        self.card, self.vocabulary, self.models = card, vocabulary, models

    @classmethod
    def load(cls, folders: Sequence[Path], device: str | None = None) -> "Translator":
        card, device = ModelCard.of_ensemble(folders), device or ("cuda" if torch.cuda.is_available() else "cpu")
        return cls(card, Vocabulary.load(folders[0]), [load_model(folder).to(device) for folder in folders])

    @property
    def languages(self) -> list[str]:
        """The languages that the model writes."""
        return list(self.card.languages)

    @overload
    def translate(self, audio: Audio, to: str | None = ..., *, beam: int = ..., rate: int | None = ...) -> str: ...
    @overload
    def translate(
        self, audio: list[Any], to: str | None = ..., *, beam: int = ..., rate: int | None = ...
    ) -> list[str]: ...
    def translate(
        self, audio: Audio | Sequence[Audio], to: str | None = None, *, beam: int = Search.beam, rate: int | None = None
    ) -> str | list[str]:
        """The text of a clip in the language `to`, or a list of texts for a list of clips.

        A clip is a path, or an array of samples at `rate`: floats from -1 to 1 or 16-bit integers, mono or not.
        A text model takes sentences instead.
        """
        if isinstance(audio, str | os.PathLike | np.ndarray | torch.Tensor):
            return next(self.stream([audio], to, beam=beam, rate=rate))
        return list(self.stream(audio, to, beam=beam, rate=rate))

    def stream(
        self, clips: Iterable[Audio], to: str | None = None, *, beam: int = Search.beam, rate: int | None = None
    ) -> Iterator[str]:
        """The texts of any number of clips, in order and in bounded memory."""
        language, search, remaining = self.card.language(to), Search(beam), iter(clips)
        check_ranges(search)
        while chunk := [self._features(clip, rate) for clip in itertools.islice(remaining, self.clips_at_once)]:
            yield from (found[0].text for found in self.decode(chunk, [[language]] * len(chunk), search))

    @torch.inference_mode()
    def decode(
        self, features: Sequence[NDArray[Any]], languages: Sequence[Sequence[str]], search: Search
    ) -> list[list[Translation]]:
        """Translate each clip into each of its languages, encoding it once."""
        frames, room = np.array([len(clip) for clip in features]), self._frame_beams // max(5, search.beam)
        found: dict[tuple[int, str], Translation] = {}
        for clips in passes(np.argsort(frames, kind="stable"), frames, room):
            heard = [(model.decoder, model.hear([features[clip] for clip in clips])) for model in self.models]
            wanted = [(row, language) for row, clip in enumerate(clips) for language in dict.fromkeys(languages[clip])]
            limits = [self.card.token_limit(frames[clip]) for clip in clips]
            size = max(1, room // max(_SHORTEST_COUNTED, frames[clips[-1]]))
            for start in range(0, len(wanted), size):
                part = wanted[start : start + size]
                requests = [Request(row, self._prompt(language), limits[row]) for row, language in part]
                best = beam_search(heard, requests, search, self.card.scores_tag)
                for (row, language), (tokens, score, cut) in zip(part, best, strict=True):
                    found[clips[row], language] = Translation(self.vocabulary.decode(tokens), score, cut)
        return [[found[clip, language] for language in targets] for clip, targets in enumerate(languages)]

    @property
    def clips_at_once(self) -> int:
        """How many clips `decode` should be given, to keep the device busy."""
        return 256 if self.models[0].device.type == "cpu" else 2048

    @functools.cached_property
    def _frame_beams(self) -> int:
        """Frames times beams in one search. On a GPU, half the free memory holds them at their longest."""
        if (device := self.models[0].device).type != "cuda":
            return _FRAME_BEAMS_ON_CPU
        token_bytes = sum(2 * 4 * model.shape.decoder_layers * model.shape.width for model in self.models)
        tokens = self.card.token_limit(_SHORTEST_COUNTED) / _SHORTEST_COUNTED * 2  # for each frame, with spare room
        return min(_FRAME_BEAMS_ON_GPU, int(torch.cuda.mem_get_info(device)[0] / 2 / token_bytes / tokens))

    def _prompt(self, language: str) -> list[int]:
        return [EOS, self.vocabulary.tags[language]] if self.vocabulary.tags else [EOS]

    def _tokens(self, sentence: object) -> NDArray[np.int64]:
        if not isinstance(sentence, str):
            raise InputError("this is a text model: give it sentences as strings, not audio")
        if len(sentence) > MAX_SENTENCE_CHARACTERS:
            raise InputError(f"a sentence is over {MAX_SENTENCE_CHARACTERS:,} characters: {sentence[:40]!r}...")
        language = "zh" if scripts(sentence)["CJK"] else ""  # all that normalising asks is whether it has spaces
        return self.vocabulary.source(normalise(pa.chunked_array([[sentence]]), language)[0].as_py())

    def _features(self, clip: Audio, rate: int | None) -> NDArray[Any]:
        if self.card.architecture.reads_text:
            return self._tokens(clip)
        if isinstance(clip, str | os.PathLike):
            return sound.features(*sound.decode(sound.read_bytes(clip), clip), self.card.sample_rate)
        if rate is None:
            raise InputError("an array of samples needs its sample rate: pass rate=")
        if isinstance(clip, torch.Tensor):
            clip = (clip.float() if clip.is_floating_point() else clip).numpy(force=True)
        samples, rate = np.asarray(clip), round(rate)
        if samples.dtype == np.int16:
            samples = samples / 32768
        if samples.ndim not in (1, 2) or samples.dtype.kind != "f":
            raise InputError(
                f"samples must be floats or int16 in 1 or 2 dimensions, not {samples.dtype}{samples.shape}"
            )
        samples = samples.T if samples.shape[0] < samples.shape[-1] else samples  # channels are the shorter axis
        return sound.features(sound.checked(samples, rate, "array"), rate, self.card.sample_rate)
