"""Puts the phrase cache and the cloud in front of Whisper's own translation.

It is compared with the transcript from pause to pause, where both have closed their sentences.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from edge_runtime.events import Committed, Draft, Event, Translation
from edge_runtime.text.hypothesis import Unit
from edge_runtime.translator.policy import MAX_SENTENCE_CHARACTERS
from edge_runtime.translator.resolver import Resolver, Sentence


class DirectFilter:
    def __init__(self, resolver: Resolver, *, live: bool) -> None:
        self._resolver, self._live = resolver, live
        self._source, self._target = resolver.hop.source, resolver.hop.target
        self._said: list[Committed] = []
        self._held: list[Translation] = []
        self._released = ""
        self._drafts = {self._source: "", self._target: ""}
        self._has_written = False

    def filter(self, events: Sequence[Event]) -> list[Event]:
        passed = []
        for event in events:
            if isinstance(event, Draft):
                self._drafts[event.lang] = event.text
            elif isinstance(event, Translation):
                self._held.append(event)
            elif isinstance(event, Committed):  # a piece has a character at least, so more would be too long anyway
                self._said[MAX_SENTENCE_CHARACTERS:] = []
                self._said.append(event)
            if not isinstance(event, Translation):
                passed.append(event)
        said = "".join(piece.text for piece in self._said)
        is_closed = not any(self._drafts.values()) and all(side[-1].final for side in (self._said, self._held) if side)
        if is_closed and self._said and self._held and len(said) <= MAX_SENTENCE_CHARACTERS:
            self._reconsider(said)
        elif not is_closed and not self._released and self._is_worth_holding(said):
            return passed
        released, self._held = self._held, []
        self._released = (self._released + "".join(piece.text for piece in released))[: 10 * MAX_SENTENCE_CHARACTERS]
        self._has_written |= bool(self._released)
        if is_closed:
            self._said, self._released = [], ""
        return [*released, *passed]  # before the draft that follows them

    def _is_worth_holding(self, said: str) -> bool:
        if not self._live:
            return len(said) <= MAX_SENTENCE_CHARACTERS
        pieces = self._said or self._held
        said_s = pieces[-1].end - pieces[0].start if pieces else 0.0
        return self._resolver.may_be_known(said or self._drafts[self._source], said_s)

    def _reconsider(self, said: str) -> None:
        committed = [Unit[str](self._released, (), 0, 0, 1)] if self._released else []
        own, first, last = "".join(piece.text for piece in self._held), self._held[0], self._held[-1]
        (answer,) = self._resolver.finish([Sentence(said, committed)], time.monotonic() if self._live else None, own)
        if answer.origin != "local":
            text = answer.text if self._has_written else answer.text.lstrip()
            confidence = min(answer.confidence, fmean(piece.confidence for piece in self._said))
            self._held = [
                replace(first, text=text, final=True, origin=answer.origin, confidence=confidence, end=last.end)
            ]
