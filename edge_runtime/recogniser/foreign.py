"""Notices speech in another language than the source. Whisper would write made-up words of the source for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from edge_runtime.languages import spoken
from edge_runtime.recogniser.evidence import mean_probability
from edge_runtime.recogniser.excerpt import hear_excerpt
from edge_runtime.recogniser.policy import Word
from edge_runtime.recogniser.whisper import Encoded, Whisper
from edge_runtime.recogniser.window import Window

# Seconds of speech: before a phrase is looked at, before it can pass, before it can be refused, and at most.
_FIRST_LOOK_S = 0.4
_PASS_S = 1.2
_REFUSE_S = 1.0
_PATIENCE_S = 3.0
_MAX_HELD_S = 8.0
_MARGIN_S = 0.15  # the detector hears a first and a last sound late
_SUSPECT_BELOW = 0.2
_SURE = 0.75
# Whisper mistakes these for one another, so none of a group counts as foreign to the rest.
_KIN = """
af nl, ar mt, as bn, az tk tr, ba kk tt uz, be ru uk, bg mk, bs hr sl sr mk, ca es gl oc, gl pt, cs sk, da nn no sv,
de lb yi, fa ps tg, fo is, br fr ht oc, gu hi mr ne pa sa sd ur, id jw ms su, it la, lo th, yue zh
"""


@dataclass(frozen=True, slots=True)
class Suspect:
    """Speech from `from_s` on, of which no word may be committed. With a `lang`, it is foreign up to `to_s`."""

    from_s: float
    to_s: float
    lang: str | None = None
    words: tuple[Word, ...] = ()  # as they are heard in that language


class LanguageGuard:
    """Looks at the start of each phrase, at the cost of one decoder step, and closely only at one that is suspect."""

    def __init__(self, source: str, other_sources: Sequence[str]) -> None:
        self._source = source
        expected = set(map(spoken, (source, *other_sources)))
        groups = [group.split() for group in _KIN.split(",")]
        self._own = expected.union(*(group for group in groups if expected.intersection(group)))
        self._passed_s = -1.0  # where the last phrase that passed began, as a mark: see `Window.cut_s`
        self.foreign: str | None = None  # the language that is being spoken in place of the source

    def suspect(self, whisper: Whisper, encoded: Encoded, window: Window, *, is_last: bool) -> Suspect | None:
        """The first speech in the window that may not be in the source language. `is_last` means no more will come."""
        if not whisper.vocabulary.is_multilingual:
            return None
        langs = whisper.spoken_languages
        run: list[tuple[float, float]] = []
        is_over = is_last
        for start_s, end_s in window.phrases_s():
            if window.cut_s + start_s <= self._passed_s or (start_s == 0 and not self.foreign):
                continue
            is_open = end_s == window.length_s and not is_last
            if end_s - start_s < (_REFUSE_S if self.foreign and start_s == 0 else _FIRST_LOOK_S):
                if run or self.foreign:  # it is too short to tell, so it goes with what came before
                    run.append((start_s, end_s))
                continue
            chances = whisper.languages_within(encoded, start_s - _MARGIN_S, end_s + _MARGIN_S, langs)
            if self._rival(chances) and sum(chances.get(lang, 0) for lang in self._own) < _SUSPECT_BELOW:
                run.append((start_s, end_s))
            elif run:
                is_over = True
                break
            elif not is_open or end_s - start_s >= _PASS_S:
                self._passed_s = window.cut_s + start_s + _MARGIN_S
                self.foreign = None
        return self._judge(whisper, window, run, langs, is_over=is_over) if run else None

    def _judge(
        self, whisper: Whisper, window: Window, run: list[tuple[float, float]], langs: list[str], *, is_over: bool
    ) -> Suspect | None:
        from_s, to_s = max(0.0, run[0][0] - _MARGIN_S), min(window.length_s, run[-1][1] + _MARGIN_S)
        voiced_s = window.voiced_s(from_s, to_s)
        is_due = is_over or voiced_s >= (_MAX_HELD_S if self.foreign else _PATIENCE_S)
        if not is_due:
            return Suspect(from_s, to_s)
        if foreign := self._confirmed(whisper, window, from_s, to_s, langs):
            self.foreign = foreign.lang
            return foreign
        self._passed_s = window.cut_s + run[-1][0] + _MARGIN_S
        self.foreign = None
        return None

    def _confirmed(
        self, whisper: Whisper, window: Window, from_s: float, to_s: float, langs: list[str]
    ) -> Suspect | None:
        """The stretch with its language and words, if it still seems foreign when it is heard by itself."""
        is_short = window.voiced_s(from_s, to_s) < _REFUSE_S
        lang = self.foreign  # a short stretch can only be the rest of a longer one
        if not is_short:
            chances = whisper.languages(window.excerpt(from_s, to_s), langs)
            if (rival := self._rival(chances)) and chances[rival] >= _SURE:
                lang = rival
        if lang is None:
            return None
        words = hear_excerpt(whisper, window, from_s, to_s, lang)
        if not is_short:  # a strong accent passes for its own language, but the words are likelier in the source
            own_words = hear_excerpt(whisper, window, from_s, to_s, self._source)
            if mean_probability(own_words) >= mean_probability(words):
                return None
        return Suspect(from_s, to_s, lang, tuple(words))

    def _rival(self, chances: Mapping[str, float]) -> str | None:
        best = max(chances, key=chances.__getitem__)
        return None if best in self._own else best
