"""One speaker at a time, recognised once, and translated into each language that someone is listening to."""

import asyncio
import json
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from edge_runtime.audio.sources import AudioSource
from edge_runtime.errors import SettingsError
from edge_runtime.events import Committed, Draft, Event, Ready, Speech, Transcript, Translation
from edge_runtime.interpreter import Interpreter
from edge_runtime.memory.rows import Document
from edge_runtime.pipeline.controls import Controls
from edge_runtime.pipeline.drivers import Run
from edge_runtime.pipeline.stages import Played
from edge_runtime.server.engines import Engines
from edge_runtime.server.limits import RefusalError
from edge_runtime.server.log import ALL, HOST, Entry, Log, as_json
from edge_runtime.server.metrics import Metrics
from edge_runtime.server.priority import Priority
from edge_runtime.server.review import Review
from edge_runtime.server.sound import FORMATS, Encoder
from edge_runtime.settings import AUTO
from edge_runtime.text.units import Spacer
from edge_runtime.voice.stream import speak_phrase

GRACE_S = 60  # a language goes on for this long after its last listener, who may be back
Share = Callable[[str, Mapping[str, Any]], None]  # tells the other replicas
Want = tuple[str, str]  # a language, and an audio format or ""


@dataclass(frozen=True, slots=True)
class Spec:
    source: str
    targets: tuple[str, ...]
    key: str  # a listener's link holds it
    review: tuple[str, ...] = ()
    glossary: Document | None = None
    phrasebook: Document | None = None
    source_text: bool = True

    def open(self, engines: Engines, *, has_new_glossary: bool = False) -> Interpreter:
        interpreter = engines.for_speech(self.source, self.targets, source_text=self.source_text)
        plans = interpreter.load().plans()
        if self.review and (len(interpreter.settings.sources) != 1 or any(hop.is_direct for hop in plans[0].hops)):
            raise SettingsError("review needs one source language, and a translator of text, which `direct` is not")
        if self.glossary:
            interpreter.aids.glossary.add([self.glossary], were_stored=not has_new_glossary)
        if self.phrasebook:
            interpreter.aids.phrases.books["room"] = interpreter.aids.phrasebook([self.phrasebook])
        return interpreter


