"""OpenAI's `/v1/realtime/translations`."""

import asyncio
import base64
import binascii
import json
import secrets
import time
from collections import defaultdict
from contextlib import AsyncExitStack, aclosing
from typing import Any

from fastapi import APIRouter, WebSocket

from edge_runtime.audio.samples import WIRE_RATE
from edge_runtime.errors import SettingsError
from edge_runtime.languages import ENGLISH
from edge_runtime.server import limits
from edge_runtime.server.hub import Hub
from edge_runtime.server.limits import RefusalError
from edge_runtime.server.room import Room, Spec
from edge_runtime.server.streaming import Feed, Message, Peer, beside, serving, unknown
from edge_runtime.settings import AUTO
from edge_runtime.text.units import Spacer

_DELTAS = {"transcript": "input_transcript", "translation": "output_transcript", "speech": "output_audio"}
_SESSION_S = 24 * 3600


def routes(hub: Hub) -> APIRouter:
    router = APIRouter()

    @router.websocket("/v1/realtime/translations")
    async def translations(socket: WebSocket) -> None:
        async with serving(socket) as peer:
            hub.capacity.check(1)
            source = limits.languages(socket.query_params.get("from") or hub.engines.own_source or AUTO, ())[0]
            await socket.accept()
            await _Session(hub, peer, source).run()

    return router


class _Session:
    """The stream begins with the first audio, when the language is known, and again if that changes."""

    def __init__(self, hub: Hub, peer: Peer, source: str) -> None:
        self._hub, self._peer, self._source, self._target = hub, peer, source, ENGLISH
        self._transcription: dict[str, str] | None = None
        self._id, self._expires_at = f"sess_{secrets.token_hex(8)}", round(time.time()) + _SESSION_S
        self._stream: tuple[Feed, asyncio.Task[None]] | None = None
        self._stack = AsyncExitStack()
        self._spacers: dict[str, Spacer] = defaultdict(Spacer)

    async def run(self) -> None:
        async with self._stack:
            await self._send_session("created")
            await self._peer.read(self._handle, limits.IDLE_SPEAKER_S)
            if not self._peer.is_gone:
                await self._finish_stream()
                await self._send("closed")

    async def _handle(self, message: Message) -> bool:
        kind = None if isinstance(message, bytes) else message["type"]
        if isinstance(message, bytes) or kind not in (
            "session.update",
            "session.input_audio_buffer.append",
            "session.close",
        ):
            raise unknown(message)
        if kind == "session.update":
            await self._update(message)
        elif kind != "session.close":
            return await self._append(message)
        return bool(kind == "session.close")

    async def _update(self, message: dict[str, Any]) -> None:
        try:
            audio = message["session"].get("audio") or {}
            target = (audio.get("output") or {}).get("language") or self._target
            transcription = (audio.get("input") or {}).get("transcription", self._transcription)
            transcription = transcription and {
                "model": str(transcription["model"])[:100].encode(errors="replace").decode()
            }
        except (KeyError, TypeError, AttributeError):
            raise SettingsError("session.update needs a session, such as {audio: {output: {language: 'de'}}}") from None
        (target,) = limits.languages(AUTO, [target])[1]
        if (target, bool(transcription)) != (self._target, bool(self._transcription)):
            await self._finish_stream()
        self._target, self._transcription = target, transcription
        await self._send_session("updated")

    async def _append(self, message: dict[str, Any]) -> bool:
        """True if the stream has been ended for it."""
        try:
            data = base64.b64decode(message["audio"], validate=True)
        except (KeyError, TypeError, ValueError, binascii.Error):
            raise RefusalError(400, "bad_audio", "`audio` must be base64 of 24 kHz mono 16-bit samples") from None
        feed, running = self._stream = self._stream or await self._begin_stream()
        async with beside(feed.put_pcm(data)) as putting:
            await asyncio.wait([putting, running], return_when=asyncio.FIRST_COMPLETED)
            return running.done() or bool(putting.result())

    async def _begin_stream(self) -> tuple[Feed, "asyncio.Task[None]"]:
        source = AUTO if self._source == self._target else self._source
        room = await self._hub.private_room(Spec(source, (self._target,), "", source_text=bool(self._transcription)))
        await self._stack.enter_async_context(self._hub.floor(room))
        self._stack.enter_context(room.listening([(self._target, "pcm")]))
        feed = Feed()
        return feed, await self._stack.enter_async_context(beside(self._interpret(room, feed)))

    async def _finish_stream(self) -> None:
        stream, self._stream = self._stream, None
        try:
            if stream:
                async with beside(stream[0].end()):
                    await stream[1]
        finally:
            await self._stack.aclose()

    async def _interpret(self, room: Room, feed: Feed) -> None:
        async with beside(self._relay(room)) as relaying:
            await room.interpret(feed, WIRE_RATE)
            room.close()
            await asyncio.wait([relaying], timeout=limits.SLOW_LISTENER_S)

    async def _relay(self, room: Room) -> None:
        async with aclosing(room.log.follow(0, lambda _: True, "pcm", lambda: room.is_closed)) as messages:
            async for message in messages:
                kind = (event := json.loads(message))["type"]
                if kind not in _DELTAS or (kind == "transcript" and not self._transcription):
                    continue
                if kind == "speech":
                    fields = {"delta": event["audio"], "format": "pcm16", "sample_rate": WIRE_RATE, "channels": 1}
                else:
                    fields = {"delta": self._spacers[kind].spaced(event["text"], final=event["final"])}
                if fields["delta"]:
                    await self._send(f"{_DELTAS[kind]}.delta", elapsed_ms=round(event["start"] * 1000), **fields)

    async def _send_session(self, kind: str) -> None:
        audio = {"input": {"transcription": self._transcription}, "output": {"language": self._target}}
        fields = {"id": self._id, "type": "translation", "model": "edge-interpreter", "expires_at": self._expires_at}
        await self._send(kind, session=fields | {"audio": audio})

    async def _send(self, kind: str, **fields: Any) -> None:
        await self._peer.send({"type": f"session.{kind}", "event_id": f"event_{secrets.token_hex(8)}", **fields})
