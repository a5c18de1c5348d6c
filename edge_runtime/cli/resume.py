"""Lets a long file go on where it was interrupted.

The text that is being written to files is also noted beside them, and the note is removed at the end. A later run with
the same input and options writes the noted text again, and skips the audio that it came from.
"""

import hashlib
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from edge_runtime.audio.sources import AudioSource, Block, Earlier
from edge_runtime.errors import writing
from edge_runtime.events import Committed, Event, Transcript
from edge_runtime.playout.text_file import TextFile

_VERSION = 1
_MIN_GAP_S = 0.4  # a word's time is too rough to cut between sentences that run together


class Journal(ExitStack):
    """The note of an earlier run stays as it is until there is new text, and is then replaced in one step."""

    def __init__(self, output: Path, source: Path, options: object, kinds: Collection[str]) -> None:
        """`kinds` are the languages of the translations to note, and "transcript" for the source."""
        super().__init__()
        self.path, status = output.with_name(f".{output.name}.resume"), source.stat()
        job = repr((str(source.resolve()), status.st_size, status.st_mtime_ns, options, sorted(kinds)))
        self._header = json.dumps({"version": _VERSION, "job": hashlib.sha256(job.encode()).hexdigest()})
        self._kinds = kinds
        self.earlier, self.start_s = _whole_sentences(_read(self.path, self._header), len(kinds))
        self._last_repeated = max((piece.sentence for piece in self.earlier), default=-1)
        self._file: TextFile | None = None

    def is_repeat(self, event: Event) -> bool:
        return isinstance(event, Committed) and event.sentence <= self._last_repeated

    def write(self, event: Event) -> None:
        if isinstance(event, Committed) and _kind(event) in self._kinds and not self.is_repeat(event):
            self._file = self._file or self._begin()
            self._file.put(_line(event))

    def _begin(self) -> TextFile:
        fresh = self.path.with_name(f"{self.path.name}.new")
        with writing(self.path):
            fresh.touch(0o600)
            with TextFile(fresh) as file:
                file.put("".join([f"{self._header}\n", *map(_line, self.earlier)]), durable=True)
            fresh.replace(self.path)
        return self.enter_context(TextFile(self.path, append=True))


def _line(piece: Committed) -> str:
    return json.dumps(piece.to_dict()) + "\n"


def _kind(piece: Committed) -> str:
    return piece.type if isinstance(piece, Transcript) else piece.lang


def _read(path: Path, header: str) -> list[Committed]:
    pieces: list[Committed] = []
    with suppress(OSError, ValueError, LookupError, TypeError):  # the last line may be half written
        first, *lines = path.read_text(encoding="utf-8").splitlines()
        for fields in map(json.loads, lines if first == header else ()):
            pieces.append(Committed.from_dict(fields))
    return pieces


def _whole_sentences(pieces: Sequence[Committed], kinds: int) -> tuple[list[Committed], float]:
    """Those before the last clear pause that every language has passed, and the middle of that pause."""
    sentences: dict[int, list[Committed]] = {}
    for piece in pieces:
        sentences.setdefault(piece.sentence, []).append(piece)
    for before, after in reversed(list(pairwise(sorted(sentences)))):
        end_s, start_s = max(piece.end for piece in sentences[before]), min(piece.start for piece in sentences[after])
        if start_s - end_s >= _MIN_GAP_S and len({_kind(piece) for piece in sentences[after]}) == kinds:
            return [piece for piece in pieces if piece.sentence <= before], (end_s + start_s) / 2
    return [], 0.0


class Resumed(AudioSource):
    """Silence stands in for what is skipped, so that times stay true."""

    def __init__(self, source: AudioSource, journal: Journal) -> None:
        self._source, self._journal = source, journal
        self.sample_rate, self.duration_s = source.sample_rate, source.duration_s

    def __iter__(self) -> Iterator[Block]:
        yield Earlier(self._journal.earlier)
        skipped = round(self._journal.start_s * self.sample_rate)
        for block in self._source:
            if isinstance(block, np.ndarray) and skipped > 0:
                block, skipped = block * (np.arange(len(block)) >= skipped), skipped - len(block)
            yield block

    def close(self) -> None:
        self._source.close()
