"""The demo's speaker: a voice that reads sentences from the starter phrasebook in real time."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from edge_runtime.audio.samples import MODEL_RATE, resample
from edge_runtime.audio.sources import AudioSource
from edge_runtime.data import starter_phrases
from edge_runtime.errors import SettingsError
from edge_runtime.events import Samples
from edge_runtime.languages import spoken
from edge_runtime.voice.engine import Voice

_SENTENCES = 3
_PAUSE_S = 0.8
_BLOCK_SAMPLES = 320


class DemoSource(AudioSource):
    live = True

    def __init__(self, lang: str, load_voice: Callable[[], Voice]) -> None:
        phrases = starter_phrases()
        if spoken(lang) not in phrases:
            raise SettingsError(f"the demo has sentences in {', '.join(phrases)}, and none in {lang}")
        voice = load_voice()
        pause = np.zeros(round(_PAUSE_S * voice.sample_rate), np.float32)
        pieces = [piece for sentence in phrases[spoken(lang)][:_SENTENCES] for piece in (*voice.speak(sentence), pause)]
        self._samples = resample(np.concatenate(pieces), voice.sample_rate)

    def __iter__(self) -> Iterator[Samples]:
        origin_s = time.monotonic()
        for first in range(0, len(self._samples), _BLOCK_SAMPLES):
            time.sleep(max(0.0, origin_s + first / MODEL_RATE - time.monotonic()))
            yield self._samples[first : first + _BLOCK_SAMPLES]

    def close(self) -> None:
        pass
