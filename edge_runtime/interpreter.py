"""The one pipeline behind the CLI and the Python API."""

import asyncio
import math
import os
import threading
import weakref
from collections import deque
from collections.abc import AsyncIterable, Callable, Iterable, Sequence
from copy import copy
from typing import Any

import numpy as np

from edge_runtime.aids import Aids
from edge_runtime.audio.samples import MODEL_RATE
from edge_runtime.audio.sources import AudioFile, AudioSource
from edge_runtime.ensemble import Ensemble
from edge_runtime.errors import InputError, PipelineError, SettingsError
from edge_runtime.events import Notice, Ready
from edge_runtime.languages import language_code
from edge_runtime.loading import Models
from edge_runtime.pipeline.controls import Controls
from edge_runtime.pipeline.drivers import Blocks, Run, Started, Stream
from edge_runtime.pipeline.stages import Pipeline, Played
from edge_runtime.pipeline.steps import Context
from edge_runtime.planning import Planner
from edge_runtime.profiles import load_profile
from edge_runtime.settings import Cloud, Settings
from edge_runtime.text.sentences import split_sentences
from edge_runtime.text.units import has_words
from edge_runtime.translator.engine import Hop
from edge_runtime.translator.lines import translate_by
from edge_runtime.voice.aided import AidedVoice
from edge_runtime.voice.stream import speak_phrase

_EVENT_CAPACITY = 64
Names = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
OnNotice = Callable[[Notice], object]


def _ignore(_notice: Notice) -> None:
    pass


def _names(value: Names) -> tuple[str, ...]:
    return tuple(os.fspath(name) for name in ([value] if isinstance(value, str | os.PathLike) else value or ()))


