"""Finds and opens PortAudio's devices. Each is opened at its own rate, and found by name."""

import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from edge_runtime.audio import pulse
from edge_runtime.audio.pulse import Direction
from edge_runtime.errors import DeviceError

PULSE = "pulse:"
NOUNS = {"input": "microphone", "output": "speaker"}
STALL_S, RETRY_S = 2.0, 1.0  # PortAudio has no event for an unplugged device: its callbacks just stop
PRIVACY_ADVICE = "check that it is not muted, and that the system's privacy settings let this program use it"
_BLOCK_S = 0.02
_RESTART_INTERVAL_S = 5  # each restart is a click in the devices that still work
_THROUGH_PULSE = ("default", "pulse", "pipewire")
_CABLE = re.compile(r"blackhole \d+ch|soundflower|\bcable(?:-[a-d])?\b", re.IGNORECASE)
_TAP = re.compile(r"stereo ?mix|what u hear|monitor of|\[loopback\]", re.IGNORECASE)

_lock = threading.RLock()
_open_ports: set["Port"] = set()
_restarts = deque([-float(_RESTART_INTERVAL_S)], maxlen=1)


@dataclass(frozen=True, slots=True)
class Device:
    index: int
    name: str
    direction: Direction
    channels: int
    sample_rate: int
    is_default: bool
    pulse_name: str = ""


@contextmanager
def _portaudio(action: str) -> Iterator[Any]:
    try:
        import sounddevice
    except OSError as error:
        raise DeviceError("PortAudio is missing: install libportaudio2 (Debian, Ubuntu) or portaudio") from error
    try:
        yield sounddevice
    except sounddevice.PortAudioError as error:
        advice = f"; {PRIVACY_ADVICE}" * action.startswith("open the microphone")
        raise DeviceError(f"cannot {action}: {error}{advice}") from error


def list_devices() -> list[Device]:
    with _lock, _portaudio("list the audio devices") as sounddevice:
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
    noun, devices = NOUNS[direction], [device for device in devices if device.direction == direction]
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


def locate(direction: Direction, name: str | None) -> Device:
    """Like `find_device`, on this machine. `pulse:NAME` is one source or sink of PulseAudio or PipeWire."""
    if not (name and name.startswith(PULSE)):
        return find_device(list_devices(), direction, name)
    if (own := name.removeprefix(PULSE)) not in (known := pulse.names(direction)):
        raise DeviceError(f"no {NOUNS[direction]} is called {name!r}; found: {', '.join(PULSE + x for x in known)}")
    return replace(find_device(list_devices(), direction, "pulse"), name=name, is_default=False, pulse_name=own)


def hears(microphone: Device, speaker: Device) -> bool:
    """Whether the one is only a tap on the other."""
    if {microphone.name.removeprefix(PULSE), speaker.name.removeprefix(PULSE)} <= {
        *_THROUGH_PULSE,
        microphone.pulse_name,
        speaker.pulse_name,
    }:
        with suppress(DeviceError):
            source, sink = (device.pulse_name or pulse.default(device.direction) for device in (microphone, speaker))
            return source == f"{sink}.monitor"
    cables = [match and match.group().casefold() for match in map(_CABLE.search, (microphone.name, speaker.name))]
    return bool(cables[0] and cables[0] == cables[1]) or bool(_TAP.search(microphone.name) and speaker.is_default)


class Port:
    """A PortAudio stream that can be opened again after its device has gone and come back."""

    def __init__(self, device: Device, callback: Callable[..., None]) -> None:
        self.device, self._callback = device, callback
        self._stream: Any = None

    def open(self) -> None:
        device, noun = self.device, NOUNS[self.device.direction]
        with (
            _lock,
            _portaudio(f"open the {noun} {device.name!r}") as sounddevice,
            pulse.choosing(device.direction, device.pulse_name),
        ):
            kind = sounddevice.InputStream if device.direction == "input" else sounddevice.OutputStream
            self._stream = kind(
                device=device.index,
                samplerate=device.sample_rate,
                channels=min(device.channels, 2),  # some hardware refuses mono, and has the microphone on either side
                blocksize=round(_BLOCK_S * device.sample_rate),
                dtype="float32",
                callback=self._callback,
            )
            _open_ports.add(self)
            self._stream.start()

    def reopen(self) -> bool:
        """PortAudio lists devices only when it starts. Starting it again ends every stream, so that comes second."""
        with _lock:
            if self._try_again():
                return True
            with suppress(DeviceError):
                return _restart_portaudio() and self._try_again()
            return False

    def close(self, *, finish: bool = False) -> None:
        with _lock:
            stream, self._stream = self._stream, None
            _open_ports.discard(self)
            if stream is not None:
                (stream.stop if finish else stream.abort)()
                stream.close()

    def _try_again(self) -> bool:
        """A device can come back with another number, which ALSA also puts in its name."""
        self.close()
        name = self.device.name if self.device.pulse_name else re.sub(r" \(hw:\d+,\d+\)$", "", self.device.name)
        try:
            self.device = replace(locate(self.device.direction, name), sample_rate=self.device.sample_rate)
            self.open()
        except DeviceError:
            self.close()  # it may have opened and not started
            return False
        return True


def _restart_portaudio() -> bool:
    """The ports that were open are opened again. False if it is too soon after the last time."""
    ports = list(_open_ports)
    if ports and time.monotonic() - _restarts[-1] < _RESTART_INTERVAL_S:
        return False
    _restarts.append(time.monotonic())
    with _portaudio("look for devices") as sounddevice:
        for port in ports:
            port.close()
        sounddevice._terminate()
        sounddevice._initialize()
    for port in ports:
        port._try_again()
    return True
