"""Committed text as SRT or WebVTT cues."""

import html
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from edge_runtime.errors import OutputError, SettingsError
from edge_runtime.events import Committed
from edge_runtime.text.sentences import split_long
from edge_runtime.text.units import has_words, is_unspaced

_LINE_CHARACTERS, _UNSPACED_LINE_CHARACTERS = 42, 18
_MIN_CUE_S, _MAX_CUE_S = 1.0, 7.0
# SRT has no escapes, and players act on <i> and {\an8}.
_SRT_LOOKALIKES = str.maketrans("<>{}", "‹›❴❵")


@dataclass(frozen=True, slots=True)
class Cue:
    text: str
    start_s: float
    end_s: float


def _line_width(text: str) -> int:
    return _UNSPACED_LINE_CHARACTERS if 2 * sum(map(is_unspaced, text)) > len(text) else _LINE_CHARACTERS


def _lines(text: str) -> list[str]:
    return textwrap.wrap(" ".join(text.split()), _line_width(text))


class CueBuilder:
    """Cues hold at most two lines of one sentence, last long enough to be read, and never overlap."""

    def __init__(self) -> None:
        self._open: Cue | None = None
        self._closed: Cue | None = None  # held until the next one's start shows how long it may stay

    def add(self, piece: Committed) -> list[Cue]:
        cues, start_s = [], piece.start
        for part in split_long(piece.text, _line_width(piece.text)):
            end_s = start_s + (piece.end - piece.start) * len(part) / len(piece.text)
            if self._open and has_words(part):
                too_long = len(_lines(self._open.text + part + ".")) > 2 or end_s - self._open.start_s > _MAX_CUE_S
                cues += self._close() if too_long else []
            before = self._open or Cue("", max(start_s, self._closed.end_s if self._closed else 0), start_s)
            self._open, start_s = Cue(before.text + part, before.start_s, max(end_s, before.start_s + 0.1)), end_s
        return cues + (self._close() if piece.final else [])

    def finish(self) -> list[Cue]:
        return self._close() + self._release(float("inf"))

    def _close(self) -> list[Cue]:
        cue, self._open = self._open, None
        if cue is None or not cue.text.strip():
            return []
        released, self._closed = self._release(cue.start_s), cue
        return released

    def _release(self, next_start_s: float) -> list[Cue]:
        cue, self._closed = self._closed, None
        return [Cue(cue.text, cue.start_s, min(next_start_s, max(cue.end_s, cue.start_s + _MIN_CUE_S)))] if cue else []


def check_subtitle_path(path: Path) -> None:
    if path.suffix.lower() not in (".srt", ".vtt"):
        raise SettingsError(f"cannot tell the subtitle format of {path}: end its name with .srt or .vtt")


class SubtitleFile:
    def __init__(self, path: Path) -> None:
        check_subtitle_path(path)
        self._path, self._is_vtt = path, path.suffix.lower() == ".vtt"
        self._cues, self._count = CueBuilder(), 0
        with self._reporting():
            self._file = path.open("w", encoding="utf-8", buffering=1)
            self._file.write("WEBVTT\n\n" if self._is_vtt else "")

    def __enter__(self) -> "SubtitleFile":
        return self

    def __exit__(self, *_: object) -> None:
        with self._reporting(), self._file:
            self._write_cues(self._cues.finish())

    def write(self, piece: Committed) -> None:
        with self._reporting():
            self._write_cues(self._cues.add(piece))

    def _write_cues(self, cues: list[Cue]) -> None:
        for cue in cues:
            self._count += 1
            text = "\n".join(_lines(cue.text))
            text = html.escape(text, quote=False) if self._is_vtt else text.translate(_SRT_LOOKALIKES)
            self._file.write(f"{self._count}\n{self._stamp(cue.start_s)} --> {self._stamp(cue.end_s)}\n{text}\n\n")

    def _stamp(self, time_s: float) -> str:
        seconds, ms = divmod(round(time_s * 1000), 1000)
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{'.' if self._is_vtt else ','}{ms:03}"

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OutputError(f"cannot write {self._path}: {error.strerror}") from error