class Interpreter:
    """Interprets speech in `source` into one or more `target` languages; with none, it gives captions.

    `source` may also be several languages, or "auto", and then the one being spoken is detected.
    Models are loaded on entering a `with` or `async with` block, or else on first use. `asr`, `mt` and `voice` take
    catalogue names, hub ids or folders. `source_text` asks for a transcript even where `direct` has no need of one.
    """

    def __init__(
        self,
        source: str | Sequence[str],
        target: str | Sequence[str] | None = None,
        *,
        asr: str | os.PathLike[str] | None = None,
        mt: Names = None,
        voice: Names = None,
        latency: str = "balanced",
        profile: str | None = None,
        speak: bool = True,
        source_text: bool = False,
        speakers: bool = False,
        glossary: Names = None,
        phrasebook: Names = None,
        encoding: str | None = None,
        remember: bool = False,
        cloud: str | Cloud | None = None,
        realtime: str | None = None,
        strict: bool = True,
        models: Models | None = None,
    ) -> None:
        self.settings = Settings(
            source=",".join(_names(source)),
            targets=_names(target),
            asr=os.fspath(asr) if asr else None,
            mt=_names(mt),
            voices=_names(voice),
            latency=latency,
            profile=profile,
            speak=speak,
            source_text=source_text,
            glossaries=_names(glossary),
            phrasebooks=_names(phrasebook),
            encoding=encoding,
            remember=remember,
            cloud=Cloud(cloud) if isinstance(cloud, str) else cloud,
            speakers=speakers,
            realtime=realtime,
            strict=strict,
        )
        self._profile = load_profile(profile)
        models = models or Models()
        self._models: Models | None = models
        self.aids, self._owns_aids = Aids(self.settings, models.store.folder.parent), True
        self._ensemble: Ensemble | None = None
        self._text_hops: list[Hop] | None = None
        self._pipelines: weakref.WeakSet[Pipeline] = weakref.WeakSet()
        self._lock = threading.RLock()

    def __enter__(self) -> "Interpreter":
        self.load()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> "Interpreter":
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def run(
        self,
        audio: str | os.PathLike[str] | Iterable[Any] | AsyncIterable[Any],
        *,
        sample_rate: int = MODEL_RATE,
        live: bool | None = None,
        played_s: Played = None,
        controls: Controls | None = None,
    ) -> Run:
        """Interpret a file, a `Microphone`, an array, or any iterable of int16 or float arrays at `sample_rate`.

        `live` commits words as early as is safe; otherwise whole utterances are taken, which costs far less time.
        Files and single arrays are not live by default. `played_s` tells how many seconds of speech have been played.
        """
        if isinstance(audio, bytes) or not isinstance(audio, os.PathLike | Iterable | AsyncIterable):
            raise InputError(f"audio must be a path, a Microphone or arrays, not {type(audio).__name__}")

        def start() -> tuple[Blocks, Started]:
            source: Blocks = AudioFile(audio) if isinstance(audio, str | os.PathLike) else audio
            rate, is_live = sample_rate, True
            if isinstance(source, AudioSource):
                rate, is_live = source.sample_rate, source.live
            elif isinstance(source, np.ndarray):
                source, is_live = [source], False
            return source, self._start(rate, is_live if live is None else live, _EVENT_CAPACITY, played_s, controls)

        return Run(start)

    def open(
        self, *, sample_rate: int, live: bool = True, played_s: Played = None, controls: Controls | None = None
    ) -> Stream:
        """A stream to push audio into."""
        # Each push takes the events away, so the bound on audio bounds them too; one of their own could deadlock.
        return Stream(self._start(sample_rate, live, math.inf, played_s, controls))

    def translate(
        self, lines: Sequence[str], target: str | None = None, *, start: str = "", on_notice: OnNotice = _ignore
    ) -> list[str]:
        """Finished text, line for line, into `target` or else the first. By itself it loads no speech model."""
        if isinstance(lines, str):
            raise InputError("translate takes a list of lines, not one string")
        target = language_code(target) if target else next(iter(self.settings.targets), None)
        if target not in self.settings.targets:
            raise SettingsError(f"this interpreter translates into {', '.join(self.settings.targets) or 'nothing'}")
        return translate_by(self._hops_for_text(on_notice), self.aids, lines, target, on_notice, start)

    def warm(self, lines: Sequence[str], *, on_notice: OnNotice = _ignore) -> int:
        """Translate and synthesise text ahead of time, and store it on disk. Returns the number of sentences."""
        settings, models, hops = self.settings, self._open_models(), self._hops_for_text(on_notice)
        sentences = [
            sentence for line in lines for sentence in split_sentences(line, settings.source) if has_words(sentence)
        ]
        planner = Planner(models, self._profile.for_one_stage(), strict=self.settings.strict)
        voices = planner.voices(settings.targets if settings.speak else (), settings.voices)
        aids = self.aids.fork(warming=True)
        for target in settings.targets:
            translations = translate_by(hops, aids, sentences, target, on_notice)
            if target in voices:
                voice = AidedVoice(voices[target], planner.fingerprint(f"voice:{target}"), target, aids, live=False)
                for translation in translations:
                    deque(speak_phrase(voice, target, translation), 0)
        return len(sentences)

    def load(self) -> Ensemble:
        with self._lock:
            models = self._open_models()
            if self._ensemble is None:
                ensemble = Ensemble(self.settings, models, self._profile)
                pairs = [(hop.source, hop.target) for plan in ensemble.plans() for hop in plan.hops]
                self.aids.warm_up(ensemble.recogniser.vocabulary, pairs)
                self._ensemble = ensemble
            return self._ensemble

    def fork(self) -> "Interpreter":
        """One with the same models and files that shares no learned phrase with this. It must not outlive this."""
        with self._lock:
            fork = copy(self)
        fork.aids, fork._owns_aids, fork._pipelines, fork._lock = (
            self.aids.fork(),
            False,
            weakref.WeakSet(),
            threading.RLock(),
        )
        return fork

    def adopt(self, other: "Interpreter") -> None:
        """Take over the models and settings of a fork with the same languages. What is running goes on with them."""
        ensemble = other.load()
        with self._lock:
            self.settings, self.aids, self._ensemble, self._models = other.settings, other.aids, ensemble, other._models
            self._text_hops = None
            for pipeline in self._pipelines:
                pipeline.context.ensemble, pipeline.context.aids = ensemble, other.aids

    def close(self) -> None:
        """Stop every run and stream, and let go of the models."""
        with self._lock:
            self._models = self._ensemble = self._text_hops = None
            pipelines = list(self._pipelines)
        for pipeline in pipelines:
            pipeline.close()
        if self._owns_aids:
            self.aids.close()

    def _open_models(self) -> Models:
        if self._models is None:
            raise PipelineError("the interpreter is closed")
        return self._models

    def _hops_for_text(self, on_notice: OnNotice) -> list[Hop]:
        with self._lock:
            models = self._open_models()
            if len(self.settings.sources) != 1:
                raise SettingsError("text has no sound to tell its language by: name one source")
            if self._ensemble and not any(hop.is_direct for hop in self._ensemble.plans()[0].hops):
                return self._ensemble.plans()[0].hops
            if self._text_hops is None:
                planner = Planner(models, self._profile.for_one_stage(), strict=self.settings.strict)
                self._text_hops = planner.hops(self.settings, can_be_direct=False)
                for notice in planner.notices():
                    on_notice(notice)
            return self._text_hops

    def _start(
        self, rate: int, live: bool, event_capacity: float, played_s: Played, controls: Controls | None
    ) -> Started:
        with self._lock:
            ensemble = self.load()
            context = Context(ensemble, self.aids, controls or Controls(), live)
            pipeline = Pipeline(context, sample_rate=rate, event_capacity=event_capacity, played_s=played_s)
            self._pipelines.add(pipeline)
        return pipeline, [Ready(dict(ensemble.names)), *ensemble.notices]
