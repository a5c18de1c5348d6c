"""`--resume`: lets a long file go on where it was interrupted.

The text that is being written to files is also noted beside them, and the note is removed at the end. A later run with
the same key writes the noted text again, and skips the audio that it came from.

A note is JSON lines: a header with the format's version and the key, and then the events.
"""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from edge_runtime.audio.sources import AudioSource, Block, Earlier
from edge_runtime.errors import InputError, writing
from edge_runtime.events import Committed, Event, Transcript
from edge_runtime.playout.subtitles import timestamp
from edge_runtime.playout.text_file import TextFile

_VERSION = 2
_MIN_GAP_S = 0.4  # a word's time is too rough to cut between sentences that run together


def note_path(output: Path) -> Path:
    """Where the note of a run lies, given its first output."""
    return output.with_name(f".{output.name}.resume")


class Journal(ExitStack):
    """Reads and writes the note. An earlier run's stays until there is new text, and is then replaced in one step."""

    def __init__(self, path: Path, keys: Mapping[int, str], kinds: Collection[str]) -> None:
        """`keys` are by version. `kinds` are the languages of the translations to note, and "transcript"."""
        super().__init__()
        self.path = path
        self._header = json.dumps({"version": _VERSION, "job": keys[_VERSION]})
        self._kinds = kinds
        self._found_version, found_key, pieces = _read(path)
        self._is_ours = found_key == keys.get(self._found_version)
        self.earlier, self.start_s = _whole_sentences(pieces if self._is_ours else [], len(kinds))
        self._last_repeated = max((piece.sentence for piece in self.earlier), default=-1)
        self._file: TextFile | None = None

    def describe_start(self) -> str:
        """What the user is to be told of an earlier run's note, if there is one."""
        if not self._found_version:
            return ""
        if not self._is_ours:
            return f"starting afresh: the input, models, phrases or options have changed since {self.path} was written"
        if not self.earlier:
            return "starting afresh: the interrupted run had not reached a pause between sentences"
        doubt = ""
        if self._found_version == 1:
            doubt = " (the note is from an earlier release, and cannot tell if a model or phrasebook has changed)"
        return f"going on from {timestamp(self.start_s)[:-4]}{doubt}; to start afresh, remove {self.path}"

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


def _read(path: Path) -> tuple[int, str, list[Committed]]:
    """A note's version, key and text. The version is 0 if there is no note that can be read."""
    version = 0
    key = ""
    pieces: list[Committed] = []
    with suppress(OSError, ValueError, LookupError, TypeError):  # the last line may be half written
        first, *lines = path.read_bytes().splitlines()
        header = json.loads(first)
        version = int(header["version"])
        key = header["job"]
        for line in lines:
            pieces.append(Committed.from_dict(json.loads(line)))
    if version > _VERSION:
        raise InputError(f"{path} has format {version}; upgrade edge-interpreter to go on from it, or remove it")
    return version, key, pieces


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
