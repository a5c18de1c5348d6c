"""Cuts audio into utterances, given how likely each frame is to be speech.

Chunks of one utterance are contiguous, chunks never overlap, and no audio comes out during silence.
A speaker may only be hesitating when an utterance ends, so an empty chunk follows when the turn is over too.
"""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from edge_runtime.audio.samples import MODEL_RATE, NO_SAMPLES
from edge_runtime.events import Samples

FRAME_SAMPLES = 512
FRAME_S = FRAME_SAMPLES / MODEL_RATE
_START_PROBABILITY, _CONTINUE_PROBABILITY = 0.5, 0.35  # Silero's own pair
_START_FRAMES = 3  # shorter than any word, longer than a click
_LOOK_BACK_FRAMES = 16  # 0.5 s: a soft first syllable comes well before the detector is sure
END_SILENCE_S = 1.5
_TURN_END_S = 3.5


@dataclass(frozen=True, slots=True)
class Chunk:
    samples: Samples
    start_sample: int
    silence_s: float  # how long the speaker has been silent at the chunk's end
    ends_utterance: bool = False
    may_go_on: bool = False  # the utterance ends, but the next may belong to the same turn


def end_of_turn(at_sample: int) -> Chunk:
    return Chunk(NO_SAMPLES, at_sample, _TURN_END_S, ends_utterance=True)


class Chunker:
    def __init__(self) -> None:
        self._look_back: deque[Samples] = deque(maxlen=_LOOK_BACK_FRAMES)
        self._next_sample = 0
        self._voiced_frames = self._silent_frames = 0
        self.in_utterance = False
        self._turn_ends_at_sample: int | None = None  # set between an utterance's end and its turn's

    def push(self, frame: Samples, speech_probability: float) -> Chunk | None:
        self._next_sample += len(frame)
        if self.in_utterance:
            threshold = _START_PROBABILITY if self._silent_frames else _CONTINUE_PROBABILITY
            self._silent_frames = 0 if speech_probability >= threshold else self._silent_frames + 1
            if self._silent_frames * FRAME_S < END_SILENCE_S:
                return self._chunk(frame, ends=False)
            self._turn_ends_at_sample = self._next_sample + round((_TURN_END_S - END_SILENCE_S) * MODEL_RATE)
            return replace(self._chunk(frame, ends=True), may_go_on=True)
        self._look_back.append(frame)
        self._voiced_frames = self._voiced_frames + 1 if speech_probability >= _START_PROBABILITY else 0
        if self._voiced_frames < _START_FRAMES:
            is_over = self._turn_ends_at_sample is not None and self._next_sample >= self._turn_ends_at_sample
            return self._end_turn() if is_over else None
        self._turn_ends_at_sample = None
        samples = np.concatenate(self._look_back)
        self._look_back.clear()
        self._voiced_frames = self._silent_frames = 0
        return self._chunk(samples, ends=False)

    def flush(self, rest: Samples = NO_SAMPLES) -> Chunk | None:
        """End the utterance and the turn now. `rest` is what was left of the audio after the last whole frame."""
        self._next_sample += len(rest)
        if self.in_utterance:
            return self._chunk(rest, ends=True)
        self._look_back.append(rest)
        return None if self._turn_ends_at_sample is None else self._end_turn()

    def _end_turn(self) -> Chunk:
        self._turn_ends_at_sample = None
        return end_of_turn(self._next_sample - sum(map(len, self._look_back)))

    def _chunk(self, samples: Samples, *, ends: bool) -> Chunk:
        self.in_utterance = not ends
        return Chunk(samples, self._next_sample - len(samples), self._silent_frames * FRAME_S, ends)
