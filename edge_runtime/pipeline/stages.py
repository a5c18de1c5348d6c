"""Runs each stage on a thread of its own, with a double buffer in front of it.

The end of input flows down from stage to stage, so all that was said comes out. A failure or an abort closes every
buffer at once, so no thread is left waiting.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np

from edge_runtime.audio.samples import MODEL_RATE, NO_SAMPLES, check_rate
from edge_runtime.buffer import BufferClosedError, DoubleBuffer
from edge_runtime.chunker.stream import ChunkerStream
from edge_runtime.cloud.realtime import RemoteEngine
from edge_runtime.errors import InterpreterError, PipelineError
from edge_runtime.events import Committed, Draft, Event, Samples
from edge_runtime.languages import ENGLISH
from edge_runtime.pipeline.steps import Context, Output, Recognising, Speaking, Translating
from edge_runtime.text.units import Spacer
from edge_runtime.voice.stream import Clock

_INPUT_CAPACITY_S, _SPEECH_CAPACITY_S = 2, 10
_TEXT_CAPACITY_PIECES = 64
Played = Clock | Mapping[str, Clock] | None  # for all languages, or for each


@dataclass(slots=True)
class _Stage:
    name: str
    inbox: DoubleBuffer[Any]
    step: Callable[[list[Any]], Iterable[Output]]
    timeout_s: Callable[[], float | None] = lambda: None
    last_items: list[Any] = field(default_factory=list)  # stepped through when the inbox closes


class Pipeline:
    def __init__(self, context: Context, *, sample_rate: int, event_capacity: float, played_s: Played = None) -> None:
        self.context, self.sample_rate = context, check_rate(sample_rate)
        self._events: DoubleBuffer[Event] = DoubleBuffer(event_capacity)
        self._error: BaseException | None = None
        self._fed_s, self._origin_s = 0.0, 0.0
        self._chunks = ChunkerStream(self.sample_rate)
        self._spacers: dict[tuple[str, str], Spacer] = defaultdict(Spacer)
        self._drafts: dict[str, str] = {}
        settings = context.ensemble.settings
        self._remote = RemoteEngine(settings, self.sample_rate, self._report_text) if settings.realtime else None
        # English comes first, since other translations may go through it, now or after a change of model.
        may_pivot = bool(settings.targets) and settings.sources != (ENGLISH,)
        written = dict.fromkeys((*[ENGLISH] * may_pivot, *settings.targets))
        self._translators = {
            lang: _Stage(f"translator {lang}", DoubleBuffer(_TEXT_CAPACITY_PIECES), Translating(context, lang).step)
            for lang in written
        }
        self._voices = {}
        for lang in {lang: None for plan in context.ensemble.plans() for lang in plan.voices}:
            speaking = Speaking(
                context, lang, self._now_s, played_s.get(lang) if isinstance(played_s, Mapping) else played_s
            )
            self._voices[lang] = _Stage(
                f"voice {lang}", DoubleBuffer(_TEXT_CAPACITY_PIECES), speaking.step, speaking.timeout_s
            )
        self._stages = [
            _Stage("chunker", DoubleBuffer(_INPUT_CAPACITY_S), self._chunk, last_items=[None]),
            _Stage("recogniser", DoubleBuffer(_SPEECH_CAPACITY_S), Recognising(context, self._drain).step),
            *self._translators.values(),
            *self._voices.values(),
        ]
        followers = [*(stage.inbox for stage in self._stages[1:]), self._events]
        self._threads = [
            threading.Thread(target=self._work, args=(stage, follower), name=f"edge-{stage.name}", daemon=True)
            for stage, follower in zip(self._stages, followers, strict=True)
        ]
        for thread in self._threads:
            thread.start()

    def feed(self, samples: Samples) -> None:
        """Blocks while the stages are behind. Raises BufferClosedError once the input is ended."""
        for first in range(0, len(samples), self.sample_rate):
            block = samples[first : first + self.sample_rate]
            block_s = len(block) / self.sample_rate
            self._origin_s = self._origin_s if self._fed_s else time.monotonic() - block_s
            self._fed_s += block_s
            self._stages[0].inbox.put(0 * block if self.context.controls.paused else block, block_s)

    @property
    def heard_s(self) -> float:
        return self._fed_s

    @property
    def backlog_s(self) -> float:
        return self._stages[0].inbox.size + self._stages[1].inbox.size

    def report(self, event: Event) -> None:
        self._events.put(event)

    def replay(self, events: Sequence[Committed]) -> None:
        """Text from an earlier run, before any audio. It is reported and spoken, and not translated again."""
        self.context.first_sentence = max((event.sentence + 1 for event in events), default=0)
        for event in events:
            plans = self.context.ensemble.plans()
            plan = next((plan for plan in plans if event.lang in plan.voices and event.type != "transcript"), None)
            self._publish(Output(replace(plan or plans[0], hops=[], voices=plan.voices if plan else {}), [event]))

    def end_utterance(self) -> None:
        self._stages[0].inbox.put(None, 0)

    def flush(self) -> None:
        """End the utterance, and block until every stage has dealt with it."""
        self.end_utterance()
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
        if self._remote:
            self._remote.close()
        for thread in self._threads:
            if thread is not threading.current_thread():  # the garbage collector may close a run from any thread
                thread.join()
        self._stages = [replace(stage, step=lambda _: ()) for stage in self._stages]  # the streams go now, cycle or not
        self._translators, self._voices = {}, {}

    def _now_s(self) -> float:
        """A speaker's clock. Input that comes faster than it is spoken drags the clock along."""
        return max(self._fed_s, time.monotonic() - self._origin_s)

    def _chunk(self, blocks: list[Samples | None]) -> Iterable[Output]:
        heard = (local for block in blocks for local in self._for_local_models(block))
        for is_end, group in groupby(heard, lambda block: block is None):
            samples = np.concatenate([NO_SAMPLES, *(block for block in group if block is not None)])
            for piece in self._chunks.push(samples, last=is_end):
                self._stages[1].inbox.put(piece, len(piece.samples) / MODEL_RATE)
        return ()

    def _for_local_models(self, block: Samples | None) -> Sequence[Samples | None]:
        """None ends the utterance, and with a remote engine waits for its last words."""
        if not (remote := self._remote):
            return [block]
        blocks = [*remote.end_utterance(), None] if block is None else [*remote.divert(block)]
        self.context.first_sentence = remote.sentences
        return blocks

    def _report_text(self, event: Event) -> None:
        self._events.put(self._spaced(event))

    def _drain(self) -> None:
        for stage in self._translators.values():
            stage.inbox.wait_until_done()

    def _publish(self, output: Output) -> None:
        """Readers get one step's text together, so that none starts work on half of it."""
        plan, targets = output.plan, self.context.ensemble.settings.targets
        events = [self._spaced(event) for event in output.events]
        for event in (*self.context.aids.reports.take_notices(), *events):
            if isinstance(event, Committed | Draft) and event.lang not in (plan.source, *targets):
                continue
            if isinstance(event, Draft):  # an empty one after an empty one says nothing
                before, self._drafts[event.lang] = self._drafts.get(event.lang), event.text
                if not (event.text or before):
                    continue
            self._events.put(event)
        readers = [(hop.source, self._translators.get(hop.target)) for hop in plan.hops if not hop.is_direct]
        for lang, stage in (*readers, *((lang, self._voices.get(lang)) for lang in plan.voices)):
            if stage and (text := [e for e in events if isinstance(e, Committed | Draft) and e.lang == lang]):
                stage.inbox.put(replace(output, events=text), len(text))

    def _spaced(self, event: Event) -> Event:
        if not isinstance(event, Committed):
            return event
        return replace(event, text=self._spacers[event.type, event.lang].spaced(event.text, final=event.final))

    def _step(self, stage: _Stage, items: list[Any]) -> None:
        with self.context.controls.around_step(stage.name):
            for output in stage.step(items):
                self._publish(output)

    def _work(self, stage: _Stage, follower: DoubleBuffer[Any]) -> None:
        try:
            with suppress(BufferClosedError):
                while True:
                    self._step(stage, stage.inbox.take(stage.timeout_s()))
            with suppress(BufferClosedError):
                if stage.last_items:
                    self._step(stage, stage.last_items)
        except Exception as error:
            failure = error
            if not isinstance(error, InterpreterError):
                cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
                failure = PipelineError(f"the {stage.name.split()[0]} failed: {cause}")
                failure.__cause__ = error
            self._error = self._error or failure
            self.abort()
        finally:
            follower.close()
