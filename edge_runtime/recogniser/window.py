"""The audio that the recogniser still needs."""

import math
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edge_runtime.audio.samples import MODEL_RATE, NO_SAMPLES
from edge_runtime.chunker.policy import Chunk
from edge_runtime.events import Samples

LEAD_IN_S, _MIN_PAUSE_S, _MAX_WORD_S = 0.5, 0.15, 1.5
_BREATH_S = 0.25  # a pause this long parts two phrases
_SPEECH_TAIL_S = 0.15
_LATE_ONSET_S = 0.9  # how long the detectors can take to hear a quiet voice after a loud one
_ONSET_SAMPLES = 1536  # of an utterance's first chunk; the rest is look-back
_BLOCK_SAMPLES = 160
_THROUGH_A_BLOCK = np.linspace(0, 1, _BLOCK_SAMPLES, endpoint=False, dtype=np.float32)
_MIN_PEAK, _MAX_GAIN, _MAX_RANGE = 0.25, 100, 6
_LEVEL_REACH_BLOCKS, _ENERGY_BLOCKS = 40, 4


def _blocks(values: np.ndarray) -> np.ndarray:
    return np.pad(values, (0, -len(values) % _BLOCK_SAMPLES)).reshape(-1, _BLOCK_SAMPLES)


def _after_silence(chunk: Chunk) -> Chunk:
    """Whisper takes sound that starts at once for the middle of a sentence, and may leave its first word out."""
    lacking = round(LEAD_IN_S * MODEL_RATE) - len(chunk.samples)
    return replace(chunk, samples=np.pad(chunk.samples, (lacking, 0)), start_sample=chunk.start_sample - lacking)


