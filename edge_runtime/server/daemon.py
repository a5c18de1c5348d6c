"""Opens the ports and the configured rooms, and runs until it is told to stop."""

import asyncio
import base64
import hmac
import ipaddress
import json
import logging
import secrets
import signal
import socket
import ssl
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil
import uvicorn

from edge_runtime.data import user_home
from edge_runtime.errors import InterpreterError, OutputError, SettingsError
from edge_runtime.playout.text_file import TextFile
from edge_runtime.server import limits
from edge_runtime.server.app import make_app
from edge_runtime.server.engines import Capacity, Engines
from edge_runtime.server.guard import Guard, is_loopback
from edge_runtime.server.headless import keep_listening
from edge_runtime.server.hub import Hub
from edge_runtime.server.limits import RefusalError
from edge_runtime.server.room import Spec
from edge_runtime.server.sharing import Sharing

_SECRET_FILE, _SECRET_VERSION = "link-secret.json", 1
_VIRTUAL_INTERFACES = ("lo", "docker", "veth", "br-", "virbr", "tun", "utun", "tailscale", "wg")
_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Config:
    host: str
    port: int
    capacity: float
    drain_s: float
    token: str = field(default="", repr=False)
    tls: tuple[Path, Path] | None = None
    listener_port: int | None = None
    public_url: str | None = None
    host_names: Sequence[str] = ()
    redis_url: str | None = field(default=None, repr=False)
    rooms: Sequence[str] = ()
    source: str = ""
    targets: tuple[str, ...] = ()
    review: tuple[str, ...] = ()
    has_microphone: bool = False
    input_device: str | None = None
    output_device: str | None = None
    played_lang: str | None = None


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would close the sockets at once, and the daemon drains them first


def serve(config: Config, load_engines: Callable[[], Engines]) -> None:
    """`load_engines` reads the settings afresh each time."""
    ports = [config.port, *([] if config.listener_port is None else [config.listener_port])]
    asyncio.run(_serve(config, load_engines, [_bound(config.host, port) for port in ports]))


def _bound(host: str, port: int) -> socket.socket:
    try:
        listening = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except (OSError, OverflowError) as error:
        raise SettingsError(
            f"cannot listen on {host} port {port}: {getattr(error, 'strerror', None) or error}"
        ) from error
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


async def _serve(config: Config, load_engines: Callable[[], Engines], sockets: list[socket.socket]) -> None:
    hub = Hub(load_engines(), Capacity(config.capacity), Sharing(config.redis_url) if config.redis_url else None)
    ports, loop, stopping = [own.getsockname()[1] for own in sockets], asyncio.get_running_loop(), asyncio.Event()

    def listener_base(asked_host: str) -> str:
        host = _lan_address() if ipaddress.ip_address(sockets[0].getsockname()[0]).is_unspecified else config.host
        host = host if is_loopback(asked_host) else asked_host
        return config.public_url or _url(host, ports[-1], is_secure=bool(config.tls) and len(ports) == 1)

    async def reload() -> None:
        await hub.use(await asyncio.to_thread(load_engines))
        _log.info("the settings were reloaded")

    async def reload_or_tell() -> None:
        try:
            await reload()
        except InterpreterError as error:
            _log.error("the settings stay as they were: %s", error)

    app = make_app(hub, listener_base, reload)
    names = [*config.host_names, config.host, urlsplit(config.public_url or "").hostname or "localhost"]
    servers = [
        _server(Guard(app, config.token, names, listeners_only=bool(at)), None if at else config.tls)
        for at in range(len(sockets))
    ]
    await _open_rooms(config, hub)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopping.set))
    if hasattr(signal, "SIGHUP"):
        loop.add_signal_handler(signal.SIGHUP, lambda: hub.start(reload_or_tell()))
    running = asyncio.gather(*(server.serve([own]) for server, own in zip(servers, sockets, strict=True)))
    hub.start(hub.keep_up())
    if config.listener_port is not None:
        _log.info("listeners get plain HTTP, unencrypted, on %s", _url(config.host, ports[1], is_secure=False))
    _log.info("serving on %s", _url(config.host, ports[0], is_secure=bool(config.tls)))
    await stopping.wait()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C stops at once
    _log.info("draining")
    await hub.drain(config.drain_s)
    for server in servers:
        server.should_exit = True
    await running


def _server(app: Guard, tls: tuple[Path, Path] | None) -> _Server:
    options: dict[str, Any] = {"ssl_certfile": tls[0], "ssl_keyfile": tls[1]} if tls else {}
    config = uvicorn.Config(
        app,
        lifespan="off",
        log_config=None,
        log_level="error",  # below this it would log addresses, which hold keys
        access_log=False,
        server_header=False,
        ws_max_size=2 * limits.MESSAGE_BYTES,
        ws_per_message_deflate=False,  # it would compress every event once for each listener
        ws_ping_interval=10,
        ws_ping_timeout=limits.SLOW_LISTENER_S,
        timeout_graceful_shutdown=2,
        **options,
    )
    try:
        config.load()
    except (OSError, ssl.SSLError) as error:
        raise SettingsError(f"cannot use the TLS certificate and key: {error.strerror or error}") from error
    return _Server(config)


async def _open_rooms(config: Config, hub: Hub) -> None:
    secret = (config.token or _stored_secret()).encode() if config.rooms else b""
    for name in config.rooms:
        key = base64.urlsafe_b64encode(hmac.digest(secret, f"room {name}".encode(), "sha256")).decode()[:22]
        try:
            room = await hub.create(name, Spec(config.source, config.targets, key, config.review), is_configured=True)
        except RefusalError as error:
            raise SettingsError(f"cannot open the room {name}: {error}") from error
        for notice in room.interpreter.load().notices if room.interpreter else ():
            _log.warning("%s", notice.message)
    if (used := hub.capacity.used_units) > config.capacity:
        _log.warning("the rooms take %g of %g units of capacity, so speech may fall behind", used, config.capacity)
    if config.has_microphone:
        devices = config.input_device, config.output_device, config.played_lang
        hub.start(keep_listening(hub, hub.rooms[config.rooms[0]], *devices))


def _stored_secret() -> str:
    """With no token to make links from, one secret is kept, so that they outlast a restart."""
    path = user_home() / _SECRET_FILE
    try:
        with suppress(FileNotFoundError, ValueError, KeyError):  # a power cut may have left it empty
            return str(json.loads(path.read_bytes())["secret"])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
        with TextFile(path) as file:
            file.put(
                json.dumps({"version": _SECRET_VERSION, "secret": (secret := secrets.token_hex(32))}), durable=True
            )
        return secret
    except OSError as error:
        raise OutputError(f"cannot use {path}: {error.strerror}") from error


def _lan_address() -> str:
    is_up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    addresses = (
        own.address
        for name, owned in psutil.net_if_addrs().items()
        if name in is_up and not name.lower().startswith(_VIRTUAL_INTERFACES)
        for own in owned
        if own.family == socket.AF_INET
    )
    return next(addresses, "127.0.0.1")


def _url(host: str, port: int, *, is_secure: bool) -> str:
    return f"http{'s' * is_secure}://{f'[{host}]' if ':' in host else host}:{port}"
