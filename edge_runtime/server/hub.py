"""All the daemon's rooms and streams, and what they share: the models and the machine."""

import asyncio
import ctypes
import gc
import logging
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from edge_runtime.errors import InterpreterError
from edge_runtime.server import limits
from edge_runtime.server.engines import Capacity, Engines, units_of
from edge_runtime.server.limits import RefusalError
from edge_runtime.server.log import ALL, HOST, Entry
from edge_runtime.server.metrics import Metrics
from edge_runtime.server.priority import Priority
from edge_runtime.server.room import Room, Spec, not_found
from edge_runtime.server.sharing import Sharing

_TICK_S = 2
_log = logging.getLogger(__name__)


class Hub:
    """A room holds its capacity from when it is made. Among replicas it holds it where and while someone speaks."""

    def __init__(self, engines: Engines, capacity: Capacity, sharing: Sharing | None) -> None:
        self.engines, self.capacity, self.sharing = engines, capacity, sharing
        self.metrics, self.priority = Metrics(), Priority()
        self.rooms: dict[str, Room] = {}
        self.speaking: set[Room] = set()
        self.listener_count = self.job_count = self.text_count = 0
        self.job_turn, self.text_turn = asyncio.Lock(), asyncio.Lock()
        self._has_garbage = False
        self._changing = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()

    def room(self, name: str) -> Room:
        if name not in self.rooms:
            raise not_found(name)
        return self.rooms[name]

    async def create(self, name: str, spec: Spec, *, is_configured: bool = False) -> Room:
        """A configured room opens even past capacity, and keeps what was uploaded to it on another replica."""
        async with self._changing:
            taken = RefusalError(409, "room_exists", f"there is a room {name!r} already")
            if name in self.rooms:
                raise taken
            if len(self.rooms) >= limits.ROOMS:
                raise RefusalError(503, "at_capacity", f"there are {limits.ROOMS} rooms already")
            if is_configured and self.sharing and (stored := (await self.sharing.specs()).get(name)):
                is_same = (stored.source, stored.targets) == (spec.source, spec.targets)
                spec = replace(spec, glossary=stored.glossary, phrasebook=stored.phrasebook) if is_same else spec
            room = self._new_room(name, spec)
            room.use(interpreter := await asyncio.to_thread(spec.open, self.engines))
            if not self.sharing:
                self.capacity.hold(room, units_of(interpreter), past_capacity=is_configured)
            elif not await self.sharing.store(name, spec, only_if_new=not is_configured):
                raise taken
            self.rooms[name] = room
            return room

    async def change(self, room: Room, **changes: Any) -> None:
        async with self._changing:
            spec = replace(room.spec, **changes)
            interpreter = await asyncio.to_thread(spec.open, self.engines, has_new_glossary="glossary" in changes)
            if self.sharing:
                await self.sharing.store(room.name, spec)
            room.spec = spec
            room.use(interpreter)

    async def delete(self, room: Room) -> None:
        async with self._changing:
            if self.sharing:
                await self.sharing.store(room.name, None)
            self._drop(room)

    async def private_room(self, spec: Spec) -> Room:
        """For a stream that is no one else's."""
        self.capacity.check(1)
        room = Room("", spec, self.metrics, self.priority)
        room.use(await asyncio.to_thread(spec.open, self.engines))
        return room

    @asynccontextmanager
    async def floor(self, room: Room) -> AsyncIterator[None]:
        """The right to speak in a room."""
        busy, shared = (
            RefusalError(409, "room_busy", "someone is speaking in this room already"),
            self.sharing if room.name else None,
        )
        if room in self.speaking:
            raise busy
        self.capacity.refuse_if_draining()
        self.speaking.add(room)
        is_claimed = False
        try:
            if not room.interpreter:
                room.use(await asyncio.to_thread(room.spec.open, self.engines))
            assert room.interpreter
            self.capacity.hold(room, units_of(room.interpreter))
            if shared and not (is_claimed := await shared.claim_speaker(room.name)):
                raise busy
            yield
        finally:
            self.speaking.discard(room)
            self._has_garbage = True
            if self.sharing or room.is_closed or not room.name:
                self.capacity.release(room)
            if shared and is_claimed:
                await shared.release_speaker(room.name)

    async def use(self, engines: Engines) -> None:
        """Everything is loaded first, so a failure changes nothing. Streams go on with the new models."""
        async with self._changing:
            rooms = [room for room in {*self.rooms.values(), *self.speaking} if room.interpreter]
            interpreters = [await asyncio.to_thread(room.spec.open, engines) for room in rooms]
            self.engines = engines
            for room, interpreter in zip(rooms, interpreters, strict=True):
                room.use(interpreter)
                self.capacity.resize(room, units_of(interpreter))
                room.post(
                    HOST,
                    {"": {"type": "notice", "code": "models", "message": ", ".join(interpreter.load().names.values())}},
                )

    async def keep_up(self) -> None:
        if self.sharing:
            self.start(self.sharing.run(self._take_shared))
        while True:
            await asyncio.sleep(_TICK_S)
            for room in {*self.rooms.values(), *self.speaking}:
                room.tick()
                if self.sharing and room.name and room.run:
                    await self.sharing.claim_speaker(room.name)
            if self._has_garbage and not self.speaking:
                self._has_garbage = False
                _give_memory_back()

    def start(self, work: Coroutine[Any, Any, Any]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._forget)

    async def drain(self, patience_s: float) -> None:
        """Streams get some time to end by themselves. Then their input is ended, and what was said comes out."""
        self.capacity.is_draining = True
        for room in self.speaking:
            room.post(ALL, {"": {"type": "notice", "code": "draining", "message": "the daemon is shutting down"}})
        await _until(lambda: not (self.speaking or self.job_count), patience_s)
        for room in self.speaking:
            if room.run:
                room.run.finish()
        await _until(lambda: not self.speaking, 15)
        for room in self.rooms.values():
            room.close()
        await _until(lambda: not self.listener_count, 2)
        for task in list(self._tasks):
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self.sharing:
            await self.sharing.close()

    def _forget(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            _log.error(
                "work in the background failed: %s", RefusalError.of(error) if isinstance(error, Exception) else ""
            )

    def _new_room(self, name: str, spec: Spec) -> Room:
        def share(kind: str, fields: Mapping[str, Any]) -> None:
            if self.sharing:  # the key tells it from an earlier room of the same name
                self.sharing.send(name, kind, {"key": spec.key[:8], **fields})

        return Room(name, spec, self.metrics, self.priority, share)

    def _drop(self, room: Room) -> None:
        self.rooms.pop(room.name, None)
        room.close()
        if room not in self.speaking:
            self.capacity.release(room)

    async def _take_shared(self, message: dict[str, Any]) -> None:
        if message["kind"] == "rooms":
            await self._follow_specs()
        elif room := self.rooms.get(message["room"]):
            if message["kind"] == "entry" and message["key"] == room.spec.key[:8]:
                room.take_shared(Entry(message["id"], message["audience"], message["forms"]))
            elif message["kind"] == "draft" and message["key"] == room.spec.key[:8]:
                room.log.draft(message["audience"], message["message"])
            elif message["kind"] == "want":
                room.want(map(tuple, message["wants"]))
            elif message["kind"] == "decide":
                self.start(room.decide(message["sentence"], message["text"]))

    async def _follow_specs(self) -> None:
        assert self.sharing
        async with self._changing:
            specs = await self.sharing.specs()
            if not self.sharing.is_connected and not specs:  # the server has lost its memory, and we have not
                for room in self.rooms.values():
                    await self.sharing.store(room.name, room.spec, only_if_new=True)
                return
            for room in list(self.rooms.values()):
                spec = specs.get(room.name)
                if spec is None or replace(spec, glossary=None, phrasebook=None) != replace(
                    room.spec, glossary=None, phrasebook=None
                ):
                    self._drop(room)
                elif spec != room.spec:
                    room.spec = spec
                    if room.interpreter:
                        with suppress(InterpreterError):  # the replica that took the upload has checked it
                            room.use(await asyncio.to_thread(spec.open, self.engines))
            self.rooms |= {name: self._new_room(name, spec) for name, spec in specs.items() if name not in self.rooms}


def _give_memory_back() -> None:
    """It takes a moment, so only while no one speaks. glibc keeps what each stream's threads have freed."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


async def _until(is_done: Callable[[], bool], patience_s: float) -> None:
    for _ in range(round(patience_s * 20)):
        if is_done():
            return
        await asyncio.sleep(0.05)
