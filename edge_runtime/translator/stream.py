"""Translates one stream of committed text. The committed target is a forced prefix of every later translation."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from edge_runtime.events import Committed, Draft, Event, Origin, Translation
from edge_runtime.text.hypothesis import text_of
from edge_runtime.text.script import Writer
from edge_runtime.text.units import count_words, has_words
from edge_runtime.translator.policy import POLICIES, committable
from edge_runtime.translator.resolver import Resolver, Sentence


@dataclass(slots=True)
class _Growing(Sentence):
    number: int = 0
    start_s: float = 0.0  # of the source that no translation event has covered yet
    end_s: float = 0.0
    translated_source: str = ""  # what `pending` came from


class TranslationStream:
    """With no `latency`, only whole sentences are translated."""

    def __init__(self, resolver: Resolver, latency: str | None) -> None:
        self._resolver, self._target = resolver, resolver.hop.target
        self._policy = POLICIES[latency] if latency else None
        self._sentence, self._source_draft = _Growing(), ""
        self._writer = Writer(self._target)

    def update(self, texts: Sequence[Committed | Draft], arrived_s: float | None = None) -> Iterator[list[Event]]:
        """The cloud's deadline runs from `arrived_s`, so that one wait is never added to another."""
        arrived_s, finished = arrived_s or time.monotonic(), []
        for text in texts:
            self._source_draft = text.text if isinstance(text, Draft) else ""
            if isinstance(text, Committed):
                sentence = self._sentence
                sentence.start_s = sentence.start_s if sentence.source else text.start
                sentence.source, sentence.number, sentence.end_s = sentence.source + text.text, text.sentence, text.end
                if text.final:
                    finished.append(sentence)
                    self._sentence = _Growing()
        if finished:
            answers = self._resolver.finish(finished, arrived_s if self._policy else None)
            events = [self._event(s, a.text, a.origin, final=True) for s, a in zip(finished, answers, strict=True)]
            yield [*events, *self._writer.draft("")]
        if advanced := self._advance(arrived_s):
            yield advanced

    def _advance(self, arrived_s: float) -> list[Event]:
        sentence, resolver = self._sentence, self._resolver
        source = sentence.source + self._source_draft
        if not has_words(sentence.source) or not self._policy or source == sentence.translated_source:
            return []
        units = resolver.guess(sentence, source)
        count = committable(sentence.pending, units, self._sure_words(source), count_words(source), self._policy)
        if (
            count
            and not sentence.committed
            and resolver.may_be_known(sentence.source, sentence.end_s - sentence.start_s)
        ):
            count = 0
        better = resolver.better_words(sentence, units, arrived_s) if count else []
        new, sentence.pending = (better, []) if better else (units[:count], units[count:])
        sentence.committed += new
        sentence.translated_source = source
        events: list[Event] = [self._event(sentence, text_of(new), "cloud" if better else "local")] if new else []
        return events + self._writer.draft(text_of(sentence.pending))

    def _sure_words(self, with_draft: str) -> float:
        """The committed source, short of a term that is not all there yet."""
        terms, said = self._resolver.terms(), self._sentence.source
        open_starts = [match.start for match in terms.find(with_draft) if match.start < len(said) < match.stop]
        return count_words(said[: min([terms.unfinished_from(said), *open_starts])])

    def _event(self, sentence: _Growing, text: str, origin: Origin, *, final: bool = False) -> Translation:
        start_s, sentence.start_s = sentence.start_s, sentence.end_s
        written = self._writer.write(text)
        return Translation(self._target, written, start_s, sentence.end_s, sentence.number, final, origin)
