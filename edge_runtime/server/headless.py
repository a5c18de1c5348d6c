"""A room that the daemon's own microphone speaks in, and perhaps its own speaker plays."""

import asyncio
import logging
from contextlib import AsyncExitStack

from edge_runtime.audio.microphone import Microphone
from edge_runtime.audio.speaker import Speaker
from edge_runtime.errors import InterpreterError
from edge_runtime.events import Event, Notice, Speech
from edge_runtime.server.hub import Hub
from edge_runtime.server.limits import RefusalError
from edge_runtime.server.room import Room
from edge_runtime.server.streaming import beside

_RETRY_S = 3
_log = logging.getLogger(__name__)


async def keep_listening(hub: Hub, room: Room, microphone: str | None, speaker: str | None, lang: str | None) -> None:
    """After a power cut the sound card may come up later than the daemon, so it tries for ever."""
    told = ""
    while not (hub.capacity.is_draining or room.is_closed):
        try:
            await _listen(hub, room, microphone, speaker, lang)
        except (InterpreterError, RefusalError) as error:
            if str(error) != told:
                _log.warning("%s; trying again", told := str(error))
        await asyncio.sleep(_RETRY_S)


async def _listen(
    hub: Hub, room: Room, microphone_name: str | None, speaker_name: str | None, lang: str | None
) -> None:
    waiting: asyncio.Queue[Speech] = asyncio.Queue()

    def on_event(event: Event) -> None:
        if isinstance(event, Notice):
            _log.warning("%s", event.message)
        elif isinstance(event, Speech) and event.lang == lang:
            waiting.put_nowait(event)

    async def play(speaker: Speaker) -> None:
        while True:
            await asyncio.to_thread(speaker.write, await waiting.get())
            waiting.task_done()

    async with AsyncExitStack() as stack:
        await stack.enter_async_context(hub.floor(room))
        speakers = [await asyncio.to_thread(Speaker, speaker_name, on_notice=on_event)] if lang else []
        for speaker in speakers:
            stack.push_async_callback(asyncio.to_thread, speaker.__exit__, None)
            await stack.enter_async_context(beside(play(speaker)))
            stack.enter_context(room.listening([(lang or "", "local")]))
        microphone = await asyncio.to_thread(Microphone, microphone_name, speakers)
        # Held sentences are not played when they are made, so the speaker's position would mislead the pacing.
        played_s = {lang: speakers[0].played_s} if lang and not room.spec.review else None
        await room.interpret(microphone, microphone.sample_rate, on_event, played_s)
        await waiting.join()