class Window:
    """Times are seconds from the window's start, which is `origin_s` into the input."""

    def __init__(self) -> None:
        # The window is the start of these. The rest is room, so that adding a chunk does not copy all before it.
        self._all_samples, self._all_voiced = NO_SAMPLES, np.zeros(0, bool)
        self._start_sample = self._length = 0
        self._cut_samples = 0
        self.silence_s, self._in_utterance = 0.0, False

    @property
    def _samples(self) -> Samples:
        return self._all_samples[: self._length]

    @property
    def _is_voiced(self) -> np.ndarray:
        return self._all_voiced[: self._length]

    @property
    def has_voice(self) -> bool:
        return self._length > 0 and bool(self._is_voiced[self._is_voiced.argmax()])  # it stops at the first

    @property
    def origin_s(self) -> float:
        return self._start_sample / MODEL_RATE

    @property
    def cut_s(self) -> float:
        """How much audio has left the window. Add it to a time to get a mark that no cut or shortened pause moves."""
        return self._cut_samples / MODEL_RATE

    @property
    def length_s(self) -> float:
        return self._length / MODEL_RATE

    def voiced_s(self, after_s: float = 0.0, before_s: float = math.inf) -> float:
        return int(np.count_nonzero(self._is_voiced[self._span(after_s, before_s)])) / MODEL_RATE

    def _span(self, from_s: float, to_s: float) -> slice:
        first, stop = (round(min(max(0.0, time_s), self.length_s) * MODEL_RATE) for time_s in (from_s, to_s))
        return slice(first, stop)

    def excerpt(self, from_s: float, to_s: float) -> Samples:
        """A stretch to be heard by itself. It comes after `LEAD_IN_S` of silence."""
        return np.pad(self.levelled()[self._span(from_s, to_s)], (round(LEAD_IN_S * MODEL_RATE), 0))

    def time_with_voice_left_s(self, voiced_s: float) -> float:
        """The moment after which there is still this much speech."""
        voiced = np.flatnonzero(self._is_voiced)[: -round(voiced_s * MODEL_RATE)]
        return int(voiced[-1]) / MODEL_RATE if len(voiced) else 0.0

    def levelled(self) -> Samples:
        """Whisper skips speech that is much quieter than the speech beside it, so the quiet is brought up."""
        peaks = np.abs(_blocks(self._samples)).max(axis=1)
        voiced = np.flatnonzero(_blocks(self._is_voiced).any(axis=1))
        nearby = sliding_window_view(np.pad(peaks, _LEVEL_REACH_BLOCKS), 2 * _LEVEL_REACH_BLOCKS + 1).max(axis=1)
        if len(voiced):  # a pause takes the level of the quieter speech beside it, so that its noise stays below that
            following = np.searchsorted(voiced, np.arange(len(peaks)))
            before, after = (nearby[voiced.take(following + side, mode="clip")] for side in (-1, 0))
            nearby = np.maximum(nearby, np.minimum(before, after))
        loudest = max(float(peaks.max()), _MIN_PEAK / _MAX_GAIN)
        gains = (loudest / _MAX_RANGE / np.maximum(nearby, 1e-6)).clip(1, _MAX_GAIN) * max(1.0, _MIN_PEAK / loudest)
        gliding = gains[:, None] + np.diff(gains, append=gains[-1])[:, None] * _THROUGH_A_BLOCK
        return np.asarray(self._samples * gliding.ravel()[: self._length], np.float32)

    def append(self, chunk: Chunk) -> None:
        if not len(chunk.samples):
            self._in_utterance = not chunk.ends_utterance
            return
        if not self._in_utterance and self._length + len(chunk.samples) < LEAD_IN_S * MODEL_RATE:
            chunk = _after_silence(chunk)
        self._in_utterance = not chunk.ends_utterance
        if chunk.start_sample != self._start_sample + self._length:
            self.cut(self.length_s)
            self._start_sample = chunk.start_sample
        elif not self.has_voice:
            self.cut(self.length_s - LEAD_IN_S)
        added = slice(self._length, self._length + len(chunk.samples))
        if added.stop > len(self._all_samples):
            self._all_samples, self._all_voiced = (np.pad(x, (0, added.stop)) for x in (self._samples, self._is_voiced))
        self._all_samples[added], self._all_voiced[added] = chunk.samples, False
        self._all_voiced[added][-_ONSET_SAMPLES:] = not chunk.silence_s
        self._length, self.silence_s = added.stop, chunk.silence_s

    def resume(self, chunk: Chunk) -> None:
        """Append speech that follows a hesitation, and shorten the pause to a second: Whisper ends a sentence at more.

        The audio before the pause then seems to have come later than it did.
        """
        speech_end = max(0, self._length - round(self.silence_s * MODEL_RATE))
        self._start_sample = chunk.start_sample - self._length
        self.append(chunk)
        onset = self._length - min(len(chunk.samples), _ONSET_SAMPLES)
        first = speech_end + round(_SPEECH_TAIL_S * MODEL_RATE)
        stop = max(first, onset - round(_LATE_ONSET_S * MODEL_RATE))
        self._all_samples = np.delete(self._samples, slice(first, stop))
        self._all_voiced = np.delete(self._is_voiced, slice(first, stop))
        self._length -= stop - first
        self._start_sample += stop - first

    def cut(self, time_s: float) -> None:
        """Drop the audio before `time_s`."""
        count = min(self._length, max(0, round(time_s * MODEL_RATE)))
        self._all_samples, self._all_voiced = self._all_samples[count:], self._all_voiced[count:]
        self._start_sample, self._length = self._start_sample + count, self._length - count
        self._cut_samples += count

    def drop_speech_before(self, time_s: float) -> None:
        """Like `cut`, but silence at the end stays, as the lead-in of what is said next."""
        self._is_voiced[: round(time_s * MODEL_RATE)] = False
        self.cut(min(time_s, self.length_s - self.silence_s))

    def pauses_s(self) -> list[float]:
        """A moment in each pause between two stretches of speech."""
        edges = np.flatnonzero(np.diff(self._is_voiced, prepend=False))[1:] / MODEL_RATE
        pauses = zip(edges[0::2], edges[1::2], strict=False)
        return [float(max(start, stop - _LATE_ONSET_S)) for start, stop in pauses if stop - start >= _MIN_PAUSE_S]

    def phrases_s(self) -> list[tuple[float, float]]:
        """The start and the end of each stretch of speech between breaths."""
        edges_s = np.flatnonzero(np.diff(self._is_voiced, prepend=False, append=False)) / MODEL_RATE
        phrases: list[tuple[float, float]] = []
        for start_s, end_s in edges_s.reshape(-1, 2).tolist():
            if phrases and start_s - phrases[-1][1] < _BREATH_S:
                start_s = phrases.pop()[0]
            phrases.append((start_s, end_s))
        return phrases

    def break_after_s(self, word_s: float) -> float:
        """Where to cut after a word that begins at `word_s`: in the pause that follows it, if there is one."""
        pause_s = next((at_s for at_s in self.pauses_s() if 0 < at_s - word_s <= _MAX_WORD_S), None)
        return pause_s or self.end_of_word_s(word_s)

    def end_of_word_s(self, word_s: float) -> float:
        return self.quietest_s(word_s + 0.15, word_s + 0.6)

    def start_of_word_s(self, word_s: float) -> float:
        return self.quietest_s(word_s - 0.4, word_s - 0.05)

    def quietest_s(self, from_s: float, to_s: float) -> float:
        first, last = (int(max(0.0, time_s) * MODEL_RATE) // _BLOCK_SAMPLES for time_s in (from_s, to_s))
        blocks = _blocks(self._samples)[first : last + _ENERGY_BLOCKS]
        if len(blocks) < _ENERGY_BLOCKS:
            return min(from_s, self.length_s)
        energies = np.convolve((blocks**2).sum(axis=1), np.ones(_ENERGY_BLOCKS), "valid")
        return (first + _ENERGY_BLOCKS / 2 + int(energies.argmin())) * _BLOCK_SAMPLES / MODEL_RATE
