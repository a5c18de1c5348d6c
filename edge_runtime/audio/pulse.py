"""PulseAudio and PipeWire, through `pactl`. PortAudio sees the whole server as one device."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Literal

from edge_runtime.errors import DeviceError

Direction = Literal["input", "output"]
_KINDS = {"input": "source", "output": "sink"}
CALL_MICROPHONE, CALL_SPEAKER, TO_CALL = "interpreter_microphone", "interpreter_speaker", "interpreter_to_call"


def _pactl(*arguments: str) -> str:
    try:
        return subprocess.run(["pactl", *arguments], capture_output=True, text=True, check=True, timeout=5).stdout
    except FileNotFoundError:
        raise DeviceError("pactl is missing: install pulseaudio-utils") from None
    except subprocess.SubprocessError as error:
        raise DeviceError(f"pactl failed: {(getattr(error, 'stderr', None) or 'no answer').strip()}") from error


def names(direction: Direction) -> list[str]:
    return [line.split("\t")[1] for line in _pactl("list", "short", f"{_KINDS[direction]}s").splitlines()]


def default(direction: Direction) -> str:
    kind = _KINDS[direction]
    return os.environ.get(f"PULSE_{kind.upper()}") or _pactl(f"get-default-{kind}").strip()


@contextmanager
def choosing(direction: Direction, name: str) -> Iterator[None]:
    """A stream that is opened meanwhile goes to this source or sink. The environment is the only way to say so."""
    variable = f"PULSE_{_KINDS[direction].upper()}"
    before = os.environ.get(variable)
    os.environ.update({variable: name} if name else {})
    try:
        yield
    finally:
        os.environ.pop(variable, None)
        os.environ.update({variable: before} if before else {})


@contextmanager
def call_devices() -> Iterator[None]:
    """A microphone and a speaker for a call program to pick. Those that a killed run left behind are replaced."""
    for line in reversed(_pactl("list", "short", "modules").splitlines()):
        if "_name=interpreter_" in line:
            _unload(line.split("\t")[0])
    modules = [
        ("null-sink", f"sink_name={CALL_SPEAKER}", "sink_properties=device.description=Interpreter-speaker"),
        ("null-sink", f"sink_name={TO_CALL}", "sink_properties=device.description=Interpreter-internal"),
        # Call programs do not list monitors.
        (
            "remap-source",
            f"master={TO_CALL}.monitor",
            f"source_name={CALL_MICROPHONE}",
            "source_properties=device.description=Interpreter-microphone",
        ),
    ]
    with ExitStack() as stack:
        for module, *options in modules:
            stack.callback(_unload, _pactl("load-module", f"module-{module}", *options).strip())
        yield


def _unload(number: str) -> None:
    with suppress(DeviceError):
        _pactl("unload-module", number)
