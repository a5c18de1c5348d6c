"""Leaves a failing endpoint alone, for longer each time."""

_FAILURES_TO_OPEN = 3
_FIRST_PAUSE_S, _MAX_PAUSE_S = 5.0, 60.0
_MAX_RETRY_AFTER_S = 3600.0


class Breaker:
    def __init__(self) -> None:
        self.failures = 0  # in a row
        self.open_until_s = 0.0
        self._pause_s = _FIRST_PAUSE_S
        self.is_probing = False

    def admit(self, now_s: float) -> bool:
        """After a pause, one request goes alone to see whether the endpoint is back. Its outcome must be reported."""
        if now_s < self.open_until_s or self.is_probing:
            return False
        self.is_probing = self.failures >= _FAILURES_TO_OPEN
        return True

    def succeed(self) -> None:
        self.failures, self._pause_s, self.is_probing = 0, _FIRST_PAUSE_S, False

    def fail(self, now_s: float, retry_after_s: float = 0.0) -> None:
        self.failures, self.is_probing = self.failures + 1, False
        if self.failures >= _FAILURES_TO_OPEN and now_s >= self.open_until_s:
            self.open_until_s, self._pause_s = now_s + self._pause_s, min(_MAX_PAUSE_S, 2 * self._pause_s)
        if retry_after_s > 0:
            self.open_until_s = max(self.open_until_s, now_s + min(retry_after_s, _MAX_RETRY_AFTER_S))
