"""A timeline of the stages and their events, in the JSON that Perfetto opens. It holds no text."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edge_runtime.events import Committed, Event, Speech
from edge_runtime.playout.text_file import TextFile

_SHORTEST_US = 200  # the chunker steps fifty times a second


class TraceFile(TextFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path, "w")
        self._origin_s, self._lock = time.perf_counter(), threading.Lock()
        self._rows: dict[str, int] = {}
        self.put('[{"name": "process_name", "ph": "M", "pid": 1, "args": {"name": "edge-interpret"}}')

    @contextmanager
    def around_step(self, stage: str) -> Iterator[None]:
        start_us = self._now_us()
        yield
        if (taken_us := self._now_us() - start_us) >= _SHORTEST_US:
            self._add(stage, name=stage, ph="X", ts=start_us, dur=taken_us)

    def write(self, event: Event) -> None:
        if isinstance(event, Committed | Speech):
            details = {name: value for name, value in event.to_dict().items() if name != "text"}
            self._add(f"{event.type} {event.lang}", name=event.type, ph="i", ts=self._now_us(), args=details)

    def rest(self) -> str:
        return "]\n"

    def _now_us(self) -> int:
        return round((time.perf_counter() - self._origin_s) * 1e6)

    def _add(self, row: str, **fields: object) -> None:
        with self._lock:
            naming: list[dict[str, object]] = (
                [] if row in self._rows else [{"name": "thread_name", "ph": "M", "args": {"name": row}}]
            )
            place = {"pid": 1, "tid": self._rows.setdefault(row, len(self._rows) + 1)}
            self.put("".join(f",\n{json.dumps({**entry, **place})}" for entry in (*naming, fields)))
