"""Parses the command line and turns every failure into one line and an exit status."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from edge_runtime.cli import cache, call, devices, doctor, evaluate, models, run, serve, text, toolchain
from edge_runtime.cli.terminal import complain
from edge_runtime.data import read_toml
from edge_runtime.errors import InterpreterError, SettingsError

_USAGE_ERROR, _INTERRUPTED, _BROKEN_PIPE = 2, 130, 141
_GROUPS = {"models": "list, fetch, remove and carry models", "cache": "count, import, export, clear and warm phrases"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SettingsError(f"{message} (see {self.prog} --help)")


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = _Parser("edge-interpret", description="A simultaneous interpreter that runs on your own device.")
    parser.add_argument("--version", action="version", version=version("edge-interpreter"))
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    groups = {"": subparsers} | {
        name: subparsers.add_parser(name, help=summary).add_subparsers(metavar="ACTION", required=True)
        for name, summary in _GROUPS.items()
    }
    commands: dict[str, argparse.ArgumentParser] = {}

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        group, _, leaf = name.rpartition(" ")
        commands[name] = groups[group].add_parser(leaf, help=summary, description=summary, allow_abbrev=False)
        commands[name].add_argument("--settings", type=Path, metavar="FILE", help="read options from a TOML file")
        return commands[name]

    for module in (run, call, serve, text, devices, doctor, models, cache, toolchain, evaluate):
        module.register(add_command)
    return parser, commands


def _options_in(path: Path, commands: dict[str, argparse.ArgumentParser], command: str) -> list[str]:
    """A settings file as arguments. One file serves every command, so each skips the options of the others."""
    arguments = []
    for key, value in read_toml(path).items():
        option = "--" + key.lower().replace("_", "-")
        actions = {name: parser._option_string_actions.get(option) for name, parser in commands.items()}
        if not any(actions.values()) or option in ("--settings", "--help"):
            raise SettingsError(f"{path} has an unknown setting {key!r}")
        if (action := actions[command]) is None:
            continue
        if isinstance(value, dict) or isinstance(value, bool) != (action.nargs == 0):
            raise SettingsError(
                f"in {path}, {key} must be {'true or false' if action.nargs == 0 else 'text or a number'}"
            )
        if action.nargs != 0:
            arguments.append(f"{option}={','.join(map(str, value)) if isinstance(value, list) else value}")
        elif value:
            arguments.append(option)
    return arguments


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser, commands = _parsers()
    early = _Parser("edge-interpret", add_help=False, allow_abbrev=False)
    early.add_argument("--settings", type=Path)
    path = early.parse_known_args(argv)[0].settings
    words = 2 if argv and argv[0] in _GROUPS else 1
    if path and (command := " ".join(argv[:words])) in commands:  # the file goes first, so that the command line wins
        argv = [*argv[:words], *_options_in(path, commands, command), *argv[words:]]
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)
    try:
        arguments = sys.argv[1:] if argv is None else argv
        args = parse(arguments)
        args.read_again = partial(parse, arguments)
        return int(args.handler(args) or 0)
    except InterpreterError as error:
        complain(f"error: {error}")
        return _USAGE_ERROR if isinstance(error, SettingsError) else 1
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail again
        if isinstance(error, BrokenPipeError):
            return _BROKEN_PIPE
        complain(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
