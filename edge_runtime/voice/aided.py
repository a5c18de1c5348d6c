"""A voice with the glossary's pronunciations, the cache before it, and perhaps a remote voice in its place."""

import hashlib
import time
from collections.abc import Iterable, Iterator

import numpy as np

from edge_runtime.aids import Aids
from edge_runtime.audio.samples import NO_SAMPLES, WIRE_RATE, Resampler
from edge_runtime.cloud.client import CloudClient
from edge_runtime.cloud.transport import CloudError
from edge_runtime.events import Samples
from edge_runtime.voice.engine import Voice
from edge_runtime.voice.normalise import normalise


class AidedVoice:
    """`name` stands for the voice's sound in the cache."""

    def __init__(self, voice: Voice, name: str, lang: str, aids: Aids, *, live: bool) -> None:
        self._voice, self._name, self._lang, self._aids, self._live = voice, f"{name} {lang}", lang, aids, live
        self.sample_rate = voice.sample_rate

    def speak(self, text: str, rate: float = 1.0) -> Iterator[Samples]:
        text = self._aids.glossary.get()[0].respelled(text, self._lang).strip()
        cloud, heard = self._aids.cloud, 0
        if cloud and cloud.settings.voice:
            name = f"{cloud.settings.address} {cloud.settings.voice} {self.sample_rate}"
            try:
                for samples in self._cached(name, text, rate, self._remote(cloud, text, rate)):
                    heard += len(samples)
                    yield samples
                return
            except CloudError:
                pass  # the local voice goes on from the same second of the phrase
        # A stored clip is of no use if its text has since come to be read in another way.
        said = normalise(text, self._lang)
        name = self._name if said == text else f"{self._name} {hashlib.sha256(ascii(said).encode()).hexdigest()[:8]}"
        for samples in self._cached(name, text, rate, self._local(text, rate)):
            if heard < len(samples):
                yield samples[heard:]
            heard = max(0, heard - len(samples))

    def _local(self, text: str, rate: float) -> Iterator[Samples]:
        yield from self._voice.speak(text, rate)

    def _remote(self, cloud: CloudClient, text: str, rate: float) -> Iterator[Samples]:
        resampler = Resampler(WIRE_RATE, self.sample_rate)
        until_s = time.monotonic() + cloud.settings.deadline(live=self._live)
        yield from map(resampler.process, cloud.speak(text, rate, until_s))
        yield resampler.process(NO_SAMPLES, last=True)

    def _cached(self, name: str, text: str, rate: float, fresh: Iterable[Samples]) -> Iterator[Samples]:
        if (clip := self._aids.phrases.clip(name, text, rate)) is not None:
            yield clip
            return
        pieces = [NO_SAMPLES]
        for piece in fresh:
            pieces.append(piece)
            yield piece
        self._aids.phrases.learn_clip(name, text, rate, np.concatenate(pieces))
