"""Turns a track's committed words into events, in numbered sentences."""

from collections.abc import Sequence
from statistics import fmean

from edge_runtime.events import DOUBTFUL_BELOW, Committed, Event, Transcript, Translation
from edge_runtime.recogniser.policy import Word
from edge_runtime.recogniser.window import Window
from edge_runtime.text.disfluency import breaks_off, is_filler
from edge_runtime.text.hypothesis import text_of
from edge_runtime.text.script import Writer
from edge_runtime.text.sentences import CLAUSE_END, ends_sentence
from edge_runtime.text.units import count_words

_WORD_TAIL_S = 0.2  # attention rests near the start of a token
_SURE_STOP = 0.8  # once the next words have been heard
# A translator needs sentences of bounded length, also from a speaker who never ends one.
_LONG_SENTENCE_WORDS, _MAX_SENTENCE_WORDS = 40, 70


def ends_clause(units: Sequence[Word], index: int) -> bool:
    """The next unit's first character shows whether the mark stands inside a number."""
    text = units[index].text
    mark = CLAUSE_END.search(text + text_of(units[index + 1 : index + 2])[:1])
    return mark is not None and mark.start() < len(text)


class Sentences:
    """The sentences of one track. Unless it `finds_ends`, a sentence ends only where the caller closes it."""

    def __init__(self, source: str, lang: str, *, finds_ends: bool) -> None:
        self._lang = lang
        self._event_type = Transcript if lang == source else Translation
        self._finds_ends = finds_ends
        self._writer = Writer(lang)
        self._confidence = 1.0  # of the last words, which also serves for the punctuation after them
        self._follows_filler = False
        self.number = 0
        self.text = ""  # of the sentence that is open
        self.end_s = 0.0  # the second of input that the events have reached

    def write(
        self, units: Sequence[Word], confidences: Sequence[float], count: int, window: Window, *, close: bool
    ) -> list[Event]:
        """The first `count` units: an event for each clause, with doubtful words apart. The rest become the draft."""
        events: list[Event] = []
        first = 0
        for index, unit in enumerate(units[:count]):
            self.text += unit.text
            is_last = index == count - 1
            final = (close and is_last) or self._ends_sentence(units, index)
            rated = [confidences[at] for at in range(first, index + 1) if units[at].is_word]
            changes_doubt = (
                not is_last
                and units[index + 1].is_word
                and any((own < DOUBTFUL_BELOW) != (confidences[index + 1] < DOUBTFUL_BELOW) for own in rated)
            )
            if final or is_last or changes_doubt or ends_clause(units, index):
                self._confidence = fmean(rated) if rated else self._confidence
                events.append(self._event(units[first : index + 1], window, final=final))
                first = index + 1
        if close and self.text:
            events.append(self._event([], window, final=True))
        return events + self._writer.draft(text_of(units[count:]))

    def _ends_sentence(self, units: Sequence[Word], index: int) -> bool:
        following = units[index + 1 : index + 3]
        if not (self._finds_ends and following):
            return False
        if not following[0].is_word and not following[0].text[0].isspace():
            return False
        if count_words(self.text) >= (_LONG_SENTENCE_WORDS if ends_clause(units, index) else _MAX_SENTENCE_WORDS):
            return True
        if not ends_sentence(self.text, text_of(following), self._lang):
            return False
        return not breaks_off(self.text, self._lang, is_sure_of_stop=units[index].probability >= _SURE_STOP)

    def _without_fillers(self, units: Sequence[Word]) -> str:
        """A translation's text, less any filler and the comma after it."""
        text = ""
        for unit in units:
            is_its_comma = self._follows_filler and unit.text == ","
            self._follows_filler = is_filler(unit.text.strip(), self._lang)
            if not (self._follows_filler or is_its_comma):
                text += unit.text
        return text

    def _event(self, units: Sequence[Word], window: Window, *, final: bool) -> Committed:
        start_s = self.end_s
        if words := [unit for unit in units if unit.is_word]:
            start_s = max(start_s, window.origin_s + min(word.start for word in words))
            end_s = min(window.length_s, max(word.end for word in words) + _WORD_TAIL_S)
            self.end_s = max(start_s, window.origin_s + end_s)
        text = self._writer.write(text_of(units) if self._event_type is Transcript else self._without_fillers(units))
        event = self._event_type(self._lang, text, start_s, self.end_s, self.number, final, confidence=self._confidence)
        if final:
            self.number += 1
            self.text = ""
        return event
