"""What the daemon takes, and how it says no."""

import re
from collections.abc import Sequence
from typing import Any

from edge_runtime.errors import InputError, InterpreterError, ModelError, SettingsError
from edge_runtime.settings import Settings

UPLOAD_BYTES, TABLE_BYTES, JSON_BYTES, MESSAGE_BYTES = 200_000_000, 20_000_000, 100_000, 1_000_000
DECODED_S = 4 * 3600
TEXT_CHARACTERS = 4096
ROOMS, TARGETS, LISTENERS, FILE_JOBS, TEXT_JOBS = 100, 8, 2000, 4, 64
REQUESTS_PER_S, REQUEST_BURST = 100, 3000  # from one address; a hall behind one router joins all at once
MESSAGES_PER_S, MESSAGE_BURST = 1000, 20_000  # on one socket; audio in 20 ms blocks takes 50
IDLE_SPEAKER_S, SLOW_LISTENER_S, SLOW_UPLOAD_S = 60, 20, 30
RETRY_AFTER_S = 5
_ROOM_NAME = re.compile(r"[A-Za-z0-9_-]{1,40}")


class RefusalError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code

    @classmethod
    def of(cls, error: Exception) -> "RefusalError":
        if isinstance(error, RefusalError):
            return error
        if isinstance(error, InputError | SettingsError):
            return cls(400, "bad_input" if isinstance(error, InputError) else "bad_setting", str(error))
        if isinstance(error, ModelError):
            return cls(422, "no_model", str(error))
        return cls(500, "failed", str(error) if isinstance(error, InterpreterError) else type(error).__name__)

    def body(self) -> dict[str, Any]:
        """In OpenAI's shape, which our own protocol shares."""
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        return {"error": {"message": str(self), "type": kind, "code": self.code, "param": None}}

    def headers(self) -> dict[str, str]:
        return {"Retry-After": str(RETRY_AFTER_S)} if self.status in (429, 503) else {}


class Allowance:
    """A token bucket."""

    def __init__(self, per_s: float, burst: float) -> None:
        self._per_s, self._burst, self._left, self._at_s = per_s, burst, burst, 0.0

    def spend(self, now_s: float) -> None:
        self._left, self._at_s = min(self._burst, self._left + (now_s - self._at_s) * self._per_s), now_s
        if self._left < 1:
            raise RefusalError(429, "too_fast", f"the limit is {self._per_s:g} a second")
        self._left -= 1


def room_name(name: str) -> str:
    if not _ROOM_NAME.fullmatch(name):
        raise SettingsError("a room's name is 1 to 40 letters, digits, dashes and underscores")
    return name


def languages(source: object, targets: object) -> tuple[str, tuple[str, ...]]:
    """Languages are all that a client may choose."""
    listed: Any = targets.split(",") if isinstance(targets, str) else targets or ()
    if not (isinstance(source, str) and isinstance(listed, Sequence) and all(isinstance(lang, str) for lang in listed)):
        raise SettingsError("`from` must name a language, and `to` a list of them")
    settings = Settings(source, tuple(filter(None, listed)))
    if max(len(settings.sources), len(settings.targets)) > TARGETS:
        raise SettingsError(f"at most {TARGETS} languages can be offered")
    return settings.source, settings.targets
