"""The text that is heard in a window, in one language: a transcript, or Whisper's own translation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from edge_runtime.events import Event, Notice, Samples
from edge_runtime.recogniser.bias import TermTree
from edge_runtime.recogniser.evidence import (
    TRANSCRIPT_SUPPORT,
    confidences,
    is_invented,
    is_sure,
    least_support,
    mean_probability,
    supported_count,
)
from edge_runtime.recogniser.excerpt import hear_excerpt
from edge_runtime.recogniser.gaps import first_gap, hear_gap
from edge_runtime.recogniser.pairing import count_in_sentence, count_in_step
from edge_runtime.recogniser.policy import (
    Policy,
    Word,
    after_the_same,
    committable,
    count_before,
    loop_start,
    overdue_count,
)
from edge_runtime.recogniser.sentences import Sentences
from edge_runtime.recogniser.whisper import Decoded, Encoded, Whisper, most_tokens
from edge_runtime.recogniser.window import Window
from edge_runtime.text.disfluency import breaks_off
from edge_runtime.text.hypothesis import by_unit, make_units, text_of, tokens_of
from edge_runtime.text.sentences import ends_sentence
from edge_runtime.text.units import separator

_EDGE_S = 0.1  # a token that looks this near the end of the audio is a guess, and so is all after it
_LAST_WORD_S = 0.8  # more speech than this after the last word is another word
_PATIENCE_S = 0.7
_CERTAIN_STOP = 0.97  # at the end of the audio, Whisper gives about 0.9 to a full stop after almost any word
_USUAL_SOURCE_PROBABILITY = 0.7  # in place of a source decode, which is too slow for every update
_MIN_UNCLEAR_S = 0.5  # less speech than this is left out without a notice
SecondHearing = Callable[[Samples, str, Sequence[float]], str | None]


class Track:
    """One language's words in the window. Only the track that `leads` decides where its sentences end."""

    def __init__(self, whisper: Whisper, source: str, lang: str, policy: Policy, *, leads: bool) -> None:
        self._source = source
        self.lang = lang
        self.policy = policy
        self.sentences = Sentences(source, lang, finds_ends=leads)
        self.committed: list[Word] = []  # those whose audio is still in the window
        self._pending: list[Word] = []
        self._previous: list[Word] = []  # what was pending before the last update
        self._last_commit_s = 0.0  # these two are marks: see `Window.cut_s`
        self._gaps_checked_s = 0.0
        self._whisper = whisper
        self.use(whisper)

    def use(self, whisper: Whisper) -> None:
        """Go on with another model, in mid-sentence if need be."""
        vocabulary = whisper.vocabulary
        if vocabulary.end != self._whisper.vocabulary.end:  # the English-only models number their tokens otherwise
            self.committed, self._pending = (
                [replace(unit, tokens=tuple(vocabulary.encode(unit.text))) for unit in units]
                for units in (self.committed, self._pending)
            )
        self._start = vocabulary.prompt(self._source, self.lang)
        self._bias = vocabulary.non_latin if self.lang != self._source else None
        self._whisper = whisper

    @property
    def is_between_sentences(self) -> bool:
        return not (self.sentences.text or self._pending)

    @property
    def has_pending_words(self) -> bool:
        return any(unit.is_word for unit in self._pending)

    def heard_s(self) -> float:
        """How far into the window the words reach. With no words, the model has judged it all to be noise."""
        return max((unit.end for unit in self.committed + self._pending if unit.is_word), default=math.inf)

    def hesitates(self) -> bool:
        """Whether a pause here is likely to be in mid-sentence."""
        is_certain = self._last_probability >= _CERTAIN_STOP
        return breaks_off(self._sentence_so_far, self.lang, is_sure_of_stop=is_certain)

    def pending_ends_sentence(self) -> bool:
        text = self._sentence_so_far
        return ends_sentence(text, "", self.lang) and not breaks_off(text, self.lang, is_sure_of_stop=True)

    def is_sure_of_sentence_end(self) -> bool:
        """Whisper ends any fragment with a full stop, but is surer of one where the voice has fallen."""
        return self._last_probability >= self.policy.stop_probability and self.pending_ends_sentence()

    @property
    def _sentence_so_far(self) -> str:
        return self.sentences.text + text_of(self._pending)

    @property
    def _last_probability(self) -> float:
        return self._pending[-1].probability if self._pending else 1.0

    def count_before(self, time_s: float) -> int:
        return count_before(self.committed + self._pending, time_s)

    def listen(self, encoded: Encoded, window: Window, terms: TermTree | None, *, to_the_end: bool) -> None:
        forced, voiced_s = tokens_of(self.committed), window.voiced_s()
        to_the_end = to_the_end or window.silence_s > _EDGE_S or self._is_overdue(window)

        def decode(draft: Sequence[int], terms: TermTree | None) -> tuple[Decoded, list[Word], list[Word]]:
            decoded = self._whisper.decode(
                encoded,
                self._start,
                forced,
                draft,
                max_new_tokens=most_tokens(voiced_s) - len(forced),
                until_s=math.inf if to_the_end else window.length_s - _EDGE_S,
                at_least_s=window.time_with_voice_left_s(_LAST_WORD_S) if self.policy.monotonic else 0.0,
                bias=self._bias,
                terms=terms,
            )
            pieces = self._whisper.vocabulary.pieces(decoded.tokens)
            return decoded, *make_units(decoded.tokens, pieces, decoded.times_s, decoded.probabilities, len(forced))

        decoded, committed, new = decode(tokens_of(self._pending), terms)
        # A forced word's attention can wander on to later speech, which would then pass for heard.
        latest_s = self._last_commit_s - window.cut_s
        self.committed = [replace(u, start=min(u.start, latest_s), end=min(u.end, latest_s)) for u in committed]
        if terms and decoded.swayed:
            _, _, plain = decode(decoded.tokens[len(forced) : decoded.swayed[0]], None)
            new = terms.vetted(self.committed, new, plain, self.lang)
        units = self.committed + (list(map(terms.respelt, new)) if terms else new)
        pending = units[len(self.committed) : loop_start(units, len(self.committed))]
        invented = not self.committed and is_invented(pending, decoded.no_speech_probability, voiced_s)
        self._previous = self._pending
        self._pending = [] if invented else pending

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

    def keep_before(self, time_s: float) -> None:
        """Forget the uncommitted words from this moment on."""
        del self._pending[max(0, self.count_before(time_s) - len(self.committed)) :]

    def commit_what_is_safe(self, window: Window, *, agree: bool, lead_s: float | None = None) -> list[Event]:
        """`lead_s` is how far into the window the leading track has come, if this one follows it."""
        edge_s = window.length_s + window.silence_s  # in a pause, a word gains certainty twice as fast
        count = committable(self._previous if agree else None, self._pending, edge_s, self.policy)
        if self._is_overdue(window):
            count = max(count, overdue_count(self._pending, edge_s, self.policy))
        if lead_s is not None:
            count = min(count, count_in_step(self.committed, self._pending, lead_s))
        return self._commit(self._supported(count, window), window)

    def commit_words(self, window: Window) -> list[Event]:
        """Commit up to the last sure word. The speech after a hesitation will settle the rest."""
        sure = (at for at, unit in enumerate(self._pending) if unit.is_word and is_sure(unit))
        count = max(sure, default=-1) + 1
        return self._commit(self._supported(count, window), window)

    def commit_heard(self, words: Sequence[Word], window: Window) -> list[Event]:
        """Commit words that were heard apart from this track, as a sentence of their own."""
        rated = [word.probability for word in words]
        return self.sentences.write(words, rated, len(words), window, close=True)

    def close_sentence_near(self, end_s: float, window: Window) -> list[Event]:
        """End the sentence where the leading track has ended its own."""
        return self._commit(count_in_sentence(self.committed, self._pending, end_s, self.lang), window, close=True)

    def conclude(self, window: Window, end_s: float, *, close: bool) -> list[Event]:
        """Commit all that was said before `end_s`, and forget what was not. `close` also ends the sentence."""
        if end_s < window.length_s:
            self.keep_before(end_s)
        count = self._supported(len(self._pending), window, is_last=True)
        notices: list[Event] = []
        if count < len(self._pending):
            reached_s = max((unit.end for unit in self.committed + self._pending[:count] if unit.is_word), default=0.0)
            if (lost_s := window.voiced_s(reached_s, end_s)) >= _MIN_UNCLEAR_S:
                notices.append(Notice("unclear", f"{lost_s:.1f} s of speech could not be understood, and are left out"))
            del self._pending[count:]
        has_words = self.heard_s() < math.inf
        return notices + self._commit(count, window, close=close, end_s=end_s if has_words else None)

    def finish(self, window: Window, cut_s: float, *, close: bool) -> list[Event]:
        """Conclude, and forget the words whose audio lies before the cut."""
        events = self.conclude(window, cut_s, close=close)
        kept = self.committed[self.count_before(cut_s) :] if cut_s < window.length_s else []
        self.committed = kept
        self._previous = []
        return events

    def leave_window(self, count: int, cut_s: float, window: Window) -> list[Event]:
        """The first `count` units go with the audio before the cut, committed if they were not yet."""
        staying = len(self.committed) + len(self._pending) - count
        events = self._commit(count - len(self.committed), window, end_s=cut_s) if count >= len(self.committed) else []
        self.committed, self._pending = (
            [replace(unit, start=unit.start - cut_s, end=unit.end - cut_s) for unit in units]
            for units in (self.committed[len(self.committed) + len(self._pending) - staying :], self._pending)
        )
        return events

    def _is_overdue(self, window: Window) -> bool:
        waited_s = window.voiced_s(after_s=self._last_commit_s - window.cut_s)
        return waited_s > self.policy.unsure_hold_s + _PATIENCE_S

    def _supported(self, count: int, window: Window, *, is_last: bool = False) -> int:
        """How many of the first `count` pending units the audio supports. `is_last` means that the rest is dropped."""
        pending = self._pending
        if all(is_sure(unit) for unit in pending[:count] if unit.is_word):  # the check takes a decoder pass
            return count
        by_token = self._whisper.probabilities_in_silence(self._start + tokens_of(self.committed), tokens_of(pending))
        in_silence = [min(own) for own in by_unit(pending, by_token)]

        def supported(least: float) -> int:
            return min(count, supported_count(pending, in_silence, least, is_start=not self.committed))

        if self.policy.monotonic:
            return supported(TRANSCRIPT_SUPPORT)
        voiced_s = window.voiced_s()
        if not is_last:
            return supported(least_support(voiced_s, _USUAL_SOURCE_PROBABILITY))
        fewest, most = (supported(least_support(voiced_s, probability)) for probability in (0.0, 1.0))
        if fewest == most:
            return most
        source = hear_excerpt(self._whisper, window, 0.0, window.length_s, self._source)
        return supported(least_support(voiced_s, mean_probability(source)))

    def _fill_gaps(self, count: int, window: Window, end_s: float | None) -> int:
        """Put skipped words in among the first `count` pending units, and up to `end_s`. Returns their new count."""
        while gap := first_gap(
            self.committed + self._pending[:count],
            len(self.committed),
            window.voiced_s,
            checked_s=self._gaps_checked_s - window.cut_s,
            end_s=end_s,
        ):
            missed = hear_gap(self._whisper, window, gap, self.committed + self._pending, self.lang)
            # A long gap can be heard only in part, and then the rest of it is the next one.
            reached_s = max((unit.end for unit in missed if unit.is_word), default=gap.to_s)
            self._gaps_checked_s = window.cut_s + (reached_s if reached_s > gap.from_s else gap.to_s)
            at = gap.index - len(self.committed)
            self._pending[at:at] = missed
            count += len(missed)
        return count

    def _commit(self, count: int, window: Window, *, close: bool = False, end_s: float | None = None) -> list[Event]:
        """`end_s` is given when the audio before it will not be heard again."""
        if self.policy.monotonic:
            count = self._fill_gaps(count, window, end_s)
        units = self._pending
        self.committed = self.committed + units[:count]
        self._pending = units[count:]
        if count:
            self._last_commit_s = window.cut_s + window.length_s
        return self.sentences.write(units, confidences(units, self.policy), count, window, close=close)
