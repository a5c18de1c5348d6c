"""WebRTC's noise suppressor, used only in a noisy room: that is where it has been seen to help Whisper."""

from collections import deque

import numpy as np
from pywebrtc_audio import NoiseSuppressor

from edge_runtime.audio.samples import MODEL_RATE, NO_SAMPLES
from edge_runtime.events import Samples

_FRAME = 160
_MEMORY_FRAMES, _JUDGED_EVERY_FRAMES = 1000, 100
_NOISY_DB, _CLEAN_DB = 17, 20  # between the loudest tenth of the frames and the quietest twentieth
_LEAST_NOISE = 1e-5  # below -50 dB, it would take a faint voice for noise


class Denoiser:
    """What comes out is as long as what went in, but for the part of a frame that waits for the next call."""

    def __init__(self) -> None:
        self._suppressor: NoiseSuppressor | None = None
        self._powers: deque[float] = deque(maxlen=_MEMORY_FRAMES)
        self._rest, self._frames = NO_SAMPLES, 0

    def process(self, samples: Samples, *, last: bool = False) -> Samples:
        samples = np.concatenate([self._rest, samples])
        whole = len(samples) - len(samples) % _FRAME
        frames, self._rest = samples[:whole].reshape(-1, _FRAME), NO_SAMPLES if last else samples[whole:]
        out = [NO_SAMPLES]
        for frame, power in zip(frames, (frames**2).mean(axis=1).tolist(), strict=True):
            self._powers.append(power)
            self._frames += 1
            if not self._frames % _JUDGED_EVERY_FRAMES and self._frames >= 3 * _JUDGED_EVERY_FRAMES:
                self._judge()
            out.append(self._suppressor.process(frame) if self._suppressor else frame)
        return np.concatenate([*out, samples[whole:]] if last else out)

    def _judge(self) -> None:
        noise, speech = np.percentile(self._powers, (5, 90))
        limit_db = _CLEAN_DB if self._suppressor else _NOISY_DB
        is_noisy = noise > _LEAST_NOISE and speech < noise * 10 ** (limit_db / 10)
        self._suppressor = (self._suppressor or NoiseSuppressor(MODEL_RATE)) if is_noisy else None
