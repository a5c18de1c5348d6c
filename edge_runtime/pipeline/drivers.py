"""The ways to drive a pipeline: iterate over a source, with or without asyncio, or push audio in."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from edge_runtime.audio.echo import EchoFilter
from edge_runtime.audio.samples import NO_SAMPLES, to_mono
from edge_runtime.audio.sources import END_OF_UTTERANCE, AudioSource, Earlier
from edge_runtime.buffer import BufferClosedError
from edge_runtime.errors import InputError, PipelineError
from edge_runtime.events import Event, Notice
from edge_runtime.pipeline.stages import Pipeline

_READER_PATIENCE_S = 0.5  # a read from a pipe or a caller's iterator cannot be interrupted
Blocks = Iterable[Any] | AsyncIterable[Any]
Started = tuple[Pipeline, list[Event]]  # with the events that come before any audio is read


class Run:
    """The events of one source. Use it with `for` or `async for`; leaving the loop stops the work."""

    def __init__(self, start: Callable[[], tuple[Blocks, Started]]) -> None:
        self._start = start
        self._pipeline: Pipeline | None = None
        self._used = self._finishing = self._closed = False

    @property
    def heard_s(self) -> float:
        """How much input has been read."""
        return self._pipeline.heard_s if self._pipeline else 0.0

    @property
    def backlog_s(self) -> float:
        """How much of it waits for the recogniser."""
        return self._pipeline.backlog_s if self._pipeline else 0.0

    def finish(self) -> None:
        """Read no more input. What has been heard is still interpreted, and then the events end."""
        self._finishing = True
        if self._pipeline:
            self._pipeline.end_input()

    def __iter__(self) -> Generator[Event, None, None]:
        batches = self._batches(None)
        try:
            for batch in batches:
                yield from batch
        finally:
            batches.close()

    async def __aiter__(self) -> AsyncGenerator[Event, None]:
        loop = asyncio.get_running_loop()
        batches = self._batches(loop)
        worker = ThreadPoolExecutor(1, "edge-events")  # its own: a silent stream would hold a shared thread for ever
        try:
            while (batch := await loop.run_in_executor(worker, next, batches, None)) is not None:
                for event in batch:
                    yield event
        finally:
            self._closed = True
            if self._pipeline:
                self._pipeline.abort()
            closing = loop.run_in_executor(worker, batches.close)
            worker.shutdown(wait=False)
            await asyncio.shield(closing)

    def _batches(self, loop: asyncio.AbstractEventLoop | None) -> Generator[list[Event], None, None]:
        if self._used:
            raise PipelineError("a run can be iterated only once")
        self._used = True
        source, (pipeline, first_events) = self._start()
        self._pipeline, reader = pipeline, _Reader(source, pipeline, loop)
        try:
            yield first_events
            if self._finishing or self._closed:
                return
            reader.start()
            yield from iter(pipeline.take_events, None)
        finally:
            pipeline.close()
            reader.stop()


class _Reader(threading.Thread):
    def __init__(self, source: Blocks, pipeline: Pipeline, loop: asyncio.AbstractEventLoop | None) -> None:
        super().__init__(name="edge-source", daemon=True)
        self._source, self._pipeline, self._loop = source, pipeline, loop
        self._awaited: Future[Any] | None = None

    def run(self) -> None:
        try:
            for block in self._blocks():
                if isinstance(block, Notice):
                    self._pipeline.report(block)
                elif block is END_OF_UTTERANCE:
                    self._pipeline.end_utterance()
                elif isinstance(block, Earlier):
                    self._pipeline.replay(block.events)
                else:
                    self._pipeline.feed(to_mono(block))
            self._pipeline.end_input()
        except BufferClosedError:
            pass
        except BaseException as error:  # raised to the caller, after what was heard before it
            self._pipeline.end_input(error)
        finally:
            self._close_source()

    def stop(self) -> None:
        if self._awaited:
            self._awaited.cancel()
        if self.ident is None:
            self._close_source()
        elif self is not threading.current_thread():
            self.join(_READER_PATIENCE_S)

    def _close_source(self) -> None:
        if isinstance(self._source, AudioSource):
            self._source.close()

    def _blocks(self) -> Iterator[Any]:
        if isinstance(self._source, Iterable):
            yield from self._source
            return
        if self._loop is None:
            raise InputError("an async iterable of audio needs `async for`")
        blocks, end = aiter(self._source), object()

        async def next_block() -> Any:
            return await anext(blocks, end)

        while True:
            self._awaited = asyncio.run_coroutine_threadsafe(next_block(), self._loop)
            if (block := self._awaited.result()) is end:
                return
            yield block


class Stream:
    """For a caller that owns the audio loop. Each call returns the events that have gathered since the last."""

    def __init__(self, started: Started) -> None:
        self._pipeline, self._first_events = started
        self._echo: EchoFilter | None = None

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._pipeline.abort()

    def push(self, samples: Any, played: Any = None) -> list[Event]:
        """Hand over an int16 or float array. This blocks only while the pipeline is seconds behind.

        `played` is what the caller's speaker played meanwhile, at the same rate and length, to be taken out of it.
        """
        heard = to_mono(samples)
        if played is not None or self._echo:
            self._echo = self._echo or EchoFilter(self._pipeline.sample_rate, [self._pipeline.sample_rate])
            reference = 0 * heard if played is None else to_mono(played)
            if len(reference) != len(heard):
                raise InputError(f"{len(reference)} samples were played and {len(heard)} heard; give as many of each")
            heard = self._echo.process(heard, reference)
        with suppress(BufferClosedError):  # `poll` raises the reason
            self._pipeline.feed(heard)
        return self.poll()

    def poll(self, timeout_s: float = 0.0) -> list[Event]:
        first, self._first_events = self._first_events, []
        events = self._pipeline.take_events(0.0 if first else timeout_s)
        if events is None:
            raise PipelineError("the stream is closed")
        return first + events

    def flush(self) -> list[Event]:
        """End the sentence and wait for all of its events. More audio may follow."""
        with suppress(BufferClosedError):
            if self._echo:
                self._pipeline.feed(self._echo.process(NO_SAMPLES, NO_SAMPLES, last=True))
            self._pipeline.flush()
        events = self.poll()
        return events + self.poll()  # a failure is raised only after the events that came before it

    def close(self) -> None:
        """Free the stream. Audio that has not been flushed is dropped."""
        self._pipeline.close()
