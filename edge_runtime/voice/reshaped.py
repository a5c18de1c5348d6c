"""One voice as several: played faster or slower than it was made, it sounds like a smaller or larger person."""

from collections.abc import Iterator

from edge_runtime.audio.samples import NO_SAMPLES, Resampler
from edge_runtime.events import Samples
from edge_runtime.voice.engine import Voice

_PITCHES = (1.0, 0.84, 1.16, 0.92)  # by speaker


class Reshaped:
    def __init__(self, voice: Voice, sample_rate: int, speaker: int | None) -> None:
        self._voice, self.sample_rate, self._pitch = voice, sample_rate, _PITCHES[((speaker or 1) - 1) % len(_PITCHES)]

    def speak(self, text: str, rate: float = 1.0) -> Iterator[Samples]:
        resampler = Resampler(round(self._voice.sample_rate * self._pitch), self.sample_rate)
        yield from map(resampler.process, self._voice.speak(text, rate / self._pitch))
        yield resampler.process(NO_SAMPLES, last=True)
