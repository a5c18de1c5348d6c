"""`devices`."""

import argparse
from contextlib import suppress
from typing import get_args

from edge_runtime.audio import pulse
from edge_runtime.audio.devices import PULSE, list_devices
from edge_runtime.cli.options import AddCommand
from edge_runtime.cli.terminal import table
from edge_runtime.errors import DeviceError


def register(add_command: AddCommand) -> None:
    add_command("devices", "list microphones and speakers").set_defaults(handler=_devices)


def _devices(_: argparse.Namespace) -> None:
    rows = [
        [device.direction, device.name, f"{device.sample_rate} Hz", "default" * device.is_default]
        for device in list_devices()
    ]
    with suppress(DeviceError):  # there is no PulseAudio or PipeWire
        rows += [[side, PULSE + name, "", ""] for side in get_args(pulse.Direction) for name in pulse.names(side)]
    print(table(rows) if rows else "no microphone or speaker was found")
