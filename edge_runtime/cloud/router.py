"""Picks the requests that would gain most from a bigger model, within a budget."""

import math
import re
import threading
from collections import deque
from collections.abc import Sequence

from edge_runtime.text.units import count_words

_HISTORY = 300
_FIRST_THRESHOLD = 0.5  # until there is a history to rank against
_MIN_HISTORY = 10
_SAVED_REQUESTS = 30  # an easy hour does not earn the right to send everything afterwards
_USUAL_STRETCH, _LOST_NUMBER = 0.35, 0.1
_NUMBER = re.compile(r"\d+(?:[.,\s]\d{3}(?!\d))*")


def surprise(probabilities: Sequence[float]) -> float:
    """The mean, in nats."""
    return -sum(math.log(max(p, 1e-4)) for p in probabilities) / max(1, len(probabilities))


def doubt(source: str, translation: str, probabilities: Sequence[float], *, lost_terms: int = 0) -> float:
    """How bad a translation is likely to be. `probabilities` are those of its words, if the model gives any."""
    stretch = abs(math.log((count_words(source) + 2) / (count_words(translation) + 2)))
    numbers = [{re.sub(r"\D", "", number) for number in _NUMBER.findall(text)} for text in (source, translation)]
    losses = _LOST_NUMBER * bool(numbers[0] - numbers[1]) + lost_terms
    return surprise(probabilities) + max(0.0, stretch - _USUAL_STRETCH) + losses


class Router:
    """What is sent never exceeds `share` of what was seen by more than one request. Sizes are characters or seconds."""

    def __init__(self, share: float) -> None:
        self._share, self._credit = share, 0.0
        self._history: deque[tuple[float, float]] = deque(maxlen=_HISTORY)
        self._lock = threading.Lock()

    def see(self, requests: Sequence[tuple[float, float]]) -> None:
        """Each is a doubt and a size."""
        with self._lock:
            self._history.extend(requests)
            most = _SAVED_REQUESTS * sum(size for _, size in self._history) / max(1, len(self._history))
            self._credit = min(self._credit, most) + self._share * sum(size for _, size in requests)

    def pick(self, requests: Sequence[tuple[float, float]]) -> list[int]:
        """Which to send, the most doubtful first."""
        with self._lock:
            threshold, picked = self._threshold(requests), []
            for at in sorted(range(len(requests)), key=lambda at: -requests[at][0]):
                if self._share >= 1 or (self._share and self._credit >= 0 and requests[at][0] >= threshold):
                    self._credit -= requests[at][1]
                    picked.append(at)
            return picked

    def _threshold(self, requests: Sequence[tuple[float, float]]) -> float:
        """The doubt above which the share of recent requests lies."""
        recent = sorted(requests if len(requests) > _HISTORY else self._history, reverse=True)
        if len(recent) < _MIN_HISTORY:
            return _FIRST_THRESHOLD
        room = self._share * sum(size for _, size in recent)
        return next((doubt for doubt, size in recent if (room := room - size) <= 0), -math.inf)
