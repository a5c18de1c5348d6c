"""Holds each sentence until its end, and one that has a sensitive term until the host has decided on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from edge_runtime.events import Committed, Event, Speech, Transcript
from edge_runtime.memory.glossary import Term, TermIndex
from edge_runtime.playout.doubt import doubtful_words

MAX_WAITING_SENTENCES = 500


@dataclass(slots=True)
class _Sentence:
    events: list[Committed | Speech] = field(default_factory=list)
    text: str = ""
    is_cleared: bool = False
    is_held: bool = False

    @property
    def said(self) -> list[Transcript]:
        return [event for event in self.events if isinstance(event, Transcript)]


@dataclass(frozen=True, slots=True)
class Held(Event):
    type = "held"
    sentence: int
    text: str
    terms: Sequence[str]
    doubtful: Sequence[str]  # the words that may have been misheard


class Review:
    """Sentences after a held one wait too, so that the order is kept."""

    def __init__(self, terms: Sequence[str], lang: str) -> None:
        self._terms = TermIndex((Term(term, (term,)) for term in terms), lang)
        self._waiting: dict[int, _Sentence] = {}
        self._released_below, self._replaced = 0, set[int]()

    def add(self, event: Committed | Speech) -> Iterator[Event]:
        """What listeners may have now, and a `Held` for the host."""
        if event.sentence in self._replaced:
            return
        if event.sentence < self._released_below:
            yield event
            return
        sentence = self._waiting.setdefault(event.sentence, _Sentence())
        is_crowded = len(self._waiting) > MAX_WAITING_SENTENCES and isinstance(event, Speech)  # the text is kept
        sentence.events += [] if is_crowded else [event]
        if isinstance(event, Transcript):
            sentence.text += event.text
            if event.final:
                found = [match.term.source for match in self._terms.find(sentence.text)]
                sentence.is_held, sentence.is_cleared = bool(found), not found
                if found:
                    yield Held(event.sentence, sentence.text.strip(), found, doubtful_words(sentence.said))
        yield from self._release()

    def held_pieces(self, number: int) -> list[Transcript]:
        """What was said in a sentence, if it is being held."""
        sentence = self._waiting.get(number)
        return sentence.said if sentence and sentence.is_held else []

    def decide(self, number: int, replacement: Sequence[Committed | Speech] | None) -> list[Event]:
        """None approves it. An empty replacement withholds it."""
        sentence = self._waiting.get(number)
        if sentence and sentence.is_held:
            sentence.is_held, sentence.is_cleared = False, True
            if replacement is not None:
                sentence.events = list(replacement)
                self._replaced.add(number)
        return list(self._release())

    def _release(self) -> Iterator[Event]:
        while self._waiting and self._waiting[number := min(self._waiting)].is_cleared:
            self._released_below = number + 1
            yield from self._waiting.pop(number).events
