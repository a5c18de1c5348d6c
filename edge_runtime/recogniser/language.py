"""Follows which language is spoken. It can change only at a pause, and only on enough speech to be sure."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from edge_runtime.audio.samples import NO_SAMPLES
from edge_runtime.chunker.policy import FRAME_S, Chunk
from edge_runtime.events import Samples

_PAUSE_S, _TURN_END_S = 0.25, 0.5
_LOOK_BACK_CHUNKS = 8
_TESTS_AT_S = (0.9, 1.6, 2.6)  # of speech since the pause; nothing of it is recognised until one decides
_SURE_TO_STAY, _SURE_TO_SWITCH, _LIKELY = 0.8, 0.98, 0.7
_MIN_TURN_S, _MIN_SURE_S = 0.7, 1.5  # "OK" is shorter than the first, and a borrowed word than the second
Identify = Callable[[Samples], Mapping[str, float]]


def decide(current: str | None, chances: Mapping[str, float], voiced_s: float, *, is_last: bool) -> str | None:
    """The language from here on, or None if more speech is needed."""
    best = max(chances, key=chances.__getitem__)
    if current is None:
        return best if is_last or chances[best] >= _SURE_TO_SWITCH else None
    is_sure = chances[best] >= _SURE_TO_SWITCH and voiced_s >= (_MIN_TURN_S if is_last else _MIN_SURE_S)
    if is_sure or (is_last and chances[best] >= _LIKELY and voiced_s >= _MIN_SURE_S):
        return best
    return current if is_last or chances.get(current, 0) >= _SURE_TO_STAY else None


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
        return decide(self.language, chances, voiced_s, is_last=has_ended or self._tests == len(_TESTS_AT_S))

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
