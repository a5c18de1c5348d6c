"""Phrases and speech in SQLite. Every write is one transaction, so a kill loses nothing that was stored before it."""

import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

from edge_runtime.errors import OutputError

FILE_NAME = "cache.sqlite"
FORMAT_VERSION = 1
MAX_LEARNED_PHRASES, MAX_LEARNED_CLIPS = 200_000, 5_000
_WRITES_PER_TRIM = 500
_LOCK_PATIENCE_S = 30
_MAX_DOUBT = 0.9999
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS phrases (pair TEXT, scope TEXT, key TEXT, source TEXT, target TEXT, kind INTEGER,
    stored_at INTEGER, PRIMARY KEY (pair, scope, key)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS learned_phrases ON phrases (stored_at) WHERE kind = 2;
CREATE TABLE IF NOT EXISTS speech (voice TEXT, text TEXT, rate REAL, kind INTEGER, pcm BLOB,
    UNIQUE (voice, text, rate));
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Kind(IntEnum):
    USER = 0
    WARMED = 1
    LEARNED = 2  # the only kind that is evicted


@dataclass(frozen=True, slots=True)
class Phrase:
    pair: str  # "en>de"
    scope: str  # the model and terms that it was made with; empty for a user's, which holds for all
    key: str
    source: str
    target: str
    kind: Kind
    confidence: float = 1.0


def _stamp(now_s: int, confidence: float) -> float:
    """The value of `stored_at`. Format 1 has no column for confidence, so the doubt is the fraction of the second.

    Releases that do not know this only sort by it, and their phrases read as sure, which is how they were shown.
    """
    return now_s + min(1 - confidence, _MAX_DOUBT)


def _confidence_in(stamp: float) -> float:
    return round(1 - stamp % 1, 3)


class PhraseStore:
    """With no `path`, it is held in memory. Any thread may call it."""

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._lock, self._writes = path, threading.Lock(), 0
        with self._using():
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                if not path.exists():
                    path.touch(0o600)
            self._db = sqlite3.connect(path or ":memory:", timeout=_LOCK_PATIENCE_S, check_same_thread=False)
            self._db.execute("PRAGMA temp_store = MEMORY")
            self._db.execute("PRAGMA secure_delete = ON")
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise OutputError(f"{path} has format {version}; upgrade edge-interpreter to open it")
            if not version:
                self._db.execute("PRAGMA journal_mode = WAL")  # so that an import does not hold up a meeting
                self._db.executescript(_SCHEMA)
            self._db.execute("PRAGMA synchronous = NORMAL")

    def close(self) -> None:
        with self._using():
            self._db.close()

    def get(self, pair: str, scope: str, key: str) -> Phrase | None:
        query = "SELECT source, target, kind, stored_at FROM phrases WHERE pair = ? AND scope = ? AND key = ?"
        for source, target, kind, stored_at in self._select(query, pair, scope, key):
            return Phrase(pair, scope, key, source, target, Kind(kind), _confidence_in(stored_at))
        return None

    def has_start(self, pair: str, scope: str, start: str) -> bool:
        """Whether a phrase that was given or warmed begins with this key. The search gives up among learned ones."""
        query = "SELECT kind FROM phrases WHERE pair = ? AND scope = ? AND key >= ? AND key < ? LIMIT 100"
        return any(kind != Kind.LEARNED for (kind,) in self._select(query, pair, scope, start, start + "\U0010ffff"))

    def put(self, phrases: Iterable[Phrase]) -> int:
        """All of them, or none if the iterable fails. A learned phrase does not take the place of a warmed one."""
        now_s = int(time.time())
        values = (
            (p.pair, p.scope, p.key, p.source, p.target, int(p.kind), _stamp(now_s, p.confidence)) for p in phrases
        )
        with self._using(), self._db:
            count = self._db.executemany(
                "INSERT INTO phrases VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (pair, scope, key) DO UPDATE SET "
                "source = excluded.source, target = excluded.target, kind = excluded.kind, "
                "stored_at = excluded.stored_at WHERE excluded.kind <= kind",
                values,
            ).rowcount
            self._trim(count)
        return count

    def clips(self, voice: str, text: str) -> dict[float, bytes]:
        """By speaking rate."""
        return dict(self._select("SELECT rate, pcm FROM speech WHERE voice = ? AND text = ?", voice, text))

    def put_clip(self, voice: str, text: str, rate: float, pcm: bytes, kind: Kind) -> None:
        with self._using(), self._db:
            self._db.execute(
                "INSERT INTO speech VALUES (?, ?, ?, ?, ?) ON CONFLICT (voice, text, rate) DO UPDATE SET "
                "kind = min(kind, excluded.kind)",
                (voice, text, rate, int(kind), pcm),
            )
            self._trim(1)

    def counts(self) -> list[tuple[str, Kind, int]]:
        """How many phrases each pair has of each kind, and then how many clips there are."""
        rows = self._select("SELECT pair, kind, count(*) FROM phrases GROUP BY pair, kind")
        rows += self._select("SELECT 'speech', kind, count(*) FROM speech GROUP BY kind")
        return [(pair, Kind(kind), count) for pair, kind, count in rows]

    def phrases(self, pair: str) -> list[tuple[str, str]]:
        """For each key, the source and target of its best kind."""
        rows = self._select("SELECT source, target, min(kind) FROM phrases WHERE pair = ? GROUP BY key", pair)
        return [row[:2] for row in rows]

    def clear(self, kinds: Sequence[Kind]) -> None:
        with self._using():
            with self._db:
                for table in ("phrases", "speech"):
                    self._db.executemany(f"DELETE FROM {table} WHERE kind = ?", [(int(kind),) for kind in kinds])
            self._db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")  # or the log would still hold them

    def _trim(self, written: int) -> None:
        is_due, self._writes = self._writes <= 0, self._writes - written
        if is_due:
            self._writes = _WRITES_PER_TRIM
            self._db.execute(
                "DELETE FROM phrases WHERE (pair, scope, key) IN (SELECT pair, scope, key FROM phrases WHERE kind = 2 "
                "ORDER BY stored_at DESC LIMIT -1 OFFSET ?)",
                (MAX_LEARNED_PHRASES,),
            )
            self._db.execute(
                "DELETE FROM speech WHERE rowid IN (SELECT rowid FROM speech WHERE kind = 2 "
                "ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                (MAX_LEARNED_CLIPS,),
            )

    def _select(self, query: str, *values: str) -> list[Any]:
        with self._using():
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            raise OutputError(f"cannot use the phrase cache {self._path or 'in memory'}: {error}") from error
