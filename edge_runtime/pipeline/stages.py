"""Runs each stage on a thread of its own, with a double buffer in front of it.

The end of input flows down from stage to stage, so all that was said comes out. A failure or an abort closes every
buffer at once, so no thread is left waiting.
"""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from edge_runtime.aids import Aids
from edge_runtime.audio.samples import MODEL_RATE, NO_SAMPLES, check_rate
from edge_runtime.buffer import BufferClosedError, DoubleBuffer
from edge_runtime.chunker.stream import ChunkerStream
from edge_runtime.cloud.hearing import Hearing
from edge_runtime.errors import InterpreterError, PipelineError
from edge_runtime.events import Committed, Draft, Event, Samples
from edge_runtime.planning import Plan
from edge_runtime.recogniser.stream import RecognitionStream
from edge_runtime.settings import Settings
from edge_runtime.translator.direct import DirectFilter
from edge_runtime.translator.resolver import Resolver
from edge_runtime.translator.stream import TranslationStream
from edge_runtime.voice.aided import AidedVoice
from edge_runtime.voice.stream import VoiceStream

_INPUT_CAPACITY_S, _SPEECH_CAPACITY_S = 2, 10
_TEXT_CAPACITY_PIECES = 64


@dataclass(slots=True)
class _Stage:
    name: str
    inbox: DoubleBuffer[Any]
    step: Callable[[list[Any]], None]
    followers: list["_Stage"] = field(default_factory=list)
    timeout_s: Callable[[], float | None] = lambda: None
    last_items: list[Any] = field(default_factory=list)  # stepped through when the inbox closes


