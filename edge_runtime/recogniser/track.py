"""The text that is heard in a window, in one language: a transcript, or Whisper's own translation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from edge_runtime.events import Committed, Event, Samples, Transcript, Translation
from edge_runtime.recogniser.bias import TermTree
from edge_runtime.recogniser.policy import (
    Policy,
    Word,
    after_the_same,
    committable,
    is_invented,
    is_stray_ending,
    loop_start,
    overdue_count,
    skipped_until_s,
)
from edge_runtime.recogniser.whisper import Encoded, Whisper
from edge_runtime.recogniser.window import Window
from edge_runtime.text.hypothesis import make_units, text_of, tokens_of
from edge_runtime.text.script import Writer
from edge_runtime.text.sentences import CLAUSE_END, ends_sentence
from edge_runtime.text.units import count_words, separator

# Without an example, Whisper mixes the two scripts and leaves out the punctuation that ends sentences.
_STYLE_PROMPTS = {"zh": "以下是普通话的句子，请看。", "zh-Hant": "以下是普通話的句子，請看。"}
_MAX_TOKENS_PER_S = 16  # Whisper spells some scripts out byte by byte
_EDGE_S = 0.1  # a token that looks this near the end of the audio is a guess, and so is all after it
_LAST_WORD_S = 0.8  # more speech than this after the last word is another word
_PATIENCE_S = 0.7
_WORD_TAIL_S = 0.2  # attention rests near the start of a token
# A translator needs sentences of bounded length, also from a speaker who never ends one.
_LONG_SENTENCE_WORDS, _MAX_SENTENCE_WORDS = 40, 70
SecondHearing = Callable[[Samples, str, Sequence[float]], str | None]


class Track:
    def __init__(self, whisper: Whisper, source: str, lang: str, policy: Policy) -> None:
        self._source, self.lang, self.policy = source, lang, policy
        self._event_type = Transcript if lang == source else Translation
        self.committed: list[Word] = []  # those whose audio is still in the window
        self._pending: list[Word] = []
        self._previous: list[Word] = []  # what was pending before the last update
        self.sentence, self._last_commit_s = 0, 0.0
        self._writer, self._sentence_text, self._end_s = Writer(lang), "", 0.0
        self._whisper = whisper
        self.use(whisper)

    def use(self, whisper: Whisper) -> None:
        """Go on with another model, in mid-sentence if need be."""
        vocabulary, is_translating = whisper.vocabulary, self.lang != self._source
        if vocabulary.end != self._whisper.vocabulary.end:  # the English-only models number their tokens otherwise
            self.committed, self._pending = (
                [replace(unit, tokens=tuple(vocabulary.encode(unit.text))) for unit in units]
                for units in (self.committed, self._pending)
            )
        style = vocabulary.encode(_STYLE_PROMPTS[self.lang]) if self.lang in _STYLE_PROMPTS else []
        self._start = vocabulary.start_tokens(self._source, translating=is_translating, context=style)
        self._whisper, self._bias = whisper, vocabulary.non_latin if is_translating else None

    @property
    def is_between_sentences(self) -> bool:
        return not (self._sentence_text or self._pending)

    @property
    def has_pending_words(self) -> bool:
        return any(unit.is_word for unit in self._pending)

    def heard_s(self) -> float:
        """How far into the window the words reach. With no words, the model has judged it all to be noise."""
        return max((unit.end for unit in self.committed + self._pending if unit.is_word), default=math.inf)

    def skipped_until_s(self, window: Window) -> float | None:
        return skipped_until_s(self.committed, self._pending, window.voiced_s, self.policy)

    def pending_ends_sentence(self) -> bool:
        return ends_sentence(self._sentence_text + text_of(self._pending), "", self.lang)

    def is_sure_of_sentence_end(self) -> bool:
        """Whisper ends any fragment with a full stop, but is surer of one where the voice has fallen."""
        is_sure = not self._pending or self._pending[-1].probability >= self.policy.stop_probability
        return is_sure and self.pending_ends_sentence()

    def count_before(self, time_s: float) -> int:
        units = self.committed + self._pending
        return next((index for index, unit in enumerate(units) if unit.is_word and unit.start >= time_s), len(units))

    def listen(self, encoded: Encoded, window: Window, terms: TermTree | None, *, to_the_end: bool) -> None:
        forced, voiced_s = tokens_of(self.committed), window.voiced_s()
        to_the_end = to_the_end or window.silence_s > _EDGE_S or self._is_overdue(window)
        decoded = self._whisper.decode(
            encoded,
            self._start,
            forced,
            tokens_of(self._pending),
            max_new_tokens=round(_MAX_TOKENS_PER_S * (voiced_s + 1)) - len(forced),
            until_s=math.inf if to_the_end else window.length_s - _EDGE_S,
            at_least_s=window.time_with_voice_left_s(_LAST_WORD_S) if self.policy.monotonic else 0.0,
            bias=self._bias,
            terms=terms,
        )
        pieces = self._whisper.vocabulary.pieces(decoded.tokens)
        self.committed, new = make_units(decoded.tokens, pieces, decoded.times_s, decoded.probabilities, len(forced))
        units = self.committed + (list(map(terms.respelt, new)) if terms else new)
        pending = units[len(self.committed) : loop_start(units, len(self.committed))]
        invented = not self.committed and (
            is_invented(pending, decoded.no_speech_probability, voiced_s)
            or (not self.policy.monotonic and window.begins_in_speech and is_stray_ending(pending, voiced_s))
        )
        self._previous, self._pending = self._pending, [] if invented else pending

    def hear_again(self, window: Window, hearing: SecondHearing) -> None:
        """Another recogniser's words for the whole window take the place of those that are not committed."""
        words = [unit for unit in self._pending if unit.is_word]
        text = hearing(window.levelled(), self.lang, [word.probability for word in words]) if words else None
        if text:
            tokens = self._whisper.vocabulary.encode(separator(".", text) + text)
            times_s = [0.0] * len(tokens)
            units = make_units(tokens, self._whisper.vocabulary.pieces(tokens), times_s, [1.0] * len(tokens))[1]
            if rest := after_the_same(self.committed, units):
                step_s = (words[-1].end - words[0].start) / len(rest)
                starts_s = (words[0].start + step_s * index for index in range(len(rest)))
                self._pending = [replace(u, start=s, end=s + step_s) for u, s in zip(rest, starts_s, strict=True)]

    def commit_what_is_safe(self, window: Window, *, agree: bool) -> list[Event]:
        edge_s = window.length_s + window.silence_s  # in a pause, a word gains certainty twice as fast
        count = committable(self._previous if agree else None, self._pending, edge_s, self.policy)
        if self._is_overdue(window):
            count = max(count, overdue_count(self._pending, edge_s, self.policy))
        return self._commit(count, window)

    def _is_overdue(self, window: Window) -> bool:
        waited_s = window.voiced_s(after_s=max(0.0, self._last_commit_s - window.origin_s))
        return waited_s > self.policy.unsure_hold_s + _PATIENCE_S

    def close_sentence(self, window: Window) -> list[Event]:
        return self._commit(len(self._pending), window, close=True)

    def finish(self, window: Window, cut_s: float, *, close: bool) -> list[Event]:
        """Commit all that lies before the cut, and forget the window. `close` also ends the sentence."""
        count = max(0, self.count_before(cut_s) - len(self.committed))
        self._pending = self._pending if cut_s >= window.length_s else self._pending[:count]
        events = self._commit(len(self._pending), window, close=close)
        self.committed, self._previous = [], []
        return events

    def leave_window(self, count: int, cut_s: float, window: Window) -> list[Event]:
        events = self._commit(count - len(self.committed), window) if count > len(self.committed) else []
        self.committed, self._pending = (
            [replace(unit, start=unit.start - cut_s, end=unit.end - cut_s) for unit in units]
            for units in (self.committed[count:], self._pending)
        )
        return events

    def _commit(self, count: int, window: Window, *, close: bool = False) -> list[Event]:
        """One event a clause, then the new draft."""
        units, first = self._pending, 0
        self.committed, self._pending = self.committed + units[:count], units[count:]
        self._last_commit_s = window.origin_s + window.length_s if count else self._last_commit_s
        events: list[Event] = []
        for index, unit in enumerate(units[:count]):
            self._sentence_text += unit.text
            following = units[index + 1 : index + 3]
            ends_clause = bool(CLAUSE_END.search(unit.text + text_of(following)[:1]))
            final = self._ends_sentence(following, ends_clause) if following else close
            if final or ends_clause or index == count - 1:
                events.append(self._event(units[first : index + 1], window, final=final))
                first = index + 1
        if close and self._sentence_text:
            events.append(self._event([], window, final=True))
        return events + self._writer.draft(text_of(self._pending))

    def _ends_sentence(self, following: Sequence[Word], ends_clause: bool) -> bool:
        if not following[0].is_word and not following[0].text[0].isspace():
            return False
        too_long = count_words(self._sentence_text) >= (_LONG_SENTENCE_WORDS if ends_clause else _MAX_SENTENCE_WORDS)
        return too_long or ends_sentence(self._sentence_text, text_of(following), self.lang)

    def _event(self, units: Sequence[Word], window: Window, *, final: bool) -> Committed:
        start_s = self._end_s
        if words := [unit for unit in units if unit.is_word]:
            start_s = max(start_s, window.origin_s + min(word.start for word in words))
            end_s = min(window.length_s, max(word.end for word in words) + _WORD_TAIL_S)
            self._end_s = max(start_s, window.origin_s + end_s)
        text = self._writer.write(text_of(units))
        event = self._event_type(self.lang, text, start_s, self._end_s, self.sentence, final)
        if final:
            self.sentence, self._sentence_text = self.sentence + 1, ""
        return event
