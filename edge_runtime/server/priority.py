"""A file job's step waits while any live stream's is running."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_JOB_PATIENCE_S = 10  # a job slows down under live load, and does not stop


class Priority:
    def __init__(self) -> None:
        self._live_steps, self._changed = 0, threading.Condition()

    @contextmanager
    def live_step(self) -> Iterator[None]:
        with self._changed:
            self._live_steps += 1
        try:
            yield
        finally:
            with self._changed:
                self._live_steps -= 1
                self._changed.notify_all()

    @contextmanager
    def job_step(self, _stage: str = "") -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._live_steps, _JOB_PATIENCE_S)
        yield
