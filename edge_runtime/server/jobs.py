"""Work on whole files and texts. It waits its turn, and gives way to live streams."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from typing import IO, Any, TypeVar

import numpy as np
from fastapi import Request

from edge_runtime.audio.sources import AudioFile, AudioSource, Block
from edge_runtime.events import Event
from edge_runtime.interpreter import Interpreter
from edge_runtime.pipeline.controls import Controls
from edge_runtime.server import limits
from edge_runtime.server.hub import Hub
from edge_runtime.server.limits import RefusalError

Result = TypeVar("Result")


class Upload(AudioSource):
    """A small file can unpack to days of sound, so the length is checked as stated and again as read."""

    def __init__(self, file: IO[bytes]) -> None:
        self._source, self.read_s = AudioFile(file), 0.0
        self.duration_s = self._source.duration_s
        self._check(self.duration_s or 0)

    def __iter__(self) -> Iterator[Block]:
        for block in self._source:
            self.read_s += len(block) / self.sample_rate if isinstance(block, np.ndarray) else 0
            self._check(self.read_s)
            yield block

    def close(self) -> None:
        self._source.close()

    def _check(self, length_s: float) -> None:
        if length_s > limits.DECODED_S:
            raise RefusalError(413, "too_long", f"a recording may last {limits.DECODED_S // 3600} hours")


@contextmanager
def admitted(hub: Hub) -> Iterator[None]:
    """Before an upload is read, since it is held in memory."""
    if hub.capacity.is_draining or hub.job_count >= limits.FILE_JOBS:
        raise RefusalError(503, "at_capacity", "the daemon takes no more files for now")
    hub.job_count += 1
    try:
        yield
    finally:
        hub.job_count -= 1


async def interpret_file(hub: Hub, interpreter: Interpreter, upload: Upload) -> AsyncGenerator[Event, None]:
    run = interpreter.run(upload, controls=Controls(spoken=(), around_step=hub.priority.job_step))
    async with hub.job_turn, aclosing(aiter(run)) as events:
        async for event in events:
            yield event


@asynccontextmanager
async def _text_turn(hub: Hub) -> AsyncIterator[None]:
    if hub.text_count >= limits.TEXT_JOBS:
        raise RefusalError(503, "at_capacity", "too many requests are waiting")
    hub.text_count += 1
    try:
        async with hub.text_turn:
            yield
    finally:
        hub.text_count -= 1


async def on_text(hub: Hub, work: Callable[[], Result]) -> Result:
    """It may be for another daemon's live listener, so it does not wait behind files."""
    async with _text_turn(hub):
        return await asyncio.to_thread(work)


async def json_body(request: Request) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(body := json.loads(await request.body()), dict):
            json.dumps(body, ensure_ascii=False).encode()  # refuses half a character
            return body
    raise RefusalError(400, "bad_json", "the body must be a JSON object")


def text_field(body: dict[str, Any], name: str) -> str:
    if not isinstance(text := body.get(name), str) or len(text) > limits.TEXT_CHARACTERS:
        raise RefusalError(400, "bad_input", f"`{name}` must be text of at most {limits.TEXT_CHARACTERS:,} characters")
    return text
