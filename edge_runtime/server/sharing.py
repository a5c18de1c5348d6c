"""Replicas share rooms through Valkey or Redis: their definitions in a hash, and all that happens in one stream."""

import asyncio
import base64
import json
import logging
import secrets
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import RedisError

from edge_runtime.errors import SettingsError
from edge_runtime.memory.rows import Document
from edge_runtime.server.limits import RefusalError
from edge_runtime.server.room import Spec

_FORMAT = "edge-interpreter:1"  # the prefix of every key
_ROOMS, _EVENTS = f"{_FORMAT}:rooms", f"{_FORMAT}:events"
_KEPT_S, _SPEAKER_LEASE_S, _RETRY_S = 300, 8, 1
_MAX_UNSENT = 5000
_FILES = ("glossary", "phrasebook")
_log = logging.getLogger(__name__)


class Sharing:
    """While the server is away, each replica serves its own clients, and sends what it could not afterwards."""

    def __init__(self, url: str) -> None:
        try:
            self._redis: Any = Redis.from_url(url, socket_timeout=5, socket_connect_timeout=2)
        except ValueError:
            raise SettingsError("the Redis address must be like redis://host:6379") from None
        self._replica = secrets.token_hex(8)
        self._unsent: deque[str] = deque(maxlen=_MAX_UNSENT)
        self._has_unsent = asyncio.Event()
        self._sending = asyncio.Lock()  # keeps the order
        self.is_connected = False

    def send(self, room: str, kind: str, fields: Mapping[str, Any]) -> None:
        self._unsent.append(json.dumps({"from": self._replica, "room": room, "kind": kind, **fields}))
        self._has_unsent.set()

    async def run(self, on_message: Callable[[dict[str, Any]], Awaitable[None]]) -> None:
        """`on_message` also gets one of the kind "rooms" whenever the connection is made."""
        await asyncio.gather(self._keep_sending(), self._keep_reading(on_message))

    async def close(self) -> None:
        with suppress(RedisError, OSError):
            await self._flush()
            await self._redis.aclose()

    async def specs(self) -> dict[str, Spec]:
        stored = await self._asking(self._redis.hgetall(_ROOMS))
        return {name.decode(): _spec(json.loads(value)) for name, value in stored.items()}

    async def store(self, name: str, spec: Spec | None, *, only_if_new: bool = False) -> bool:
        if spec is None:
            is_stored = await self._asking(self._redis.hdel(_ROOMS, name))
        else:
            value = json.dumps(asdict(spec), default=lambda data: base64.b64encode(data).decode())
            is_stored = await self._asking(
                (self._redis.hsetnx if only_if_new else self._redis.hset)(_ROOMS, name, value)
            )
        self.send(name, "rooms", {})
        return bool(is_stored) or not only_if_new

    async def claim_speaker(self, name: str) -> bool:
        """Also renews the claim."""
        key = f"{_FORMAT}:speaker:{name}"
        with suppress(RedisError, OSError):
            holder = await self._redis.set(key, self._replica, ex=_SPEAKER_LEASE_S, nx=True) or await self._redis.get(
                key
            )
            if holder not in (True, None, self._replica.encode()):
                return False
            await self._redis.expire(key, _SPEAKER_LEASE_S)
        return True

    async def release_speaker(self, name: str) -> None:
        with suppress(RedisError, OSError):
            await self._flush()
            await self._redis.delete(f"{_FORMAT}:speaker:{name}")

    async def _asking(self, request: Awaitable[Any]) -> Any:
        try:
            return await request
        except (RedisError, OSError) as error:
            raise RefusalError(503, "no_redis", f"Redis cannot be used ({type(error).__name__})") from error

    async def _flush(self) -> None:
        async with self._sending:
            messages = [self._unsent.popleft() for _ in range(len(self._unsent))]
            pipeline = self._redis.pipeline(transaction=False)
            for message in messages:
                pipeline.xadd(_EVENTS, {"m": message}, minid=round((time.time() - _KEPT_S) * 1000), approximate=False)
            try:
                await pipeline.expire(_EVENTS, _KEPT_S).execute()
            except BaseException:
                self._unsent.extendleft(reversed(messages))
                raise

    async def _keep_sending(self) -> None:
        while await self._has_unsent.wait():
            self._has_unsent.clear()
            try:
                await self._flush()
            except (RedisError, OSError):
                self._has_unsent.set()
                await asyncio.sleep(_RETRY_S)

    async def _keep_reading(self, on_message: Callable[[dict[str, Any]], Awaitable[None]]) -> None:
        last = b"0"
        while True:
            try:
                if not self.is_connected:
                    await on_message({"kind": "rooms"})
                    self.is_connected = True
                for _, items in await self._redis.xread({_EVENTS: last}, count=500, block=2000):
                    for last, fields in items:  # noqa: B007 (the next read starts from it)
                        if (message := json.loads(fields[b"m"]))["from"] != self._replica:
                            await on_message(message)
            except (RedisError, OSError, RefusalError) as error:
                if self.is_connected:
                    _log.warning("Redis cannot be used (%s); trying again", type(error).__name__)
                self.is_connected = False
                await asyncio.sleep(_RETRY_S)


def _spec(fields: dict[str, Any]) -> Spec:
    files = {
        kind: Document(file["name"], base64.b64decode(file["data"]), file["encoding"])
        for kind in _FILES
        if (file := fields[kind])
    }
    fields.update(files, targets=tuple(fields["targets"]), review=tuple(fields["review"]))
    return Spec(**fields)
