"""Takes what the speaker plays out of what the microphone hears.

WebRTC's canceller leaves nothing of an echo, but while both sides talk it takes half the person's words with it, and
for an interpreter that is all the time. So it only decides whether a person is talking. While one is, the output is
the microphone less a linear model of the room, which does no harm to the voice.
"""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np
from pywebrtc_audio import EchoCanceller as WebRtcCanceller

from edge_runtime.audio.samples import MODEL_RATE, NO_SAMPLES, Resampler
from edge_runtime.events import Samples

_BLOCK, _WEBRTC_FRAME = 320, 160
_DELAYS, _PARTITIONS = 32, 12  # in blocks: the echo may come 640 ms late, and ring on for 220 ms
_HISTORY_BLOCKS = 200  # learned from again when the delay is found
_DELAY_MEMORY, _DELAY_INTERVAL_BLOCKS, _CLEAR_PEAK = 0.99, 10, 9
_FIRST_UNCERTAINTY, _RING = 0.3, 0.45  # the second is the share of an echo's power that is left a block later
_MIN_GAIN = 0.99
_DRIFT = 1e-5  # how much of the room is expected to change in a block
_ERROR_MEMORY = 0.5
_TALKING_SHARE, _TALKING_FLOOR = 0.1, 1e-6  # of the power heard, that both cancellers must leave
_HANGOVER_BLOCKS = 50
_TRIAL_BLOCKS = 65  # of playing; an echo is found sooner
_ONSET_BLOCKS = 3  # what WebRTC lets through while it is learning is shorter
_LOOK_AHEAD_BLOCKS = 5  # so that a first syllable is not cut
_SILENT, _LOUD = 1e-9, 1e-4


def _spectrum(before: Samples | float, block: Samples) -> np.ndarray:
    return np.fft.rfft(np.concatenate([np.broadcast_to(before, _BLOCK), block])).astype(np.complex64)