class Room:
    def __init__(
        self, name: str, spec: Spec, metrics: Metrics, priority: Priority, share: Share = lambda _kind, _fields: None
    ) -> None:
        self.name, self.spec, self._metrics, self._share = name, spec, metrics, share
        self.log, self.is_closed = Log(), False
        self.interpreter: Interpreter | None = None
        self._on_event: Callable[[Event], None] = lambda _: None
        self.listeners: Counter[Want] = Counter()
        self.run: Run | None = None
        self._wanted_until_s: dict[Want, float] = {}
        self._controls = Controls(written=(), spoken=(), around_step=partial(_live_step, metrics, priority))
        self._review = Review(spec.review, spec.source) if spec.review else None
        self._encoders: dict[str, Encoder] = defaultdict(Encoder)
        self._spacers: dict[str, Spacer] = defaultdict(Spacer)
        self._next_sentence, self.end_s = 0, 0.0  # a speaker who comes back goes on from these
        self._publishing = asyncio.Lock()

    @property
    def languages(self) -> list[str]:
        return [lang for lang in dict.fromkeys((*self.spec.targets, *self.spec.source.split(","))) if lang != AUTO]

    def use(self, interpreter: Interpreter) -> None:
        if self.interpreter:
            self.interpreter.adopt(interpreter)
        else:
            self.interpreter = interpreter

    @contextmanager
    def listening(self, wants: Sequence[Want]) -> Iterator[None]:
        self.listeners.update(wants)
        if any(self.listeners[want] == 1 for want in wants):
            self.tick()
        try:
            yield
        finally:
            self.listeners -= Counter(wants)

    def tick(self) -> None:
        """Called every few seconds."""
        self.want(self.listeners)
        if self.listeners:
            self._share("want", {"wants": list(self.listeners)})

    def want(self, wants: Iterable[Want]) -> None:
        now_s = time.monotonic()
        until_s = self._wanted_until_s | dict.fromkeys(wants, now_s + GRACE_S)
        self._wanted_until_s = {want: at_s for want, at_s in until_s.items() if at_s > now_s}
        self._controls.written = {lang for lang, _ in self._wanted_until_s}
        self._controls.spoken = {lang for lang, audio in self._wanted_until_s if audio}

    async def interpret(
        self,
        audio: AudioSource | AsyncIterable[Any],
        sample_rate: int,
        on_event: Callable[[Event], None] = lambda _: None,
        played_s: Played = None,
    ) -> None:
        """Until the audio ends and all of it has come out. `on_event` gets what listeners get."""
        assert self.interpreter
        self._on_event, first_sentence, first_s = on_event, self._next_sentence, self.end_s
        self.run = run = self.interpreter.run(
            audio, sample_rate=sample_rate, played_s=played_s, controls=self._controls
        )
        try:
            async with aclosing(aiter(run)) as events:
                async for event in events:
                    if isinstance(event, Committed):
                        self._metrics.lag.labels(event.type).observe(max(0.0, run.heard_s - event.end))
                        event = replace(event, end=event.end + first_s)
                    if isinstance(event, Committed | Speech):
                        event = replace(event, start=event.start + first_s, sentence=event.sentence + first_sentence)
                        self._next_sentence = max(self._next_sentence, event.sentence + 1)
                    await self._take(event)
        finally:
            self.run, self.end_s = None, max(self.end_s, first_s + run.heard_s)

    async def decide(self, number: int, correction: str | None) -> bool:
        """Approve a held sentence, or put other words, or none, in its place. False if it is not held here."""
        if not (self._review and (said := self._review.held_pieces(number))):
            return False
        replacement = None if correction is None else await asyncio.to_thread(self._corrected, said, correction)
        self.post(HOST, {"": {"type": "decided", "sentence": number}})
        await self._publish(self._review.decide(number, replacement))
        return True

    def post(self, audience: str, forms: Mapping[str, Mapping[str, Any]]) -> None:
        entry = Entry.of(self.log.next_id(), audience, forms)
        self.log.append(entry)
        self._share("entry", {"id": entry.id, "audience": audience, "forms": entry.forms})

    def take_shared(self, entry: Entry) -> None:
        self.log.append(entry)
        if entry.audience not in (HOST, ALL) and "" in entry.forms:
            piece = json.loads(entry.forms[""])
            self._next_sentence, self.end_s = (
                max(self._next_sentence, piece["sentence"] + 1),
                max(self.end_s, piece["end"]),
            )
            self._spacers[entry.audience].spaced(piece["text"], final=True)  # a speaker here would begin afresh

    def pieces(self) -> list[Committed]:
        messages = (
            json.loads(e.forms[""]) for e in self.log.entries if "" in e.forms and e.audience not in (HOST, ALL)
        )
        return [Committed.from_dict(message) for message in messages]

    def close(self) -> None:
        self.is_closed = True
        self.log.wake()
        if self.run:
            self.run.finish()

    async def _take(self, event: Event) -> None:
        if self._review and isinstance(event, Committed | Speech):
            await self._publish(list(self._review.add(event)))
        elif isinstance(event, Draft):
            audience, message = HOST if self._review else event.lang, as_json(event.to_dict())
            self.log.draft(audience, message)
            self._share("draft", {"audience": audience, "message": message})
        elif not isinstance(event, Ready):
            await self._publish([event])

    async def _publish(self, events: Sequence[Event]) -> None:
        async with self._publishing:
            for event in events:
                self._on_event(event)
                if isinstance(event, Speech):
                    formats = [form for form in FORMATS if (event.lang, form) in self._wanted_until_s]
                    encoded = await asyncio.to_thread(self._encoders[event.lang].encode, event, formats)
                    if encoded:
                        self.post(event.lang, {form: event.to_dict() | fields for form, fields in encoded.items()})
                elif isinstance(event, Committed):
                    text = self._spacers[event.lang].spaced(event.text, final=event.final)
                    self.post(event.lang, {"": event.to_dict() | {"text": text}})
                else:
                    self.post(HOST, {"": event.to_dict()})

    def _corrected(self, said: Sequence[Committed], text: str) -> list[Committed | Speech]:
        """The host's words and their translations, for the time that the sentence took."""
        if not (text.strip() and self.interpreter):
            return []
        piece = said[0]
        times = (piece.start, said[-1].end, piece.sentence, True)
        voices = self.interpreter.load().plans()[0].voices
        events: list[Committed | Speech] = [Transcript(piece.lang, text.strip(), *times)]
        for lang in self.spec.targets:
            (translation,) = self.interpreter.translate([text], lang)
            events.append(Translation(lang, translation, *times))
            if lang in voices and lang in (self._controls.spoken or ()):
                events += [
                    replace(part, sentence=piece.sentence) for part in speak_phrase(voices[lang], lang, translation)
                ]
        return events


@contextmanager
def _live_step(metrics: Metrics, priority: Priority, stage: str) -> Iterator[None]:
    with priority.live_step(), metrics.steps.labels(stage.split()[0]).time():
        yield


def not_found(name: str) -> RefusalError:
    return RefusalError(404, "no_room", f"there is no room {name[:40]!r}, or the link to it is wrong")
