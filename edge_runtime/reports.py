"""Notices and counts from the parts that all streams of an interpreter share."""

import threading
from collections import Counter, deque

from edge_runtime.events import Notice

_MAX_WAITING_NOTICES = 20


class Reports:
    def __init__(self) -> None:
        self._notices: deque[Notice] = deque(maxlen=_MAX_WAITING_NOTICES)
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    def notify(self, code: str, message: str) -> None:
        with self._lock:
            self._notices.append(Notice(code, message))

    def take_notices(self) -> list[Notice]:
        with self._lock:
            return [self._notices.popleft() for _ in range(len(self._notices))]

    def count(self, name: str, amount: int = 1) -> None:
        with self._lock:
            self._counts[name] += amount

    def counts(self) -> Counter[str]:
        with self._lock:
            return self._counts.copy()
