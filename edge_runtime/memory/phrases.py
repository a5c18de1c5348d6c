"""The phrase cache: a user's phrasebooks, then what this run has learned, then the file on disk."""

import hashlib
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path

from edge_runtime.audio.samples import from_pcm, to_pcm
from edge_runtime.errors import OutputError
from edge_runtime.events import Samples
from edge_runtime.languages import ENGLISH
from edge_runtime.memory.phrasebook import pair_name, source_key
from edge_runtime.memory.recent import Recent
from edge_runtime.memory.store import Kind, Phrase, PhraseStore
from edge_runtime.reports import Reports

_LEARNED_CHARACTERS, _SPEECH_BYTES = 2_000_000, 12_000_000
_RATE_TOLERANCE = 0.16  # one step of the pacer


@dataclass(frozen=True, slots=True)
class Learned:
    """A translation that was made here."""

    source: str
    target: str
    confidence: float


class PhraseCache:
    """`langs` are the source and the targets. `path` is read if it exists, and written only if `keeps` is set."""

    def __init__(self, langs: Sequence[str], path: Path | None, keeps: Kind | None, reports: Reports) -> None:
        self._langs, self._path, self._keeps, self._reports = langs, path, keeps, reports
        self.books: dict[str, PhraseStore | None] = {}  # the last is asked first
        self._disk = PhraseStore(path) if path and (keeps is not None or path.exists()) else None
        self._learned: Recent[Learned] = Recent(_LEARNED_CHARACTERS)
        self._clips: Recent[dict[float, bytes]] = Recent(_SPEECH_BYTES)

    def fork(self, *, warming: bool = False) -> "PhraseCache":
        """What a `warming` one learns goes to disk, where this one finds it too."""
        if warming:
            self._disk = self._disk or PhraseStore(self._path)
        fork = copy(self)
        fork._keeps = Kind.WARMED if warming else self._keeps
        fork.books, fork._learned, fork._clips = dict(self.books), Recent(_LEARNED_CHARACTERS), Recent(_SPEECH_BYTES)
        return fork

    def close(self) -> None:
        for store in self._stores():
            store.close()

    def has_user_phrases(self, source: str, target: str) -> bool:
        return self.begins_user_phrase("", source, target)

    def user_phrase(self, text: str, source: str, target: str) -> str | None:
        """A phrase for a pair that goes through English crosses the first half as it is."""
        for start, end, is_carried in self._pairs(source, target):
            key = source_key(text, start)
            for store in self._stores():
                if found := store.get(pair_name(start, end), "", key):
                    return text.strip() if is_carried else found.target
        return None

    def begins_user_phrase(self, text: str, source: str, target: str) -> bool:
        return any(
            store.has_start(pair_name(start, end), "", source_key(text, start))
            for start, end, _ in self._pairs(source, target)
            for store in self._stores()
        )

    def learned_phrase(self, text: str, source: str, target: str, made_with: str) -> Learned | None:
        address = _address(text, source, target, made_with)
        if learned := self._learned.get(address):
            return learned
        stored = self._disk.get(*address) if self._disk else None
        return Learned(stored.source, stored.target, stored.confidence) if stored else None

    def begins_warmed_phrase(self, text: str, source: str, target: str, made_with: str) -> bool:
        return bool(self._disk and self._disk.has_start(*_address(text, source, target, made_with)))

    def learn(self, translations: Sequence[Learned], source: str, target: str, made_with: str) -> None:
        by_address = {_address(learned.source, source, target, made_with): learned for learned in translations}
        for address, learned in by_address.items():
            self._learned.put(address, learned, len(learned.source) + len(learned.target) + 100)
        if self._disk and by_address and (kind := self._keeps) is not None:
            try:
                self._disk.put(
                    Phrase(*address, learned.source, learned.target, kind, learned.confidence)
                    for address, learned in by_address.items()
                )
            except OutputError as error:
                self._stop_keeping(error)

    def clip(self, voice: str, text: str, rate: float) -> Samples | None:
        clips = self._clips.get((voice, text)) or (self._disk.clips(voice, text) if self._disk else {})
        nearest = min(clips, key=lambda own: abs(own - rate), default=None)
        if nearest is None or abs(nearest - rate) > _RATE_TOLERANCE:
            return None
        return from_pcm(clips[nearest])

    def learn_clip(self, voice: str, text: str, rate: float, samples: Samples) -> None:
        pcm = to_pcm(samples)
        clips = (self._clips.get((voice, text)) or {}) | {rate: pcm}
        self._clips.put((voice, text), clips, sum(map(len, clips.values())) + 500)
        if self._disk and (kind := self._keeps) is not None:
            try:
                self._disk.put_clip(voice, text, rate, pcm, kind)
            except OutputError as error:
                self._stop_keeping(error)

    def _stop_keeping(self, error: OutputError) -> None:
        """A full disk must not end a meeting. Warming has no other purpose than to write."""
        if self._keeps == Kind.WARMED:
            raise error
        self._keeps = None
        self._reports.notify("cache", f"{error}; nothing more is remembered")

    def _stores(self) -> list[PhraseStore]:
        return [store for store in (*reversed(list(self.books.values())), self._disk) if store]

    def _pairs(self, source: str, target: str) -> list[tuple[str, str, bool]]:
        pairs = [(source, target, False)]
        if ENGLISH not in self._langs and len(self._langs) == 2 and ENGLISH in (source, target):
            own = source if target == ENGLISH else target
            other = self._langs[self._langs[0] == own]
            pairs.append((own, other, True) if target == ENGLISH else (other, own, False))
        return pairs


def _address(text: str, source: str, target: str, made_with: str) -> tuple[str, str, str]:
    scope = hashlib.sha256(f"{target} {made_with}".encode()).hexdigest()[:16]
    return pair_name(source, target), scope, source_key(text, source)
