"""Samples as the pipeline wants them: mono float32 between -1 and 1."""

import io
import wave
from collections.abc import Iterable, Iterator

import numpy as np
import soxr
from numpy.typing import NDArray

from edge_runtime.errors import InputError, SettingsError
from edge_runtime.events import Samples, Speech

MODEL_RATE = 16000
WIRE_RATE = 24000  # of raw speech in OpenAI's protocols, and so in ours
INT16_SCALE = 32768
MIN_RATE, MAX_RATE = 4000, 384000
MAX_CHANNELS = 64
_MAX_AMPLITUDE = 16  # float recordings may overshoot 1; unscaled integers go far beyond this
NO_SAMPLES: Samples = np.zeros(0, np.float32)


def check_rate(rate: int) -> int:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise SettingsError(f"a sample rate of {rate} Hz is outside {MIN_RATE} to {MAX_RATE}")
    return rate


def to_mono(block: object) -> Samples:
    """Check and convert an int16 or float array of shape (frames,) or (frames, channels)."""
    if not isinstance(block, np.ndarray):
        raise InputError(f"audio must be a numpy array, not {type(block).__name__}")
    if block.dtype != np.int16 and block.dtype.kind != "f":
        raise InputError(f"audio must be int16 or float, not {block.dtype}")
    if block.ndim not in (1, 2) or (block.ndim == 2 and not 1 <= block.shape[1] <= MAX_CHANNELS):
        raise InputError(f"audio must have the shape (frames,) or (frames, channels), not {block.shape}")
    samples = block.astype(np.float32) / np.float32(INT16_SCALE if block.dtype == np.int16 else 1)
    if not np.isfinite(samples).all():
        raise InputError("the audio holds NaN or infinite samples")
    if np.abs(samples).max(initial=0) > _MAX_AMPLITUDE:
        raise InputError("float audio must lie between -1 and 1; pass int16 samples as int16")
    mono: Samples = samples.mean(axis=1) if samples.ndim == 2 else samples
    return mono


def to_int16(samples: Samples) -> NDArray[np.int16]:
    return np.clip(samples * INT16_SCALE, -INT16_SCALE, INT16_SCALE - 1).astype(np.int16)


def to_pcm(samples: Samples) -> bytes:
    """Headerless s16le."""
    return to_int16(samples).astype("<i2").tobytes()


def from_pcm(data: bytes) -> Samples:
    return np.frombuffer(data, "<i2").astype(np.float32) / np.float32(INT16_SCALE)


def from_pcm_pieces(pieces: Iterable[bytes]) -> Iterator[Samples]:
    """A piece may end in mid-sample. A last odd byte is dropped."""
    odd_byte = b""
    for piece in pieces:
        data = odd_byte + piece
        whole = len(data) - len(data) % 2
        odd_byte = data[whole:]
        yield from_pcm(data[:whole])


def wav_bytes(samples: Samples, rate: int) -> bytes:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(to_int16(samples).tobytes())
    return buffer.getvalue()


class Resampler:
    """Changes the rate of a stream with no clicks between its blocks."""

    def __init__(self, from_rate: int, to_rate: int) -> None:
        self._stream = soxr.ResampleStream(from_rate, to_rate, 1) if from_rate != to_rate else None

    def process(self, samples: Samples, *, last: bool = False) -> Samples:
        """`last` also returns what the filter holds back, and starts afresh."""
        if self._stream is None:
            return samples
        resampled: Samples = self._stream.resample_chunk(np.ascontiguousarray(samples), last=last)
        if last:
            self._stream.clear()
        return resampled


class SpeechResampler:
    """Brings speech to one rate, whichever rate each piece has."""

    def __init__(self, to_rate: int) -> None:
        self._to_rate = to_rate
        self._resamplers: dict[int, Resampler] = {}

    def process(self, speech: Speech) -> Samples:
        if speech.sample_rate not in self._resamplers:
            self._resamplers[speech.sample_rate] = Resampler(speech.sample_rate, self._to_rate)
        return self._resamplers[speech.sample_rate].process(speech.samples, last=speech.final)


def resample(samples: Samples, from_rate: int, to_rate: int = MODEL_RATE) -> Samples:
    return Resampler(from_rate, to_rate).process(samples, last=True)
