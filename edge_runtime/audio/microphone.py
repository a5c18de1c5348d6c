"""Records, takes out what the speakers play, and outlasts a device that goes away."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from edge_runtime.audio.devices import PRIVACY_ADVICE, RETRY_S, STALL_S, Port, hears, locate
from edge_runtime.audio.echo import EchoFilter
from edge_runtime.audio.samples import to_mono
from edge_runtime.audio.sources import END_OF_UTTERANCE, AudioSource, Block
from edge_runtime.audio.speaker import SampleQueue, Speaker
from edge_runtime.buffer import DoubleBuffer
from edge_runtime.errors import DeviceError
from edge_runtime.events import Notice, Samples

_BACKLOG_S = 60
_FIRST_SILENCE_S, _LATER_SILENCE_S = 3, 30  # a headset's noise gate gives zeros between sentences
_MAX_TAP_LAG_S, _TAP_MEMORY_BLOCKS = 0.06, 100


class _Tap:
    """A speaker's output, as long as each block that is heard. It is kept short, so that it comes before its echo."""

    def __init__(self, speaker: Speaker, heard_rate: int) -> None:
        self._speaker, self._rate, self._heard_rate = speaker, speaker.device.sample_rate, heard_rate
        self._queue, self._owed_frames = SampleQueue(), 0.0
        self._lengths: deque[int] = deque([0], maxlen=_TAP_MEMORY_BLOCKS)
        speaker.taps = [*speaker.taps, self._queue]

    def take(self, heard_frames: int) -> Samples:
        frames, self._owed_frames = divmod(self._owed_frames + heard_frames * self._rate / self._heard_rate, 1)
        samples = self._queue.take(int(frames))
        self._lengths.append(len(self._queue))
        if (spare := min(self._lengths)) > _MAX_TAP_LAG_S * self._rate:  # the clocks have drifted, or one side stalled
            self._queue.take(spare)
            self._lengths.append(0)
        return samples

    def close(self) -> None:
        self._speaker.taps = [tap for tap in self._speaker.taps if tap is not self._queue]


class Microphone(AudioSource):
    """Records while it is iterated. What the `speakers` play is cancelled out of it.

    It cannot wait, so audio that finds no room becomes an `overrun` notice.
    """

    live = True

    def __init__(self, name: str | None = None, speakers: Sequence[Speaker] = ()) -> None:
        self.device = locate("input", name)
        self.sample_rate = self.device.sample_rate
        self._blocks: DoubleBuffer[tuple[int, Samples, list[Samples]]] = DoubleBuffer(_BACKLOG_S * self.sample_rate)
        self._port, self._lost_frames = Port(self.device, self._record), 0
        self._taps: list[_Tap] = []
        self._echo: EchoFilter | None = None
        self._speakers: Sequence[Speaker] = ()
        self.cancel(speakers)

    def cancel(self, speakers: Sequence[Speaker]) -> None:
        """Name the speakers, before recording starts."""
        for speaker in speakers:
            if hears(self.device, speaker.device):
                raise DeviceError(
                    f"the microphone {self.device.name!r} only carries what the speaker {speaker.device.name!r} plays, "
                    "so it would interpret itself; pick another with --input-device or --output-device"
                )
        self._speakers = speakers

    def __iter__(self) -> Iterator[Block]:
        self._open(self._port.open)
        silent_s, patience_s = 0.0, _FIRST_SILENCE_S
        while True:
            gathered = self._blocks.take(STALL_S)
            if not gathered:
                yield from self._wait_for_device()
            for lost, block, played in gathered:
                if lost:
                    yield Notice("overrun", f"about {lost / self.sample_rate:.2f} s of microphone audio was lost")
                samples, block_s = to_mono(block), len(block) / self.sample_rate
                silent_s, patience_s = (0.0, _LATER_SILENCE_S) if samples.any() else (silent_s + block_s, patience_s)
                if silent_s - block_s < patience_s <= silent_s:
                    yield Notice("muted", f"the microphone {self.device.name!r} gives pure silence: {PRIVACY_ADVICE}")
                yield self._echo.process(samples, *played) if self._echo else samples

    def close(self) -> None:
        self._port.close()
        for tap in self._taps:
            tap.close()

    def _open(self, opening: Callable[[], object]) -> object:
        self.close()
        self._taps = [_Tap(speaker, self.sample_rate) for speaker in self._speakers]
        rates = [speaker.device.sample_rate for speaker in self._speakers]
        self._echo = EchoFilter(self.sample_rate, rates) if rates else None
        return opening()

    def _wait_for_device(self) -> Iterator[Block]:
        """Silence stands in for the time that it is away, so that later times stay true."""
        yield Notice("device_lost", f"the microphone {self.device.name!r} has stopped; waiting for it")
        yield END_OF_UTTERANCE
        covered_s = time.monotonic() - STALL_S
        while True:
            is_back = self._open(self._port.reopen) and self._blocks.wait_for_items(STALL_S)
            now_s = time.monotonic()
            yield np.zeros(round((now_s - covered_s) * self.sample_rate), np.float32)
            if is_back:
                break
            covered_s = now_s
            time.sleep(RETRY_S)
        yield Notice("device_back", f"the microphone {self.device.name!r} is back")

    def _record(self, block: Samples, frames: int, _time: Any, status: Any) -> None:
        self._lost_frames += frames * status.input_overflow  # PortAudio does not say how much
        item = (self._lost_frames, block.copy(), [tap.take(frames) for tap in self._taps])
        self._lost_frames = 0 if self._blocks.put(item, frames, wait=False) else self._lost_frames + frames
