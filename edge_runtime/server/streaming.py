"""What the WebSocket protocols share: reading audio with its limits, and running two directions side by side."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from starlette.responses import JSONResponse
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from edge_runtime.audio.samples import from_pcm
from edge_runtime.errors import InterpreterError
from edge_runtime.server import limits
from edge_runtime.server.limits import Allowance, RefusalError
from edge_runtime.server.log import as_json

_QUEUED_BLOCKS = 16
_GONE = (WebSocketDisconnect, RuntimeError, OSError, asyncio.TimeoutError)
Message = bytes | dict[str, Any]


class Peer:
    def __init__(self, socket: WebSocket) -> None:
        self.socket, self.is_gone = socket, False
        self._allowance = Allowance(limits.MESSAGES_PER_S, limits.MESSAGE_BURST)

    async def send(self, message: str | Mapping[str, Any]) -> None:
        """To one that is gone, or has not read for a long time, nothing is sent."""
        try:
            if not self.is_gone:
                await self.socket.send_text(message if isinstance(message, str) else as_json(message))
        except _GONE:
            self.is_gone = True

    async def refuse(self, error: Exception) -> None:
        await self.send({"type": "error", "event_id": f"event_{time.time_ns()}", **RefusalError.of(error).body()})

    async def read(self, handle: Callable[[Message], Awaitable[bool | None]], idle_s: float | None = None) -> None:
        """Until the peer leaves or `handle` returns True. A bad message gets an error, and the socket stays open."""
        while True:
            try:
                frame = await asyncio.wait_for(self.socket.receive(), idle_s)
            except asyncio.TimeoutError:
                await self.refuse(RefusalError(408, "idle", f"nothing came for {idle_s} s; send silence to stay"))
                return
            if frame["type"] == "websocket.disconnect":
                self.is_gone = True
                return
            try:
                self._allowance.spend(time.monotonic())
                if await handle(_parsed(frame)):
                    return
            except (RefusalError, InterpreterError) as error:
                await self.refuse(error)
                if RefusalError.of(error).status in (429, 503):
                    return


def _parsed(frame: Mapping[str, Any]) -> Message:
    data = frame["bytes"] if frame.get("bytes") is not None else frame["text"]
    if len(data) > limits.MESSAGE_BYTES:
        raise RefusalError(413, "too_large", f"a message may have {limits.MESSAGE_BYTES:,} bytes")
    if isinstance(data, bytes):
        return data
    with suppress(ValueError, RecursionError):
        if isinstance(message := json.loads(data), dict) and isinstance(message.get("type"), str):
            return message
    raise RefusalError(400, "bad_json", "a text message must be a JSON object with a type")


def unknown(message: Message) -> RefusalError:
    what = "a binary message" if isinstance(message, bytes) else f"the type {message['type'][:60]!a}"
    return RefusalError(400, "unknown_type", f"{what} has no meaning here")


@asynccontextmanager
async def serving(socket: WebSocket) -> AsyncIterator[Peer]:
    """An error before the socket is accepted is an HTTP response, and after that a message."""
    peer = Peer(socket)
    try:
        yield peer
    except (RefusalError, InterpreterError) as error:
        refusal = RefusalError.of(error)
        if socket.application_state == WebSocketState.CONNECTING:
            with suppress(*_GONE):
                await socket.send_denial_response(JSONResponse(refusal.body(), refusal.status, refusal.headers()))
            return
        await peer.refuse(refusal)
    except _GONE:
        return
    with suppress(*_GONE):
        await asyncio.wait_for(socket.close(), 1)


class Feed:
    """Audio on its way from a socket to a run. A client that is ahead waits."""

    def __init__(self) -> None:
        self._queue: asyncio.Queue[Any] = asyncio.Queue(_QUEUED_BLOCKS)
        self.put = self._queue.put

    async def put_pcm(self, data: bytes) -> None:
        if len(data) % 2:
            raise RefusalError(400, "odd_bytes", f"16-bit audio cannot have {len(data)} bytes; the message was dropped")
        await self.put(from_pcm(data))

    async def end(self) -> None:
        await self.put(None)

    async def __aiter__(self) -> AsyncIterator[Any]:
        while (block := await self._queue.get()) is not None:
            yield block


@asynccontextmanager
async def beside(work: Coroutine[Any, Any, Any]) -> AsyncIterator["asyncio.Task[Any]"]:
    """It runs while the block does, and has ended when the block is left."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def first_of(*tasks: "asyncio.Task[Any]") -> None:
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in done:
        task.result()