class Pipeline:
    def __init__(
        self,
        plan: Plan,
        settings: Settings,
        aids: Aids,
        *,
        sample_rate: int,
        live: bool,
        event_capacity: float,
        played_s: Callable[[], float] | None = None,
    ) -> None:
        self._sample_rate = check_rate(sample_rate)
        self._aids = aids
        self._shown_langs = {settings.source, *settings.targets}
        self._events: DoubleBuffer[Event] = DoubleBuffer(event_capacity)
        self._readers: dict[str, list[_Stage]] = {}
        self._error: BaseException | None = None
        self._fed_s, self._origin_s = 0.0, 0.0
        self._stages = self._connect(plan, settings, live, played_s)
        self._running = len(self._stages)
        self._lock = threading.Lock()
        self._threads = [
            threading.Thread(target=self._work, args=(stage,), name=f"edge-{stage.name}", daemon=True)
            for stage in self._stages
        ]
        for thread in self._threads:
            thread.start()

    def feed(self, samples: Samples) -> None:
        """Blocks while the stages are behind. Raises BufferClosedError once the input is ended."""
        for first in range(0, len(samples), self._sample_rate):
            block = samples[first : first + self._sample_rate]
            block_s = len(block) / self._sample_rate
            self._origin_s = self._origin_s if self._fed_s else time.monotonic() - block_s
            self._fed_s += block_s
            self._stages[0].inbox.put(block, block_s)

    def report(self, event: Event) -> None:
        self._events.put(event)

    def flush(self) -> None:
        """End the utterance, and block until every stage has dealt with it."""
        self._stages[0].inbox.put(None, 0)
        for stage in self._stages:
            stage.inbox.wait_until_done()

    def end_input(self, error: BaseException | None = None) -> None:
        """What has been fed is finished; then the events end, with `error` if there is one."""
        self._error = self._error or error
        self._stages[0].inbox.close()

    def take_events(self, timeout_s: float | None = None) -> list[Event] | None:
        """What has gathered, or None after the last. A failure is raised once all before it has been taken."""
        with suppress(BufferClosedError):
            return self._events.take(timeout_s)
        if self._error:
            raise self._error
        return None

    def abort(self) -> None:
        for stage in self._stages:
            stage.inbox.close(discard=True)
        self._events.close()

    def close(self) -> None:
        self.abort()
        for thread in self._threads:
            if thread is not threading.current_thread():  # the garbage collector may close a run from any thread
                thread.join()

    def _now_s(self) -> float:
        """A speaker's clock. Input that comes faster than it is spoken drags the clock along."""
        return max(self._fed_s, time.monotonic() - self._origin_s)

    def _connect(
        self, plan: Plan, settings: Settings, live: bool, played_s: Callable[[], float] | None
    ) -> list[_Stage]:
        """The stages, each after the one that feeds it."""
        latency = settings.latency if live else None
        aids, source = self._aids, settings.source
        direct = next((hop for hop in plan.hops if hop.is_direct), None)
        is_checked = direct and (aids.cloud or aids.phrases.has_user_phrases(direct.source, direct.target))
        checker = DirectFilter(Resolver(direct, aids), live=live) if direct and is_checked else None
        needs_source = (
            not direct
            or checker
            or settings.source_text
            or any(h.source == source for h in plan.hops if h is not direct)
        )
        heard = ([direct.target] if direct else []) + [source] * bool(needs_source)
        hearing = Hearing(aids.cloud, live=live) if aids.cloud and aids.cloud.settings.audio else None
        chunks = ChunkerStream(self._sample_rate)
        recognition = RecognitionStream(plan.recogniser, source, heard, latency, aids.term_tree, hearing)

        def chunk(blocks: list[Samples | None]) -> None:
            for block in blocks:
                for piece in chunks.push(NO_SAMPLES if block is None else block, last=block is None):
                    recogniser.inbox.put(piece, len(piece.samples) / MODEL_RATE)

        def recognise(pieces: list[Any]) -> None:
            for events in recognition.update(pieces):
                self._publish(checker.filter(events) if checker else events)

        recogniser = _Stage("recogniser", DoubleBuffer(_SPEECH_CAPACITY_S), recognise)
        stages = [
            _Stage("chunker", DoubleBuffer(_INPUT_CAPACITY_S), chunk, [recogniser], last_items=[None]),
            recogniser,
        ]
        writers = dict.fromkeys(heard, recogniser)

        def add_reader(
            name: str, lang: str, respond: Callable[[list[Any], float], Iterable[Sequence[Event]]]
        ) -> _Stage:
            def step(batches: list[tuple[float, list[Event]]]) -> None:
                arrived_s = batches[0][0] if batches else time.monotonic()
                for events in respond([event for _, batch in batches for event in batch], arrived_s):
                    self._publish(events)

            stages.append(_Stage(name, DoubleBuffer(_TEXT_CAPACITY_PIECES), step))
            writers[lang].followers.append(stages[-1])
            self._readers.setdefault(lang, []).append(stages[-1])
            return stages[-1]

        for hop in plan.hops:
            if not hop.is_direct:
                translation = TranslationStream(Resolver(hop, aids), latency)
                writers[hop.target] = add_reader("translator", hop.source, translation.update)
        for lang, voice in plan.voices.items():
            aided = AidedVoice(voice, plan.fingerprints[f"voice:{lang}"], lang, aids, live=live)
            speech = VoiceStream(aided, lang, self._now_s if live else None, played_s)
            add_reader("voice", lang, speech.update).timeout_s = speech.timeout_s
        return stages

    def _publish(self, events: Sequence[Event]) -> None:
        """Readers get one step's text together, so that none starts work on half of it."""
        for event in (*self._aids.reports.take_notices(), *events):
            if not isinstance(event, Committed | Draft) or event.lang in self._shown_langs:
                self._events.put(event)
        for lang, readers in self._readers.items():
            if text := [event for event in events if isinstance(event, Committed | Draft) and event.lang == lang]:
                for reader in readers:
                    reader.inbox.put((time.monotonic(), text), len(text))

    def _work(self, stage: _Stage) -> None:
        try:
            with suppress(BufferClosedError):
                while True:
                    stage.step(stage.inbox.take(stage.timeout_s()))
            with suppress(BufferClosedError):
                if stage.last_items:
                    stage.step(stage.last_items)
        except Exception as error:
            failure = error
            if not isinstance(error, InterpreterError):
                failure = PipelineError(
                    f"the {stage.name} failed: {type(error).__name__}: {' '.join(str(error).split())}"
                )
                failure.__cause__ = error
            self._error = self._error or failure
            self.abort()
        finally:
            for follower in stage.followers:
                follower.inbox.close()
            with self._lock:
                self._running -= 1
                if not self._running:
                    self._events.close()
