"""Runs the voice detectors over a stream: webrtcvad is the cheap gate, and Silero confirms."""

from collections import deque
from collections.abc import Iterator
from itertools import groupby

import numpy as np
import webrtcvad

from edge_runtime.audio.denoiser import Denoiser
from edge_runtime.audio.samples import MODEL_RATE, NO_SAMPLES, Resampler, to_int16
from edge_runtime.chunker.policy import FRAME_SAMPLES, Chunk, Chunker
from edge_runtime.chunker.silero import Silero
from edge_runtime.events import Samples

_GATE_SAMPLES = 480  # webrtcvad takes 10, 20 or 30 ms
_GATE_OPEN_FRAMES = 16
_RUN_UP_FRAMES = 7  # Silero is recurrent: it hears what led up to a sound before it judges it
# Silero is deaf to speech at -60 dB, which Whisper still understands, so the detectors hear quiet sound made louder.
_AUDIBLE_PEAK, _MAX_GAIN = 0.05, 30
_LEVEL_FRAMES = 20  # a shorter memory would raise the noise in pauses, and blur them


class ChunkerStream:
    def __init__(self, sample_rate: int) -> None:
        self._resampler = Resampler(sample_rate, MODEL_RATE)
        self._denoiser = Denoiser()
        self._gate = webrtcvad.Vad(0)
        self._silero = Silero()
        self._chunker = Chunker()
        self._rest = NO_SAMPLES
        self._unheard: deque[Samples] = deque(maxlen=_RUN_UP_FRAMES)
        self._peaks: deque[float] = deque(maxlen=_LEVEL_FRAMES)
        self._open_frames = 0

    def push(self, samples: Samples, *, last: bool = False) -> list[Chunk]:
        samples = np.concatenate(
            [self._rest, self._denoiser.process(self._resampler.process(samples, last=last), last=last)]
        )
        whole = len(samples) - len(samples) % FRAME_SAMPLES
        frames, self._rest = samples[:whole].reshape(-1, FRAME_SAMPLES), samples[whole:]
        chunks = list(map(self._chunker.push, frames, self._speech_probabilities(frames)))
        if last:
            chunks.append(self._chunker.flush(self._rest))
            self._rest = NO_SAMPLES
        return [chunk for chunk in chunks if chunk]

    def _speech_probabilities(self, frames: Samples) -> Iterator[float]:
        """They come as they are asked for: behind a closed gate, Silero listens only until the utterance ends."""
        for is_open, run in groupby(self._made_audible(frames), self._passes_gate):
            for batch in [list(run)] if is_open else ([frame] for frame in run):
                if not (is_open or self._chunker.in_utterance):
                    self._unheard.extend(batch)
                    yield 0.0
                    continue
                if self._unheard:
                    self._silero.reset()
                probabilities = self._silero.speech_probabilities([*self._unheard, *batch])
                self._unheard.clear()
                yield from probabilities[-len(batch) :]

    def _made_audible(self, frames: Samples) -> Iterator[Samples]:
        for frame, peak in zip(frames, np.abs(frames).max(axis=1).tolist(), strict=True):
            self._peaks.append(peak)
            level = max(*self._peaks, _AUDIBLE_PEAK / _MAX_GAIN)
            yield frame if level >= _AUDIBLE_PEAK else frame * np.float32(_AUDIBLE_PEAK / level)

    def _passes_gate(self, frame: Samples) -> bool:
        sounds_voiced = self._gate.is_speech(to_int16(frame[:_GATE_SAMPLES]).tobytes(), MODEL_RATE)
        self._open_frames = _GATE_OPEN_FRAMES if sounds_voiced else max(0, self._open_frames - 1)
        return self._open_frames > 0
