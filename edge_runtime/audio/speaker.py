"""Plays speech, and keeps what it played for a microphone to take out again."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from edge_runtime.audio.devices import RETRY_S, STALL_S, Port, locate
from edge_runtime.audio.samples import SpeechResampler, resample
from edge_runtime.errors import DeviceError
from edge_runtime.events import Notice, Samples, Speech

_BACKLOG_S = 5
_KEPT_WHILE_LOST_S = 30
_CHANNELS = {"": slice(None), "left": slice(0, 1), "right": slice(1, 2)}


def split_channel(name: str | None) -> tuple[str | None, str]:
    device, mark, channel = (name or "").rpartition("@")
    return (device or None, channel) if mark and channel in _CHANNELS else (name, "")


class SampleQueue:
    """For one thread to put into and an audio callback to take from, with no lock."""

    def __init__(self) -> None:
        self._pieces: deque[Samples] = deque()
        self.put_frames = self.taken_frames = 0

    def __len__(self) -> int:
        return self.put_frames - self.taken_frames

    def put(self, samples: Samples) -> None:
        self._pieces.append(samples)
        self.put_frames += len(samples)

    def take(self, frames: int) -> Samples:
        """With silence for what is not there."""
        out, filled = np.zeros(frames, np.float32), 0
        while self._pieces and filled < frames:
            samples = self._pieces.popleft()
            count = min(len(samples), frames - filled)
            out[filled : filled + count] = samples[:count]
            if count < len(samples):
                self._pieces.appendleft(samples[count:])
            filled += count
        self.taken_frames += filled
        return out


class Speaker:
    """Plays speech in the order written. Leaving its `with` block waits for the end, unless by an exception.

    `name` may end in @left or @right. A device that goes away is reported to `on_notice`, and opened again later.
    """

    def __init__(self, name: str | None = None, *, on_notice: Callable[[Notice], object] = lambda _: None) -> None:
        name, channel = split_channel(name)
        self.device, self._channels, self._on_notice = locate("output", name), _CHANNELS[channel], on_notice
        if channel and self.device.channels < 2:
            raise DeviceError(f"the speaker {self.device.name!r} has no {channel} channel")
        self.muted = False
        self.taps: list[SampleQueue] = []  # each gets all that is played, silence too
        self._queue, self._extra = SampleQueue(), SampleQueue()
        self._resampler = SpeechResampler(self.device.sample_rate)
        self._played, self._closed = threading.Event(), threading.Event()
        self._played_at_s, self._is_lost = time.monotonic(), False
        self._port = Port(self.device, self._play)
        self._port.open()
        self._watchdog = threading.Thread(target=self._watch, name="edge-speaker", daemon=True)
        self._watchdog.start()

    def __enter__(self) -> "Speaker":
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self._wait_for_backlog(0)
        finally:
            self._closed.set()
            self._watchdog.join()
            self._port.close(finish=error_type is None and not self._is_lost)

    def played_s(self) -> float:
        """Seconds of speech played so far, silence not counted."""
        return self._queue.taken_frames / self.device.sample_rate

    def write(self, speech: Speech) -> None:
        self._wait_for_backlog(_BACKLOG_S)
        self._queue.put(self._resampler.process(speech))

    def interject(self, samples: Samples, sample_rate: int) -> None:
        """Play this now. What was written waits, and it does not count as played."""
        self._extra.put(resample(samples, sample_rate, self.device.sample_rate))

    def _wait_for_backlog(self, backlog_s: float) -> None:
        while len(self._queue) > backlog_s * self.device.sample_rate and not self._is_lost:
            self._played.clear()
            self._played.wait(RETRY_S)

    def _watch(self) -> None:
        while not self._closed.wait(RETRY_S):
            is_stalled = time.monotonic() - self._played_at_s > STALL_S
            if is_stalled != self._is_lost:
                self._is_lost, state = is_stalled, "has stopped; waiting for it" if is_stalled else "is back"
                self._on_notice(
                    Notice("device_lost" if is_stalled else "device_back", f"the speaker {self.device.name!r} {state}")
                )
            if is_stalled:
                self._port.close()  # the queue may have only one taker, and the callback could wake
                self._queue.take(max(0, len(self._queue) - _KEPT_WHILE_LOST_S * self.device.sample_rate))
                self._port.reopen()

    def _play(self, out: Samples, frames: int, _time: Any, _status: Any) -> None:
        samples = (self._extra or self._queue).take(frames) * np.float32(not self.muted)
        out[:] = 0
        out[:, self._channels] = samples[:, None]
        for tap in self.taps:
            tap.put(samples)
        self._played_at_s = time.monotonic()
        self._played.set()
