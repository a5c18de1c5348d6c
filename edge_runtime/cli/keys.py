"""Single keys that steer a live run."""

import os
import select
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from edge_runtime.cli.outputs import Outputs
from edge_runtime.events import Notice
from edge_runtime.languages import NAMES
from edge_runtime.pipeline.controls import Controls

_POLL_S = 0.1


class Keys:
    def __init__(self, controls: Controls, outputs: Outputs, sources: Sequence[str]) -> None:
        self._controls, self._outputs, self._choices = controls, outputs, [None, *sources]
        self.help = "space pauses, m mutes, r replays, " + "d sets the direction, " * (len(sources) > 1)

    def press(self, key: str) -> Notice | None:
        controls = self._controls
        if key in " p":
            controls.paused = not controls.paused
            return Notice("keys", "paused: nothing is heard" if controls.paused else "listening again")
        if key == "m" and self._outputs.speakers:
            for speaker in self._outputs.speakers:
                speaker.muted = not speaker.muted
            return Notice("keys", "speech is muted" if speaker.muted else "speech is on again")
        if key == "d" and len(self._choices) > 2:
            controls.source = self._choices[(self._choices.index(controls.source) + 1) % len(self._choices)]
            return Notice(
                "keys",
                f"taking all speech for {NAMES[controls.source]}" if controls.source else "detecting the language",
            )
        if key == "r":
            self._outputs.replay_last_sentence()
        return None


@contextmanager
def reading_keys(keys: Keys, on_notice: Callable[[Notice], object]) -> Iterator[None]:
    stop = threading.Event()

    def read() -> None:
        while not stop.is_set():
            for key in _waiting_keys():
                if notice := keys.press(key.lower()):
                    on_notice(notice)

    reader = threading.Thread(target=read, name="edge-keys", daemon=True)
    with _unbuffered_terminal():
        reader.start()
        try:
            yield
        finally:
            stop.set()
            reader.join()


if sys.platform == "win32":
    import msvcrt
    from contextlib import nullcontext as _unbuffered_terminal

    def has_keyboard() -> bool:
        return sys.stdin.isatty()

    def _waiting_keys() -> str:
        time.sleep(_POLL_S)
        return msvcrt.getwch() if msvcrt.kbhit() else ""

else:
    import termios
    import tty

    def has_keyboard() -> bool:
        """A job in the background would be stopped for touching the terminal."""
        try:
            return os.tcgetpgrp(0) == os.getpgrp()
        except OSError:
            return False

    @contextmanager
    def _unbuffered_terminal() -> Iterator[None]:
        before = termios.tcgetattr(0)
        tty.setcbreak(0)
        try:
            yield
        finally:
            termios.tcsetattr(0, termios.TCSAFLUSH, before)

    def _waiting_keys() -> str:
        keys = os.read(0, 64) if select.select([0], [], [], _POLL_S)[0] else b""
        time.sleep(0 if keys else _POLL_S)
        return keys.decode(errors="ignore")
