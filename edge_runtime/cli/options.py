"""Options that several commands share."""

import argparse
from collections.abc import Callable
from pathlib import Path

from edge_runtime.cli.terminal import ProgressLine
from edge_runtime.loading import Models

AddCommand = Callable[[str, str], argparse.ArgumentParser]


def listed(value: str) -> tuple[str, ...]:
    """Names with commas between them, unless the whole is a path."""
    if "/" in value and Path(value).exists():
        return (value,)
    return tuple(name.strip() for name in value.split(",") if name.strip())


def add_loading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", metavar="NAME", help="a device profile's name or file (default: detected)")
    parser.add_argument("--offline", action="store_true", help="use only the models that are installed")


def add_mt(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--mt", type=listed, default=(), metavar="MODEL", help="translators: names, hub ids or folders")


def add_voice(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--voice", type=listed, default=(), metavar="MODEL", help="voices: Piper names, files or espeak"
    )


def add_models(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--asr", metavar="MODEL", help="the recogniser: a catalogue name, hub id or folder")
    add_mt(parser)
    add_voice(parser)


def add_speech_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the speech to a file, not the speaker")
    parser.add_argument("--output-device", metavar="NAME", help="the speaker: a name from `devices`, or part of one")


def models_from(args: argparse.Namespace) -> Models:
    return Models(download=not args.offline, on_progress=ProgressLine().show)
