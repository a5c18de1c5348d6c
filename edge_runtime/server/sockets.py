"""Our own protocol: audio in as binary messages, and events out as JSON."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from fastapi import APIRouter, WebSocket

from edge_runtime.audio.samples import MODEL_RATE, check_rate
from edge_runtime.audio.sources import END_OF_UTTERANCE
from edge_runtime.errors import SettingsError
from edge_runtime.events import DOUBTFUL_BELOW
from edge_runtime.languages import language_code
from edge_runtime.server import limits
from edge_runtime.server.guard import is_same
from edge_runtime.server.hub import Hub
from edge_runtime.server.limits import RefusalError
from edge_runtime.server.log import ALL
from edge_runtime.server.room import Room, Spec, Want, not_found
from edge_runtime.server.sound import FORMATS
from edge_runtime.server.streaming import Feed, Message, Peer, beside, first_of, serving, unknown


def routes(hub: Hub) -> APIRouter:
    router = APIRouter()

    @router.websocket("/v1/stream")
    async def stream(socket: WebSocket) -> None:
        async with serving(socket) as peer:
            query, rate, audio = socket.query_params, _rate(socket), _audio(socket)
            source, targets = limits.languages(query.get("from") or hub.engines.own_source, query.get("to"))
            room = await hub.private_room(Spec(source, targets, "", source_text="source_text" in query))
            await _speak(hub, room, peer, rate, [(lang, audio) for lang in targets])

    @router.websocket("/rooms/{name}/speak")
    async def speak(socket: WebSocket, name: str) -> None:
        async with serving(socket) as peer:
            room = hub.room(name)
            langs = [_offered(room, lang) for lang in socket.query_params.get("to", "").split(",") if lang]
            await _speak(hub, room, peer, _rate(socket), [(lang, _audio(socket)) for lang in langs])

    @router.websocket("/rooms/{name}/watch")
    async def watch(socket: WebSocket, name: str) -> None:
        async with serving(socket) as peer:
            await _listen(hub, hub.room(name), peer, None)

    @router.websocket("/rooms/{name}/listen")
    async def listen(socket: WebSocket, name: str) -> None:
        async with serving(socket) as peer:
            room = hub.rooms.get(name)
            if not (room and is_same(socket.query_params.get("key", ""), room.spec.key)):
                raise not_found(name)
            lang = socket.query_params.get("lang")
            await _listen(hub, room, peer, _offered(room, lang) if lang else "")

    return router


def _number(socket: WebSocket, name: str, default: int) -> int:
    text = socket.query_params.get(name, str(default))
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise SettingsError(f"`{name}` must be a whole number")
    return int(text)


def _rate(socket: WebSocket) -> int:
    return check_rate(_number(socket, "rate", MODEL_RATE))


def _audio(socket: WebSocket) -> str:
    if (audio := socket.query_params.get("audio", "")) not in ("", *FORMATS):
        raise SettingsError(f"`audio` must be {' or '.join(FORMATS)}")
    return audio


def _offered(room: Room, spelling: str) -> str:
    if (lang := language_code(spelling)) not in room.languages:
        raise SettingsError(f"this room offers {', '.join(room.languages)}")
    return lang


def _ready(room: Room, *, for_host: bool) -> dict[str, Any]:
    fields = {"type": "ready", "from": room.spec.source, "languages": room.languages, "last_id": room.log.last_id}
    fields["doubtful_below"] = DOUBTFUL_BELOW
    interpreter = room.interpreter
    fields["spoken"] = room.spec.targets if not interpreter or interpreter.settings.speak else ()
    return fields | {"start": room.end_s, "models": interpreter.load().names if for_host and interpreter else {}}


async def _relay(peer: Peer, messages: AsyncGenerator[str, None]) -> None:
    async with aclosing(messages):
        async for message in messages:
            await peer.send(message)
            if peer.is_gone:
                return


async def _listen(hub: Hub, room: Room, peer: Peer, lang: str | None) -> None:
    """With no language, all that the host sees. With an empty one, only what is on offer."""
    after, audio = _number(peer.socket, "after", room.log.last_id), _audio(peer.socket)
    if hub.listener_count >= limits.LISTENERS or room.is_closed:
        raise RefusalError(503, "at_capacity", "the daemon takes no more listeners")

    async def refuse_all(message: Message) -> None:
        raise RefusalError(429, "listen_only", "this link can only listen")

    hub.listener_count += 1
    try:
        with room.listening([(lang, audio)] if lang else []):
            await peer.socket.accept()
            await peer.send(_ready(room, for_host=lang is None) | {"last_id": after})
            messages = room.log.follow(
                after, lambda own: lang is None or own in (lang, ALL), audio, lambda: room.is_closed
            )
            async with beside(_relay(peer, messages)) as sending, beside(peer.read(refuse_all)) as reading:
                await first_of(sending, reading)
    finally:
        hub.listener_count -= 1


async def _speak(hub: Hub, room: Room, peer: Peer, rate: int, wants: Sequence[Want]) -> None:
    after, feed = _number(peer.socket, "after", room.log.last_id), Feed()

    async def handle(message: Message) -> bool:
        if isinstance(message, bytes):
            await feed.put_pcm(message)
        elif message["type"] == "flush":
            await feed.put(END_OF_UTTERANCE)
        elif message["type"] != "end":
            raise unknown(message)
        return not isinstance(message, bytes) and message["type"] == "end"

    async def read() -> None:
        await peer.read(handle, limits.IDLE_SPEAKER_S)
        if not (peer.is_gone and not room.name):  # a room's listeners still get what was said
            await feed.end()
            await asyncio.Event().wait()

    is_done = False
    async with hub.floor(room):
        assert room.interpreter
        with room.listening(wants):
            await peer.socket.accept()
            await peer.send(_ready(room, for_host=True))
            messages = room.log.follow(after, lambda _: True, _audio(peer.socket), lambda: is_done)
            async with beside(_relay(peer, messages)) as sending:
                async with beside(room.interpret(feed, rate)) as running, beside(read()) as reading:
                    await first_of(running, reading)
                is_done = True
                room.log.wake()
                await asyncio.wait([sending], timeout=limits.SLOW_LISTENER_S)
                if sending.done():
                    await peer.send({"type": "end"})
