"""Follows which language is spoken. It can change only at a pause, and only on enough speech to be sure."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from edge_runtime.audio.samples import NO_SAMPLES
from edge_runtime.chunker.policy import FRAME_S, Chunk
from edge_runtime.events import Samples
from edge_runtime.languages import ENGLISH

_PAUSE_S, _TURN_END_S = 0.25, 0.5
_LOOK_BACK_CHUNKS = 8
_TESTS_AT_S = (0.9, 1.6, 2.6)  # of speech since the pause; nothing of it is recognised until one decides
_SURE, _SURE_AT_ONCE = 0.98, 0.998
_LIKELY_IN_NEW_TURN, _LIKELY_IN_MID_TURN = 0.5, 0.9
# Whisper takes a second of anything for English, and more than that for the language of the speaker's accent.
_ACCENT_ODDS = 6
_MIN_TURN_S, _MIN_SURE_S = 0.7, 1.5  # "OK" is shorter than the first, and a borrowed word than the second
Identify = Callable[[Samples], Mapping[str, float]]


def decide(
    current: str | None, chances: Mapping[str, float], voiced_s: float, *, is_last: bool, is_new_turn: bool = True
) -> str | None:
    """The language from here on, or None if more speech is needed."""
    is_long = voiced_s >= _MIN_SURE_S
    odds = {lang: chance * (_ACCENT_ODDS if is_long and lang == ENGLISH else 1) for lang, chance in chances.items()}
    best = max(odds, key=odds.__getitem__)
    chance = odds[best] / sum(odds.values())
    is_sure = chance >= (_SURE if is_long else _SURE_AT_ONCE)
    if current in (None, best):
        return best if is_sure or is_last else None
    if is_last:
        likely = _LIKELY_IN_NEW_TURN if is_new_turn else _LIKELY_IN_MID_TURN
        return best if (chance >= likely and is_long) or (chance >= _SURE and voiced_s >= _MIN_TURN_S) else current
    return best if is_sure and is_long else None


class LanguageFollower:
    """Passes chunks on. Before those of a new language comes its code, and before that the old utterance is ended."""

    def __init__(self, identify: Identify) -> None:
        self._identify = identify
        self.language: str | None = None
        self._before: deque[Chunk] = deque(maxlen=_LOOK_BACK_CHUNKS)
        self._held: list[Chunk] = []
        self._is_open, self._tests = True, 0

    def push(self, chunk: Chunk, forced: str | None = None) -> Iterator[Chunk | str]:
        if self._held or (self._is_open and not chunk.silence_s) or forced not in (None, self.language):
            self._held.append(chunk)
            if language := forced or self._test(chunk):
                yield from self._release(language)
        elif self.language:
            self._before.append(chunk)
            yield chunk
        if chunk.ends_utterance:
            self._before.clear()
        self._is_open |= chunk.ends_utterance or chunk.silence_s >= _PAUSE_S

    def _test(self, chunk: Chunk) -> str | None:
        voiced_s = FRAME_S * (2 + sum(not held.silence_s for held in self._held))
        has_ended = chunk.ends_utterance or chunk.silence_s >= _TURN_END_S
        if not has_ended and voiced_s < _TESTS_AT_S[self._tests]:
            return None
        self._tests += 1
        if self.language and voiced_s < _MIN_TURN_S:
            return self.language
        chances = self._identify(np.concatenate([held.samples for held in (*self._look_back(), *self._held)]))
        is_last, is_new_turn = (
            has_ended or self._tests == len(_TESTS_AT_S),
            not self._before or self._before[-1].silence_s >= _TURN_END_S,
        )
        return decide(self.language, chances, voiced_s, is_last=is_last, is_new_turn=is_new_turn)

    def _look_back(self) -> Sequence[Chunk]:
        """The detector hears a first syllable late."""
        return [chunk for chunk in self._before if chunk.silence_s]

    def _release(self, language: str) -> Iterator[Chunk | str]:
        held, self._held, self._is_open, self._tests = self._held, [], False, 0
        if language != self.language:
            if self._before:
                yield Chunk(NO_SAMPLES, held[0].start_sample, self._before[-1].silence_s, ends_utterance=True)
                lead_in = np.concatenate([NO_SAMPLES, *(chunk.samples for chunk in self._look_back())])
                first = held[0]
                held[0] = Chunk(
                    np.concatenate([lead_in, first.samples]),
                    first.start_sample - len(lead_in),
                    first.silence_s,
                    first.ends_utterance,
                )
            self.language = language
            yield language
        self._before.clear()
        self._before.append(held[-1])
        yield from held
