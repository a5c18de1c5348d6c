"""Stands before every request: who asks, from which site, how often, and how much they send."""

import asyncio
import hmac
import ipaddress
import re
import socket
import time
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edge_runtime.memory.recent import Recent
from edge_runtime.server import limits
from edge_runtime.server.limits import Allowance, RefusalError

# These need no token. The socket checks its room's key.
_FOR_LISTENERS = re.compile(r"/(?:listen/[^/]+|static/[^/]+|rooms/[^/]+/listen|healthz|readyz)")
_BODY_BYTES = {
    re.compile(r"/v1/audio/(?:transcriptions|translations)|/v1/files/interpret"): limits.UPLOAD_BYTES,
    re.compile(r"/rooms/[^/]+/(?:glossary|phrasebook)"): limits.TABLE_BYTES,
}
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


class Guard:
    def __init__(self, app: ASGIApp, token: str, host_names: Collection[str], *, listeners_only: bool = False) -> None:
        self._app, self._token, self._listeners_only = app, token, listeners_only
        own = socket.gethostname().lower()
        self._names = {"localhost", *map(str.lower, host_names), *((own, f"{own}.local") if token else ())}
        self._allowances: Recent[Allowance] = Recent(10_000)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection = HTTPConnection(scope)
        most_bytes = next(
            (size for path, size in _BODY_BYTES.items() if path.fullmatch(scope["path"])), limits.JSON_BYTES
        )
        too_large = RefusalError(413, "too_large", f"the limit here is {most_bytes:,} bytes")
        try:
            self._check(connection)
            if int(connection.headers.get("content-length", 0)) > most_bytes:
                raise too_large
        except RefusalError as refusal:
            await JSONResponse(refusal.body(), refusal.status, refusal.headers())(scope, receive, send)
            return
        received, is_whole = 0, False

        async def receive_within_limits() -> Message:
            nonlocal received, is_whole
            try:
                message = await asyncio.wait_for(receive(), None if is_whole else limits.SLOW_UPLOAD_S)
            except asyncio.TimeoutError:
                raise RefusalError(408, "too_slow", "the upload has stalled") from None
            received, is_whole = received + len(message.get("body", b"")), not message.get("more_body")
            if received > most_bytes:
                raise too_large
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *((k.encode(), v.encode()) for k, v in _HEADERS.items())]
            await send(message)

        await self._app(scope, receive_within_limits if scope["type"] == "http" else receive, send_with_headers)

    def _check(self, connection: HTTPConnection) -> None:
        address, headers, path = (
            connection.client.host if connection.client else "",
            connection.headers,
            connection.scope["path"],
        )
        allowance = self._allowances.get(address) or Allowance(limits.REQUESTS_PER_S, limits.REQUEST_BURST)
        self._allowances.put(address, allowance, 1)
        allowance.spend(time.monotonic())
        host = headers.get("host", "").lower()
        if not self._is_ours(host):
            raise RefusalError(403, "bad_host", "this host name is not allowed; start the daemon with --allow-host")
        if "origin" in headers and headers["origin"].lower().partition("://")[2] != host:
            raise RefusalError(403, "bad_origin", "another site's page may not use this daemon")
        if _FOR_LISTENERS.fullmatch(path) or (path == "/" and not self._listeners_only):
            return
        if self._listeners_only:
            raise RefusalError(403, "listeners_only", "this port is for listeners")
        # A browser cannot set a header on a WebSocket.
        in_query = connection.query_params.get("token", "") if connection.scope["type"] == "websocket" else ""
        if self._token and not is_same(
            headers.get("authorization", "").removeprefix("Bearer ") or in_query, self._token
        ):
            raise RefusalError(401, "bad_token", "this needs the daemon's token")

    def _is_ours(self, host: str) -> bool:
        """A site can point its own name at this machine. It cannot do that with an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or ipaddress.ip_address(name).is_loopback or bool(self._token)
        except ValueError:
            return False
