"""Translate with a saved model."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypedDict, Unpack, overload

import numpy as np
import torch
from numpy.typing import NDArray

from tolmach.checks import check_ranges
from tolmach.config import Search
from tolmach.core.model import Encoded, Model
from tolmach.core.sampler import passes
from tolmach.core.search import Request, Rules, beam_search
from tolmach.errors import InputError
from tolmach.longform.cutting import Cutting
from tolmach.longform.files import audio_in
from tolmach.longform.pieces import Audio, End, Piece, batched, gather, listen
from tolmach.longform.timed import Segment, Timed, check_hears, targets
from tolmach.modelcard import ModelCard
from tolmach.saved import load_model, load_vocabulary
from tolmach.scoring.script import scripts
from tolmach.vocab import Tokens

MAX_SENTENCE_CHARACTERS = 2000
_SHORTEST_COUNTED = 150  # frames: below this, the logits and not the input take the memory
_FRAME_BEAMS_ON_CPU, _FRAME_BEAMS_ON_GPU = 100_000, 5_000_000
_ONE_CLIP = (str, os.PathLike, np.ndarray, torch.Tensor)


class Translation(NamedTuple):
    text: str
    score: float
    cut: bool  # ended by the length limit


class Options(TypedDict, total=False):
    beam: int
    rate: int | None  # of arrays
    longest: float
    pause: float


def _settings(beam: int = Search.beam, rate: int | None = None, **cutting: float) -> tuple[Search, Cutting, int | None]:
    check_ranges(search := Search(beam))
    return search, Cutting(**cutting), rate


class Translator:
    """A model or an ensemble. It decodes in fp32, where a clip's text does not depend on its batch."""

    def __init__(self, card: ModelCard, vocabulary: Tokens, models: Sequence[Model]) -> None:
        self.card, self.vocabulary, self.models = card, vocabulary, models

    @staticmethod
    def of(card: ModelCard, vocabulary: Tokens, models: Sequence[Model]) -> "Translator":
        if not card.whisper:
            return Translator(card, vocabulary, models)
        from tolmach.workers.whisper import WhisperTranslator

        return WhisperTranslator(card, vocabulary, models)

    @classmethod
    def load(cls, folders: Sequence[Path], device: str | None = None) -> "Translator":
        card, device = ModelCard.of_ensemble(folders), device or ("cuda" if torch.cuda.is_available() else "cpu")
        return cls.of(card, load_vocabulary(folders[0], card), [load_model(folder).to(device) for folder in folders])

    @property
    def languages(self) -> list[str]:
        """The languages that the model writes."""
        return list(self.card.languages)

    @overload
    def translate(self, audio: Audio, to: str | None = ..., **options: Unpack[Options]) -> str: ...
    @overload
    def translate(self, audio: list[Any], to: str | None = ..., **options: Unpack[Options]) -> list[str]: ...
    def translate(
        self, audio: Audio | Sequence[Audio], to: str | None = None, **options: Unpack[Options]
    ) -> str | list[str]:
        """The text of a clip in the language `to`, or a list of texts for a list of clips.

        A clip is a path, or an array of samples at `rate`: floats from -1 to 1 or 16-bit integers, mono or not.
        A long one is cut at its pauses. A text model takes sentences instead.
        """
        if isinstance(audio, _ONE_CLIP):
            return next(self.stream([audio], to, **options))
        return list(self.stream(audio, to, **options))

    def stream(self, clips: Iterable[Audio], to: str | None = None, **options: Unpack[Options]) -> Iterator[str]:
        """The texts of any number of clips, in order and in bounded memory."""
        language, (search, cutting, rate) = self.card.language(to), _settings(**options)
        if self.card.architecture.reads_text:
            remaining = iter(clips)
            while chunk := list(map(self._tokens, itertools.islice(remaining, self.clips_at_once))):
                yield from (found[0].text for found in self.decode(chunk, [[language]] * len(chunk), search))
        else:
            yield from (each.checked().text() for each in self._timed(clips, [language], search, cutting, rate))

    def timed(
        self, audio: Audio | Iterable[Audio], to: str | Sequence[str] | None = None, **options: Unpack[Options]
    ) -> Iterator[Timed]:
        """The timed texts of recordings, and of all those in folders, in one or more languages.

        A file that cannot be read does not end it, but has its `error` set.
        """
        check_hears(self.card)
        given = [audio] if isinstance(audio, _ONE_CLIP) else audio
        clips = (clip for each in given for clip in (audio_in(each) if isinstance(each, str | os.PathLike) else [each]))
        return self._timed(clips, targets(self.card, to), *_settings(**options))

    def _timed(
        self, clips: Iterable[Audio], languages: list[str], search: Search, cutting: Cutting, rate: int | None
    ) -> Iterator[Timed]:
        return self.of_pieces(listen(clips, rate, self.card, cutting), languages, search)

    def of_pieces(self, heard: Iterable[Piece | End], languages: list[str], search: Search) -> Iterator[Timed]:
        batches = batched(heard, self.clips_at_once)
        return gather((part for batch in batches for part in self.segments(batch, languages, search)), languages)

    def segments(self, batch: Sequence[Piece | End], languages: list[str], search: Search) -> list[Segment | End]:
        """The batch, with each piece translated."""
        features = [part.features for part in batch if isinstance(part, Piece)]
        found = self.decode(features, [languages] * len(features), search)
        texts = ({code: each.text for code, each in zip(languages, row, strict=True)} for row in found)
        return [Segment(part.start, part.end, next(texts)) if isinstance(part, Piece) else part for part in batch]

    @torch.inference_mode()
    def decode(
        self,
        features: Sequence[NDArray[Any]],
        languages: Sequence[Sequence[str]],
        search: Search,
        spoken: Sequence[str | None] = (),
    ) -> list[list[Translation]]:
        """Translate each clip into each of its languages, encoding it once. Only a Whisper asks what is `spoken`."""
        frames, room = self._sizes(features, search.beam)
        found: dict[tuple[int, str], Translation] = {}
        for clips in passes(np.argsort(frames, kind="stable"), frames, room):
            heard = [(model.decoder, model.hear([features[clip] for clip in clips])) for model in self.models]
            wanted = [(row, language) for row, clip in enumerate(clips) for language in dict.fromkeys(languages[clip])]
            sources = self._sources(heard[0][1], [spoken[clip] if spoken else None for clip in clips])
            limits = [self.card.token_limit(frames[clip]) for clip in clips]
            size = max(1, room // max(_SHORTEST_COUNTED, frames[clips[-1]]))
            for start in range(0, len(wanted), size):
                part = wanted[start : start + size]
                requests = [Request(row, self._prompt(to, sources[row]), limits[row]) for row, to in part]
                best = beam_search(heard, requests, search, self._rules)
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
        if (device := self.models[0].device).type != "cuda" or self.card.reads_samples:
            return _FRAME_BEAMS_ON_CPU
        token_bytes = sum(2 * 4 * model.shape.decoder_layers * model.shape.width for model in self.models)
        tokens = self.card.token_limit(_SHORTEST_COUNTED) / _SHORTEST_COUNTED * 2  # for each frame, with spare room
        return min(_FRAME_BEAMS_ON_GPU, int(torch.cuda.mem_get_info(device)[0] / 2 / token_bytes / tokens))

    def _sizes(self, features: Sequence[NDArray[Any]], beam: int) -> tuple[NDArray[np.int64], int]:
        """The frames that each clip takes in a search, and how many one search has room for."""
        return np.array([len(clip) for clip in features]), self._frame_beams // max(5, beam)

    @property
    def _rules(self) -> Rules:
        return Rules(self.card.scores_tag, stops_early=self.card.scores_tag)

    def _prompt(self, target: str, source: str | None) -> list[int]:
        return self.vocabulary.prompt(target, source)

    def _sources(self, heard: Encoded, spoken: Sequence[str | None]) -> Sequence[str | None]:
        return spoken

    def _tokens(self, sentence: object) -> NDArray[np.int64]:
        if not isinstance(sentence, str):
            raise InputError("this is a text model: give it sentences as strings, not audio")
        if len(sentence) > MAX_SENTENCE_CHARACTERS:
            raise InputError(f"a sentence is over {MAX_SENTENCE_CHARACTERS:,} characters: {sentence[:40]!r}...")
        import pyarrow as pa  # not at the top: speech needs none of these, and they are slow to load

        from tolmach.corpus.text import normalise

        language = "zh" if scripts(sentence)["CJK"] else ""  # all that normalising asks is whether it has spaces
        return self.vocabulary.source(normalise(pa.chunked_array([[sentence]]), language)[0].as_py())
