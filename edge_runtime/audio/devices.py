"""Microphones and speakers through PortAudio. Each is opened at its own rate, and found by name."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal

from edge_runtime.audio.samples import Resampler, to_mono
from edge_runtime.audio.sources import AudioSource
from edge_runtime.buffer import BufferClosedError, DoubleBuffer
from edge_runtime.errors import DeviceError
from edge_runtime.events import Notice, Samples, Speech

Direction = Literal["input", "output"]
_NOUNS = {"input": "microphone", "output": "speaker"}
_BLOCK_S = 0.02
_MICROPHONE_BACKLOG_S = 60
_SPEAKER_BACKLOG_S = 5
_STALL_S = 5  # PortAudio has no event for an unplugged device: its callbacks just stop


@dataclass(frozen=True, slots=True)
class Device:
    index: int
    name: str
    direction: Direction
    channels: int
    sample_rate: int
    is_default: bool


@contextmanager
def _portaudio(action: str) -> Iterator[Any]:
    try:
        import sounddevice
    except OSError as error:
        raise DeviceError("PortAudio is missing: install libportaudio2 (Debian, Ubuntu) or portaudio") from error
    try:
        yield sounddevice
    except sounddevice.PortAudioError as error:
        raise DeviceError(f"cannot {action}: {error}") from error


def list_devices() -> list[Device]:
    with _portaudio("list the audio devices") as sounddevice:
        directions: tuple[Direction, ...] = ("input", "output")
        return [
            Device(
                info["index"], info["name"], side, channels, int(info["default_samplerate"]), info["index"] == default
            )
            for side, default in zip(directions, sounddevice.default.device, strict=True)
            for info in sounddevice.query_devices()
            if (channels := info[f"max_{side}_channels"])
        ]


def find_device(devices: list[Device], direction: Direction, name: str | None) -> Device:
    """The default device, or the one with this name or with this in its name."""
    noun, devices = _NOUNS[direction], [device for device in devices if device.direction == direction]
    if name is None:
        matches = [device for device in devices if device.is_default]
    else:
        matches = [device for device in devices if name.casefold() == device.name.casefold()]
        matches = matches or [device for device in devices if name.casefold() in device.name.casefold()]
    if not matches:
        wanted = f"no {noun} is called {name!r}" if name else f"there is no default {noun}"
        raise DeviceError(f"{wanted}; found: {', '.join(device.name for device in devices) or 'none'}")
    if len({device.name for device in matches}) > 1:
        raise DeviceError(f"{name!r} fits more than one {noun}: {', '.join(device.name for device in matches)}")
    return matches[0]


def _stream_options(device: Device) -> dict[str, Any]:
    return {
        "device": device.index,
        "samplerate": device.sample_rate,
        "channels": min(device.channels, 2),  # some hardware refuses mono, and has the microphone on either side
        "blocksize": round(_BLOCK_S * device.sample_rate),
        "dtype": "float32",
    }


class Microphone(AudioSource):
    """Records while it is iterated. It cannot wait, so audio that finds no room becomes an `overrun` notice."""

    live = True

    def __init__(self, name: str | None = None) -> None:
        self.device = find_device(list_devices(), "input", name)
        self.sample_rate = self.device.sample_rate
        self._stream: Any = None

    def __iter__(self) -> Iterator[Samples | Notice]:
        blocks: DoubleBuffer[tuple[int, Samples]] = DoubleBuffer(_MICROPHONE_BACKLOG_S * self.sample_rate)
        lost_frames = 0

        def record(block: Samples, frames: int, _time: Any, status: Any) -> None:
            nonlocal lost_frames
            lost_frames += frames * status.input_overflow  # PortAudio does not say how much
            lost_frames = 0 if blocks.put((lost_frames, block.copy()), frames, wait=False) else lost_frames + frames

        with _portaudio(f"open the microphone {self.device.name!r}") as sounddevice:
            self._stream = sounddevice.InputStream(callback=record, **_stream_options(self.device))
            self._stream.start()
        with suppress(BufferClosedError):
            while gathered := blocks.take(_STALL_S):
                for lost, block in gathered:
                    if lost:
                        yield Notice("overrun", f"about {lost / self.sample_rate:.2f} s of microphone audio was lost")
                    yield to_mono(block)
        raise DeviceError(f"the microphone {self.device.name!r} has stopped delivering audio")

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()


class Speaker:
    """Plays speech in the order written. Leaving its `with` block waits for the end, unless by an exception."""

    def __init__(self, name: str | None = None) -> None:
        self.device = find_device(list_devices(), "output", name)
        self._queue: deque[Samples] = deque()
        self._resamplers: dict[int, Resampler] = {}
        self._written_frames = self._played_frames = 0
        self._played = threading.Event()
        with _portaudio(f"open the speaker {self.device.name!r}") as sounddevice:
            self._stream = sounddevice.OutputStream(callback=self._play, **_stream_options(self.device))
            self._stream.start()

    def __enter__(self) -> "Speaker":
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self._wait_for_backlog(0)
                self._stream.stop()
        finally:
            self._stream.close()

    def played_s(self) -> float:
        """Seconds of speech played so far, silence not counted."""
        return self._played_frames / self.device.sample_rate

    def write(self, speech: Speech) -> None:
        self._wait_for_backlog(_SPEAKER_BACKLOG_S)
        if speech.sample_rate not in self._resamplers:
            self._resamplers[speech.sample_rate] = Resampler(speech.sample_rate, self.device.sample_rate)
        samples = self._resamplers[speech.sample_rate].process(speech.samples, last=speech.final)
        self._written_frames += len(samples)
        self._queue.append(samples)

    def _wait_for_backlog(self, backlog_s: float) -> None:
        while self._written_frames - self._played_frames > backlog_s * self.device.sample_rate:
            self._played.clear()
            if not self._played.wait(_STALL_S):
                raise DeviceError(f"the speaker {self.device.name!r} has stopped playing")

    def _play(self, out: Samples, frames: int, _time: Any, _status: Any) -> None:
        filled = 0
        while self._queue and filled < frames:
            samples = self._queue.popleft()
            count = min(len(samples), frames - filled)
            out[filled : filled + count] = samples[:count, None]
            if count < len(samples):
                self._queue.appendleft(samples[count:])
            filled += count
        out[filled:] = 0
        self._played_frames += filled
        self._played.set()
