"""Each kind of model in the paper: what it is trained on, and where its encoder starts."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tolmach import copies
from tolmach.config import Config, TextTraining, Training
from tolmach.corpus.selection import Selection, select_speech, select_text
from tolmach.modelcard import ModelCard, family_of
from tolmach.pretrained.whisper_text import WhisperTokens
from tolmach.recipes.choice import english, spoken_languages
from tolmach.recipes.finetuning import reads_text
from tolmach.recipes.saved import within_reach
from tolmach.saved import fingerprint
from tolmach.stages.describe import Stage, describe
from tolmach.stages.prepare import Corpus
from tolmach.storage import Location
from tolmach.tasks import Task, recognition
from tolmach.workers.origin import Origin


@dataclass(frozen=True)
class Models:
    config: Config
    corpus: Corpus
    cache: Location
    suffix: str = ""  # tells apart the names of models that differ in size alone
    _selections: dict[object, tuple[Selection, Selection]] = field(default_factory=dict)

    def asr(self, language: str) -> Stage:
        """One language, from the English encoder; English itself, or any language without it, from nothing."""
        start = english(self.corpus.manifest)
        encoder = self._origin(text=False) or (self.asr(start) if start and start != language else None)
        return self._speech(f"asr.{language}", [recognition(language)], self.config.asr, encoder)

    def multilingual_asr(self) -> Stage:
        tasks = [recognition(language) for language in spoken_languages(self.corpus.manifest, self.config)]
        return self._speech(f"asr{self.suffix}", tasks, self.config.asr, self._origin(text=False))

    def st(self, task: Task, pretrained: bool) -> Stage:
        """One direction, from the English ASR encoder or from nothing."""
        encoder = self._origin(text=False) or (
            self.asr(english(self.corpus.manifest) or task.source) if pretrained else None
        )
        return self._speech(
            f"{'st' if pretrained else 'e-st'}.{task.languages}", self._mixed([task]), self.config.st, encoder
        )

    def multilingual_st(self, name: str, tasks: Sequence[Task]) -> Stage:
        """From the multilingual ASR encoder, unless the corpus has no transcripts."""
        first = self.config.asr_first and spoken_languages(self.corpus.manifest, self.config)
        encoder = self._origin(text=False) or (self.multilingual_asr() if first else None)
        return self._speech(f"{name}{self.suffix}", self._mixed(tasks), self.config.st, encoder)

    def mt(self, task: Task, add_reverse: bool) -> Stage:
        return self._text(f"mt{'-rev' * add_reverse}.{task.languages}", [task], self.config.mt, add_reverse)

    def multilingual_mt(self, name: str, tasks: Sequence[Task]) -> Stage:
        return self._text(name, tasks, self.config.multi_mt)

    def _origin(self, text: bool) -> Origin | None:
        """The pretrained model takes the place of any pretraining, for the models that read what it reads."""
        config = self.config
        if not config.pretrained or reads_text(config) != text:
            return None
        return replace(_origin_of(self.cache, config.pretrained), lora=config.lora, encoder_rate=config.encoder_rate)

    def _mixed(self, tasks: Sequence[Task]) -> list[Task]:
        return [*sorted({recognition(task.source) for task in tasks if self.config.with_asr}), *tasks]

    def _speech(self, name: str, tasks: Sequence[Task], training: Training, start: Stage | Origin | None) -> Stage:
        manifest, clips = self.corpus.manifest, self.corpus.clips.table
        if not {recognition(task.source) for task in tasks} & {*manifest.tasks("asr")}:
            training = replace(training, ctc_weight=0.0)
        key = (*tasks, bool(training.ctc_weight))
        if key not in self._selections:
            fits = _room_of(start.path) if isinstance(start, Origin) and start.family == "whisper" else None
            data = select_speech(manifest, clips, tasks, "train", bool(training.ctc_weight), fits)
            self._selections[key] = data, select_speech(manifest, clips, data.tasks or tasks, "dev", False, fits)
        return describe(name, *self._selections[key], self.config, training, start, manifest, self.cache)

    def _text(self, name: str, tasks: Sequence[Task], training: TextTraining, add_reverse: bool = False) -> Stage:
        manifest, key = self.corpus.manifest, (*tasks, add_reverse)
        if key not in self._selections:
            data = select_text(manifest, tasks, "train", add_reverse)
            self._selections[key] = data, select_text(manifest, data.tasks or tasks, "dev")
        return describe(
            name, *self._selections[key], self.config, training, self._origin(text=True), manifest, self.cache
        )


@functools.cache
def _origin_of(cache: Location, name: str) -> Origin:
    local = copies.folder(folder := within_reach(cache, name))
    return Origin(folder, family_of(local), fingerprint(local))


@functools.cache
def _room_of(whisper: Path) -> Callable[[str], bool]:
    return WhisperTokens(whisper, ModelCard.load(whisper)).fits
