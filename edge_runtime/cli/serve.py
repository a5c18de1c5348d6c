"""`serve`."""

import argparse
import logging
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from edge_runtime import extras
from edge_runtime.cli import options
from edge_runtime.errors import SettingsError
from edge_runtime.languages import language_code
from edge_runtime.profiles import usable_cpus

if TYPE_CHECKING:
    from edge_runtime.server.daemon import Config
    from edge_runtime.server.engines import Engines

TOKEN_VARIABLE, REDIS_VARIABLE = "EDGE_INTERPRET_TOKEN", "EDGE_INTERPRET_REDIS"
_TOKEN = re.compile(r"[!-~]{16,500}")
_UNITS_PER_CPU = 2


def register(add_command: options.AddCommand) -> None:
    serve = add_command("serve", "serve rooms, a web page and OpenAI's audio protocols")
    add = serve.add_argument
    add("--host", default="127.0.0.1", help=f"any other than loopback needs a token, from {TOKEN_VARIABLE} or a file")
    add("--port", type=int, default=8765, help="(default: 8765)")
    add("--token-file", type=Path, metavar="FILE", help="read the token from this file")
    add("--tls-cert", type=Path, metavar="FILE", help="a remote browser needs TLS for its microphone")
    add("--tls-key", type=Path, metavar="FILE", help="the certificate's private key")
    add("--listener-port", type=int, metavar="PORT", help="also serve listeners, and only them, on plain HTTP")
    add("--public-url", metavar="URL", help="what listeners' links begin with, behind a proxy")
    add("--allow-host", type=options.listed, default=(), metavar="NAME", help="more names that it is reached by")
    add(
        "--capacity",
        type=float,
        metavar="UNITS",
        help="a caption stream is 1, and each language 0.5 (default: 2 a CPU)",
    )
    add("--drain", type=float, default=10, metavar="SECONDS", help="how long streams may go on after SIGTERM")
    add("--from", dest="source", metavar="LANG", help="open a room at the start, for this language")
    add("--to", type=options.listed, default=(), metavar="LANG[,LANG]", help="the languages that it offers")
    add("--room", type=options.listed, default=(), metavar="NAME[,NAME]", help="(default: main)")
    add(
        "--review",
        type=options.listed,
        default=(),
        metavar="TERM[,TERM]",
        help="hold sentences with these for the host",
    )
    add("--microphone", action="store_true", help="this machine's microphone speaks in the first room")
    add("--input-device", metavar="NAME", help="the microphone: a name from `devices`, or part of one")
    add("--play", metavar="LANG", help="with --microphone: play this language on this machine's speaker")
    add("--output-device", metavar="NAME", help="the speaker for --play")
    add("--no-speak", action="store_true", help="text only")
    options.add_latency(serve)
    options.add_models(serve)
    options.add_aids(serve, can_remember=False)
    options.add_loading(serve)
    serve.set_defaults(handler=_serve)


def _serve(args: argparse.Namespace) -> None:
    extras.require("server")
    from edge_runtime.server.daemon import serve

    logging.basicConfig(format="%(message)s")
    logging.getLogger("edge_runtime").setLevel(logging.INFO)
    serve(_config(args), lambda: _engines(args.read_again()))


def _engines(args: argparse.Namespace) -> "Engines":
    from edge_runtime.server.engines import Engines
    from edge_runtime.server.limits import languages

    chosen = options.shared_options(args) | {"asr": args.asr, "voice": args.voice, "latency": args.latency}
    if (args.glossary or args.phrasebook) and not args.source:
        raise SettingsError("--glossary and --phrasebook need --from, to say which speech they are for")
    source, targets = languages(args.source, args.to) if args.source else (None, ())
    return Engines(chosen | {"speak": not args.no_speak}, options.models_from(args), source, targets)


def _config(args: argparse.Namespace) -> "Config":
    from edge_runtime.server.daemon import Config
    from edge_runtime.server.guard import is_loopback
    from edge_runtime.server.limits import languages, room_name

    token = (
        args.token_file.read_text(errors="replace") if args.token_file else os.environ.get(TOKEN_VARIABLE, "")
    ).strip()
    is_exposed = not is_loopback(args.host) or args.public_url or args.allow_host
    if (token or is_exposed) and not _TOKEN.fullmatch(token):
        raise SettingsError(
            f"to be reached from elsewhere it needs a token of 16 or more ASCII characters in {TOKEN_VARIABLE}"
        )
    if bool(args.tls_cert) != bool(args.tls_key):
        raise SettingsError("give both --tls-cert and --tls-key")
    if not args.source and (args.to or args.room or args.microphone or args.review):
        raise SettingsError("a room that is opened at the start needs --from")
    source, targets = languages(args.source, args.to) if args.source else ("", ())
    played = language_code(args.play) if args.play else None
    if played and (played not in targets or not args.microphone or args.no_speak):
        raise SettingsError("--play needs --microphone, speech, and a language that is in --to")
    capacity = _UNITS_PER_CPU * usable_cpus() if args.capacity is None else args.capacity
    if not (capacity > 0 and 0 <= args.drain < 10**6):
        raise SettingsError("--capacity must be above 0, and --drain 0 or more")
    return Config(
        args.host,
        args.port,
        capacity,
        args.drain,
        token,
        tls=(args.tls_cert, args.tls_key) if args.tls_cert else None,
        listener_port=args.listener_port,
        public_url=args.public_url and args.public_url.rstrip("/"),
        host_names=args.allow_host,
        redis_url=os.environ.get(REDIS_VARIABLE),
        rooms=list(map(room_name, args.room or ["main"])) if source else [],
        source=source,
        targets=targets,
        review=args.review,
        has_microphone=args.microphone,
        input_device=args.input_device,
        output_device=args.output_device,
        played_lang=played,
    )
