"""The one pipeline behind the CLI and the Python API."""

import asyncio
import math
import os
import threading
import weakref
from collections.abc import AsyncIterable, Callable, Iterable, Sequence
from typing import Any

import numpy as np

from edge_runtime.audio.samples import MODEL_RATE
from edge_runtime.audio.sources import AudioFile, AudioSource
from edge_runtime.errors import InputError, PipelineError
from edge_runtime.events import Ready
from edge_runtime.loading import Models
from edge_runtime.pipeline.drivers import Blocks, Run, Started, Stream
from edge_runtime.pipeline.stages import Pipeline
from edge_runtime.planning import Plan, Planner
from edge_runtime.profiles import load_profile
from edge_runtime.settings import Settings

_EVENT_CAPACITY = 64
Names = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None


def _names(value: Names) -> tuple[str, ...]:
    return tuple(os.fspath(name) for name in ([value] if isinstance(value, str | os.PathLike) else value or ()))


class Interpreter:
    """Interprets speech in `source` into one or more `target` languages; with none, it gives captions.

    Models are loaded on entering a `with` or `async with` block, or else on first use. `asr`, `mt` and `voice` take
    catalogue names, hub ids or folders. `source_text` asks for a transcript even where `direct` has no need of one.
    """

    def __init__(
        self,
        source: str,
        target: str | Sequence[str] | None = None,
        *,
        asr: str | os.PathLike[str] | None = None,
        mt: Names = None,
        voice: Names = None,
        latency: str = "balanced",
        profile: str | None = None,
        speak: bool = True,
        source_text: bool = False,
        models: Models | None = None,
    ) -> None:
        asr = os.fspath(asr) if asr else None
        self.settings = Settings(
            source, _names(target), asr, _names(mt), _names(voice), latency, profile, speak, source_text
        )
        self._profile = load_profile(profile)
        self._models: Models | None = models or Models()
        self._plan: Plan | None = None
        self._pipelines: weakref.WeakSet[Pipeline] = weakref.WeakSet()
        self._lock = threading.RLock()

    def __enter__(self) -> "Interpreter":
        self._load()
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
        played_s: Callable[[], float] | None = None,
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
            return source, self._start(rate, is_live if live is None else live, _EVENT_CAPACITY, played_s)

        return Run(start)

    def open(self, *, sample_rate: int, live: bool = True, played_s: Callable[[], float] | None = None) -> Stream:
        """A stream to push audio into."""
        # Each push takes the events away, so the bound on audio bounds them too; one of their own could deadlock.
        return Stream(self._start(sample_rate, live, math.inf, played_s))

    def close(self) -> None:
        """Stop every run and stream, and let go of the models."""
        with self._lock:
            self._models = self._plan = None
            pipelines = list(self._pipelines)
        for pipeline in pipelines:
            pipeline.close()

    def _load(self) -> Plan:
        with self._lock:
            if self._models is None:
                raise PipelineError("the interpreter is closed")
            if self._plan is None:
                plan = Planner(self._models, self._profile).plan(self.settings)
                plan.warm_up()
                self._plan = plan
            return self._plan

    def _start(self, rate: int, live: bool, event_capacity: float, played_s: Callable[[], float] | None) -> Started:
        with self._lock:
            plan = self._load()
            pipeline = Pipeline(
                plan, self.settings, sample_rate=rate, live=live, event_capacity=event_capacity, played_s=played_s
            )
            self._pipelines.add(pipeline)
        return pipeline, [Ready(dict(plan.names)), *plan.notices]
