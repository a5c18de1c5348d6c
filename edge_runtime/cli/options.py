"""Options that several commands share."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from edge_runtime.cli.terminal import ProgressLine
from edge_runtime.errors import SettingsError
from edge_runtime.interpreter import Interpreter
from edge_runtime.loading import Models
from edge_runtime.settings import KEY_VARIABLE, LATENCIES, Cloud

AddCommand = Callable[[str, str], argparse.ArgumentParser]


def listed(value: str) -> tuple[str, ...]:
    """Names with commas between them, unless the whole is a path."""
    if "/" in value and Path(value).exists():
        return (value,)
    return tuple(name.strip() for name in value.split(",") if name.strip())


def add_loading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", metavar="NAME", help="a device profile's name or file (default: detected)")
    parser.add_argument("--offline", action="store_true", help="use only the models that are installed")


def add_latency(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--latency", choices=LATENCIES, default="balanced", help="trade lag against accuracy")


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


def add_encoding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoding", metavar="NAME", help="of files that are not Unicode, such as gbk or cp1252")


def add_aids(parser: argparse.ArgumentParser, *, can_remember: bool = True) -> None:
    files: dict[str, Any] = {"type": _files, "default": (), "metavar": "FILE"}
    parser.add_argument("--glossary", **files, help="terms to hear and translate right: CSV, TSV, XLSX or TBX")
    parser.add_argument("--phrasebook", **files, help="whole phrases: a table, TMX, or everyday, meeting or travel")
    add_encoding(parser)
    if can_remember:
        parser.add_argument(
            "--remember", action="store_true", help="keep translations and speech on disk for later runs"
        )
    group = parser.add_argument_group("cloud", f"Nothing is sent without --cloud. The key is read from {KEY_VARIABLE}.")
    group.add_argument("--cloud", metavar="URL", help="an OpenAI-compatible API for hard sentences, ending in /v1")
    group.add_argument("--cloud-model", metavar="NAME", help="needed if it offers more than one")
    group.add_argument("--cloud-share", type=float, metavar="0..1", help="the most that is sent (default: 0.2)")
    group.add_argument("--cloud-deadline", type=float, metavar="SECONDS", help="(default: 1 when live, else 10)")
    group.add_argument("--cloud-audio", action="store_true", help="also let badly heard speech be sent")
    group.add_argument("--cloud-asr", metavar="NAME", help="its model for that speech (default: whisper-1)")
    group.add_argument("--cloud-voice", metavar="[MODEL:]VOICE", help="speak with its voice; needs --cloud-audio")


def _files(value: str) -> tuple[str, ...]:
    return (value,) if Path(value).exists() else listed(value)


def cloud_from(args: argparse.Namespace) -> Cloud | None:
    options = {
        "model": args.cloud_model,
        "share": args.cloud_share,
        "deadline_s": args.cloud_deadline,
        "audio": args.cloud_audio or None,
        "asr_model": args.cloud_asr,
        "voice": args.cloud_voice,
    }
    given = {name: value for name, value in options.items() if value is not None}
    if given and not args.cloud:
        raise SettingsError("the --cloud-… options need --cloud URL")
    return Cloud(args.cloud, **given) if args.cloud else None


def interpreter_from(args: argparse.Namespace, targets: Sequence[str], **options: Any) -> Interpreter:
    """From the options of `add_mt`, `add_aids` and `add_loading`."""
    options = {"models": models_from(args), "remember": args.remember} | options
    return Interpreter(args.source, targets, **shared_options(args), **options)


def shared_options(args: argparse.Namespace) -> dict[str, Any]:
    names = ("mt", "profile", "glossary", "phrasebook", "encoding")
    return {name: getattr(args, name) for name in names} | {"cloud": cloud_from(args)}


def add_speech_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the speech to a file, not the speaker")
    parser.add_argument(
        "--output-device", metavar="NAME", help="part of a name from `devices`, or de=NAME,en=NAME@left"
    )


def models_from(args: argparse.Namespace) -> Models:
    return Models(download=not args.offline, on_progress=ProgressLine().show)
