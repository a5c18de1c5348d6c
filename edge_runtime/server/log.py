"""A room's events, in order. Each listener reads at its own pace from its own place, so none can hold up another."""

import asyncio
import json
import time
from bisect import bisect_right
from collections import deque
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass
from typing import Any

HOST, ALL = "host", "all"  # audiences, beside the languages
MAX_ENTRIES, AUDIO_KEPT_S, _MAX_AUDIO_BYTES = 200_000, 120, 50_000_000
_READ_AT_ONCE = 200


def as_json(fields: Mapping[str, Any]) -> str:
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":"))


@dataclass(slots=True)
class Entry:
    id: int  # microseconds since 1970, or just above the last, so that a restart never reuses one
    audience: str
    forms: dict[str, str]  # the message by audio format, or under "" for everyone

    @classmethod
    def of(cls, number: int, audience: str, forms: Mapping[str, Mapping[str, Any]]) -> "Entry":
        return cls(number, audience, {form: as_json({**fields, "id": number}) for form, fields in forms.items()})


class Log:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.last_id = 0
        self._lost_id = self._lost_audio_id = 0  # nothing up to here can be had again
        self._with_audio: deque[Entry] = deque()
        self._audio_bytes = 0
        self._drafts: dict[str, str] = {}
        self._changed = asyncio.Event()

    def next_id(self) -> int:
        return max(self.last_id + 1, time.time_ns() // 1000)

    def append(self, entry: Entry) -> None:
        if entry.id <= self.last_id:
            return
        self.entries.append(entry)
        self.last_id = entry.id
        if "" in entry.forms:
            self._drafts.pop(entry.audience, None)
        else:
            self._with_audio.append(entry)
            self._audio_bytes += sum(map(len, entry.forms.values()))
        while self._with_audio and (
            self._with_audio[0].id < entry.id - AUDIO_KEPT_S * 10**6 or self._audio_bytes > _MAX_AUDIO_BYTES
        ):
            old = self._with_audio.popleft()
            self._audio_bytes -= sum(map(len, old.forms.values()))
            old.forms, self._lost_audio_id = {}, old.id
        if len(self.entries) > MAX_ENTRIES:
            self._lost_id, self.entries = self.entries[MAX_ENTRIES // 10 - 1].id, self.entries[MAX_ENTRIES // 10 :]
        self.wake()

    def draft(self, audience: str, message: str) -> None:
        self._drafts[audience] = message
        self.wake()

    def wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def follow(
        self, after: int, is_for_me: Callable[[str], bool], audio: str | None, is_over: Callable[[], bool]
    ) -> AsyncGenerator[str, None]:
        """Messages after the one with this id. Of the drafts that were missed, only the latest."""
        shown: dict[str, str] = {}
        while True:
            changed, first = self._changed, bisect_right(self.entries, after, key=lambda entry: entry.id)
            if 0 < after < max(self._lost_id, self._lost_audio_id if audio else 0) and "gap" not in shown:
                shown["gap"] = as_json(
                    {"type": "notice", "code": "gap", "message": "some of what was missed is no longer kept"}
                )
                yield shown["gap"]
                continue
            if entries := self.entries[first : first + _READ_AT_ONCE]:
                after = entries[-1].id
                for entry in entries:
                    if is_for_me(entry.audience) and (message := entry.forms.get("") or entry.forms.get(audio or "")):
                        yield message
                await asyncio.sleep(0)
                continue
            for audience, message in list(self._drafts.items()):
                if is_for_me(audience) and shown.get(audience) is not message and not changed.is_set():
                    shown[audience] = message
                    yield message
            if is_over() and not changed.is_set():
                return
            await changed.wait()
