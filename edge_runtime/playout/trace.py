"""A timeline of the stages and their events, in the JSON that Perfetto opens. It holds no text."""

import json
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from edge_runtime.events import Committed, Event, Speech
from edge_runtime.playout.text_file import TextFile

_SHORTEST_US = 200  # the chunker steps fifty times a second
_MAX_HELD_ENTRIES = 1000


class TraceFile(TextFile):
    """The stages step even in a run that fails at its first read, so their first entries wait for an event."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._origin_s = time.perf_counter()
        self._lock = threading.Lock()
        self._entry_count = 0
        self._rows: dict[str, int] = {}
        self.hold('[{"name": "process_name", "ph": "M", "pid": 1, "args": {"name": "edge-interpret"}}')

    @contextmanager
    def around_step(self, stage: str) -> Iterator[None]:
        start_us = self._now_us()
        yield
        if (taken_us := self._now_us() - start_us) >= _SHORTEST_US:
            self._add(stage, {"name": stage, "ph": "X", "ts": start_us, "dur": taken_us}, can_wait=True)

    def write(self, event: Event) -> None:
        if isinstance(event, Committed | Speech):
            details = {name: value for name, value in event.to_dict().items() if name != "text"}
            entry = {"name": event.type, "ph": "i", "ts": self._now_us(), "args": details}
            self._add(f"{event.type} {event.lang}", entry, can_wait=False)

    def _finish(self) -> None:
        self.put("]\n")

    def _now_us(self) -> int:
        return round((time.perf_counter() - self._origin_s) * 1e6)

    def _add(self, row: str, entry: Mapping[str, object], *, can_wait: bool) -> None:
        with self._lock:
            entries = [entry]
            if row not in self._rows:
                self._rows[row] = len(self._rows) + 1
                entries.insert(0, {"name": "thread_name", "ph": "M", "args": {"name": row}})
            place = {"pid": 1, "tid": self._rows[row]}
            text = "".join(f",\n{json.dumps({**own, **place})}" for own in entries)
            self._entry_count += 1
            if can_wait and not self.is_touched and self._entry_count < _MAX_HELD_ENTRIES:
                self.hold(text)
            else:
                self.put(text)
