"""`devices`."""

import argparse

from edge_runtime.audio.devices import list_devices
from edge_runtime.cli.options import AddCommand
from edge_runtime.cli.terminal import table


def register(add_command: AddCommand) -> None:
    add_command("devices", "list microphones and speakers").set_defaults(handler=_devices)


def _devices(_: argparse.Namespace) -> None:
    rows = [
        [device.direction, device.name, f"{device.sample_rate} Hz", "default" * device.is_default]
        for device in list_devices()
    ]
    print(table(rows) if rows else "no microphone or speaker was found")