class _Path:
    """A Kalman filter for each frequency and block of the echo. Loud error slows it, so a voice does not mislead it."""

    def __init__(self, delay_samples: int) -> None:
        self.delay_samples, self._first = delay_samples, max(0, (delay_samples - _BLOCK // 4) // _BLOCK)
        since = (np.arange(_PARTITIONS) + self._first - delay_samples // _BLOCK)[:, None]
        prior = np.where(since, 0.2 * _RING ** np.abs(since), 1).astype(np.float32) * _FIRST_UNCERTAINTY
        self._uncertainty = np.tile(prior, _BLOCK + 1)
        self._taps = np.zeros(self._uncertainty.shape, np.complex64)
        self._error_power = np.zeros(_BLOCK + 1, np.float32)

    def subtract(self, heard: Samples, played: np.ndarray) -> Samples:
        """`played` holds the spectra of the last blocks, the latest first."""
        played = played[self._first : self._first + _PARTITIONS]
        rest = np.asarray(heard - np.fft.irfft((self._taps * played).sum(axis=0))[_BLOCK:], np.float32)
        error, power = _spectrum(0, rest), played.real**2 + played.imag**2
        self._error_power += (1 - _ERROR_MEMORY) * (np.abs(error) ** 2 - self._error_power)
        # The error fills half of the transform, which gives the 2 and the 0.5.
        gain = self._uncertainty / ((self._uncertainty * power).sum(axis=0) + 2 * self._error_power + _SILENT)
        taps = np.fft.irfft(self._taps + gain * played.conj() * error)[:, :_BLOCK]
        self._taps = np.fft.rfft(taps, 2 * _BLOCK).astype(np.complex64)
        self._uncertainty *= 1 - 0.5 * gain * power
        self._uncertainty += _DRIFT * (self._taps.real**2 + self._taps.imag**2)
        return rest


class _Room:
    """Finds the echo's delay, and learns its path afresh whenever that moves. With no echo, nothing is subtracted."""

    def __init__(self) -> None:
        self._played = np.zeros((_HISTORY_BLOCKS + _DELAYS + _PARTITIONS, _BLOCK + 1), np.complex64)
        self._heard: deque[Samples] = deque(maxlen=_HISTORY_BLOCKS)
        self._last, self._blocks = np.zeros(_BLOCK, np.float32), 0
        self._likeness = np.zeros((_DELAYS, _BLOCK + 1), np.complex64)
        self._gain, self._peak = 0.0, -_BLOCK
        self.blocks_with_no_echo = 0
        self.path: _Path | None = None

    def subtract(self, heard: Samples, played: Samples) -> Samples:
        self._played = np.vstack([_spectrum(self._last, played), self._played[:-1]])
        self._last, self._blocks = played, self._blocks + 1
        cross = self._played[:_DELAYS].conj() * _spectrum(0, heard)
        self._likeness = _DELAY_MEMORY * self._likeness + cross / (np.abs(cross) + _SILENT)  # of phases alone
        if not self._blocks % _DELAY_INTERVAL_BLOCKS:
            self._follow_delay()
        self._heard.appendleft(heard)
        rest = self.path.subtract(heard, self._played) if self.path else heard
        # Two voices can be alike by chance. A path that is real takes power away.
        self._gain = _DELAY_MEMORY * self._gain + _power(heard) * _MIN_GAIN - _power(rest)
        self.blocks_with_no_echo = (
            0 if self._gain > 0 and self.path else self.blocks_with_no_echo + (_power(played) > _SILENT)
        )
        return rest if self._gain > 0 else heard

    def _follow_delay(self) -> None:
        by_delay = np.abs(np.fft.irfft(self._likeness)[:, :_BLOCK]).ravel()
        peak = int(by_delay.argmax())
        rival = by_delay[self.path.delay_samples] if self.path else 0
        is_steady, self._peak = abs(peak - self._peak) <= 1, peak
        if is_steady and by_delay[peak] > max(_CLEAR_PEAK * math.sqrt(np.mean(by_delay**2)), 2 * rival):
            ages = range(len(self._heard) // (4 if self.path else 1))  # what is older may be from before the move
            self.path, self._gain = _Path(peak), 0.0
            for age in reversed(ages):
                self.path.subtract(self._heard[age], self._played[age + 1 :])


class _Echo:
    """Of one speaker."""

    def __init__(self) -> None:
        self.room, self._webrtc = _Room(), WebRtcCanceller(MODEL_RATE)
        self.playing_blocks = 0  # until the last sound has died away

    def suppress(self, heard: Samples, played: Samples) -> Samples:
        self.playing_blocks = _DELAYS + _PARTITIONS if _power(played) > _SILENT else max(0, self.playing_blocks - 1)
        frames = zip(heard.reshape(-1, _WEBRTC_FRAME), played.reshape(-1, _WEBRTC_FRAME), strict=True)
        return np.concatenate([self._webrtc.process(*pair) for pair in frames])


class EchoCanceller:
    """All signals are at `MODEL_RATE`. A sample must be given as played no later than its echo is given as heard.

    All the speakers share one decision on whether a person is talking, or each would take the others for one.
    """

    def __init__(self, speakers: int = 1) -> None:
        self._echoes = [_Echo() for _ in range(speakers)]
        self._signals = [NO_SAMPLES] * (1 + speakers)  # what is left over, heard and played
        self._waiting: deque[tuple[Samples, bool]] = deque()
        self._talking_blocks = self._blocks_in_a_row = 0

    def process(self, heard: Samples, *played: Samples, last: bool = False) -> Samples:
        signals = [np.concatenate(pair) for pair in zip(self._signals, (heard, *played), strict=True)]
        out = [NO_SAMPLES]
        while min(map(len, signals)) >= _BLOCK:
            self._waiting.append(self._step(*(signal[:_BLOCK] for signal in signals)))
            signals = [signal[_BLOCK:] for signal in signals]
            if len(self._waiting) > _LOOK_AHEAD_BLOCKS:
                out.append(self._gated(*self._waiting.popleft()))
        if last:
            out += [*(self._gated(*block) for block in self._waiting), self._gated(signals[0], True)]
            self._waiting.clear()
        self._signals = [NO_SAMPLES] * len(signals) if last else signals
        return np.concatenate(out)

    def _gated(self, block: Samples, may_hold_echo: bool) -> Samples:
        return np.zeros_like(block) if may_hold_echo and not self._talking_blocks else block

    def _step(self, heard: Samples, *played: Samples) -> tuple[Samples, bool]:
        """The block less its echoes, and whether some of them may be left in it."""
        rest = suppressed = heard
        rooms: list[_Room] = []  # those that have an echo, or may have
        for echo, block in zip(self._echoes, played, strict=True):
            quieter = echo.suppress(suppressed, block)
            if echo.playing_blocks:
                cleaner = echo.room.subtract(rest, block)
                if echo.room.blocks_with_no_echo < _TRIAL_BLOCKS:
                    rest, suppressed = cleaner, quieter
                    rooms.append(echo.room)
        if not any(echo.playing_blocks for echo in self._echoes):
            self._talking_blocks = _HANGOVER_BLOCKS if _power(heard) > _LOUD else max(0, self._talking_blocks - 1)
            return heard, False
        if not rooms:  # headphones, where WebRTC would still hold words back
            self._talking_blocks = _HANGOVER_BLOCKS // 2
            return heard, False
        # Until the paths are known, a voice that was heard stays heard.
        if self._talking_blocks and not all(room.path for room in rooms):
            self._talking_blocks += 1
        is_talking = min(_power(suppressed), _power(rest)) > max(_TALKING_FLOOR, _TALKING_SHARE * _power(heard))
        self._blocks_in_a_row = (self._blocks_in_a_row + 1) * is_talking
        is_sure = self._blocks_in_a_row >= (1 if self._talking_blocks > _HANGOVER_BLOCKS // 2 else _ONSET_BLOCKS)
        self._talking_blocks = _HANGOVER_BLOCKS if is_sure else max(0, self._talking_blocks - 1)
        return rest, True


class EchoFilter:
    """The canceller for signals at their devices' rates. What comes out is at the microphone's."""

    def __init__(self, heard_rate: int, played_rates: Sequence[int]) -> None:
        self._resamplers = [Resampler(rate, MODEL_RATE) for rate in (heard_rate, *played_rates)]
        self._canceller, self._back = EchoCanceller(len(played_rates)), Resampler(MODEL_RATE, heard_rate)

    def process(self, heard: Samples, *played: Samples, last: bool = False) -> Samples:
        pairs = zip(self._resamplers, (heard, *played), strict=True)
        signals = [resampler.process(signal, last=last) for resampler, signal in pairs]
        return self._back.process(self._canceller.process(*signals, last=last), last=last)


def _power(samples: Samples) -> float:
    return float(samples @ samples) / len(samples)
