"""Drives an interpreter from a source to the outputs and the screen, until it ends or the user stops it."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from edge_runtime.audio.microphone import Microphone
from edge_runtime.audio.sources import AudioSource
from edge_runtime.cli.captions import LiveCaptions, MeteredSource, lines_view
from edge_runtime.cli.keys import Keys, has_keyboard, reading_keys
from edge_runtime.cli.outputs import Outputs
from edge_runtime.cli.resume import Journal
from edge_runtime.cli.terminal import CLEAR_LINE, complain
from edge_runtime.events import Committed, Event, Speech
from edge_runtime.interpreter import Interpreter
from edge_runtime.pipeline.controls import Controls
from edge_runtime.settings import AUTO

_PROGRESS_INTERVAL_S = 0.2


def is_on_terminal(as_json: bool) -> bool:
    return not as_json and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def interpret(
    interpreter: Interpreter,
    source: AudioSource,
    outputs: Outputs,
    *,
    as_json: bool,
    journal: Journal | None = None,
) -> bool:
    """Whether the input was read to its end."""
    settings, meter, controls = interpreter.settings, MeteredSource(source), Controls()
    langs = (*(settings.sources or (settings.source,)), *settings.targets)
    keys = Keys(controls, outputs, settings.sources) if isinstance(source, Microphone) and has_keyboard() else None
    view = lines_view(langs, as_json=as_json)
    if is_on_terminal(as_json):
        view = LiveCaptions(langs, meter, keys.help if keys else "")
    shows_progress = source.duration_s and sys.stderr.isatty() and not sys.stdout.isatty()
    with ExitStack() as stack:
        stack.enter_context(interpreter)
        run = interpreter.run(meter, played_s=outputs.played_s, controls=controls)
        stopping = stack.enter_context(finishing_on_signal([run.finish]))
        outputs.on_notice = view.show
        stack.enter_context(outputs)
        if isinstance(source, Microphone):
            source.cancel(outputs.speakers)
        if outputs.trace:
            controls.around_step = outputs.trace.around_step
        stack.enter_context(closing(view))
        if keys:
            stack.enter_context(reading_keys(keys, view.show))
        events = stack.enter_context(closing(iter(run)))
        for event in _with_progress(events, meter) if shows_progress else events:
            outputs.write(event, is_repeat=bool(journal and journal.is_repeat(event)))
            view.show(event)
            if journal:
                journal.write(event)
            # A file is read far ahead of what has been heard, so it stops with the sentence that is coming out.
            if (
                stopping.is_set()
                and not source.live
                and _ends_output(event, langs[-1], settings.speak and bool(settings.targets))
            ):
                break
        if stopping.is_set():
            outputs.keep_old_content()
    for path in outputs.untouched_paths():
        complain(f"note: this run had nothing to put in {path}, so it is as it was before")
    return not stopping.is_set()


def _ends_output(event: Event, lang: str, is_spoken: bool) -> bool:
    return (
        isinstance(event, Speech | Committed)
        and event.final
        and isinstance(event, Speech) == is_spoken
        and lang in (event.lang, AUTO)
    )


def _with_progress(events: Iterator[Event], meter: MeteredSource) -> Iterator[Event]:
    shown_at_s = 0.0
    try:
        for event in events:
            if time.monotonic() - shown_at_s > _PROGRESS_INTERVAL_S:
                shown_at_s = time.monotonic()
                print(CLEAR_LINE + meter.progress(), end="", file=sys.stderr, flush=True)
            yield event
    finally:
        print(CLEAR_LINE, end="", file=sys.stderr, flush=True)


@contextmanager
def finishing_on_signal(finishers: Sequence[Callable[[], None]]) -> Iterator[threading.Event]:
    """The first Ctrl-C finishes the sentence; a second stops at once. Files are closed whole either way."""
    stopping = threading.Event()

    def on_signal(*_: object) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt
        stopping.set()
        for finish in finishers:
            finish()

    previous = {number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stopping
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
