"""Committed text as SRT or WebVTT cues."""

import html
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from edge_runtime.errors import SettingsError
from edge_runtime.events import Committed
from edge_runtime.playout.speaker_label import speaker_of
from edge_runtime.playout.text_file import TextFile
from edge_runtime.text.sentences import split_long
from edge_runtime.text.units import has_words, is_unspaced

_LINE_CHARACTERS, _UNSPACED_LINE_CHARACTERS = 42, 18
_MIN_CUE_S, _MAX_CUE_S = 1.0, 7.0
_LINE_READING_S = 2.4
# SRT has no escapes, and players act on <i> and {\an8}.
_SRT_LOOKALIKES = str.maketrans("<>{}", "‹›❴❵")


@dataclass(frozen=True, slots=True)
class Cue:
    text: str
    start_s: float
    end_s: float
    speaker: int | None = None


def _line_width(text: str) -> int:
    return _UNSPACED_LINE_CHARACTERS if 2 * sum(map(is_unspaced, text)) > len(text) else _LINE_CHARACTERS


def _lines(text: str) -> list[str]:
    return textwrap.wrap(" ".join(text.split()), _line_width(text))


class CueBuilder:
    """Cues hold at most two lines of one sentence, last long enough to be read, and never overlap."""

    def __init__(self) -> None:
        self._open: Cue | None = None
        self._closed: Cue | None = None  # held until the next one's start shows how long it may stay
        self._waiting: list[Committed] = []  # for the end of their sentence, which settles its speaker

    def add(self, piece: Committed) -> list[Cue]:
        self._waiting.append(piece)
        return self._place_waiting() if piece.final or piece.speaker is None else []

    def finish(self) -> list[Cue]:
        return self._place_waiting() + self._close() + self._release(float("inf"))

    def _place_waiting(self) -> list[Cue]:
        pieces, self._waiting = self._waiting, []
        speaker = speaker_of(pieces)
        return [cue for piece in pieces for cue in self._place(replace(piece, speaker=speaker))]

    def _place(self, piece: Committed) -> list[Cue]:
        cues, start_s = [], piece.start
        for part in split_long(piece.text, _line_width(piece.text)):
            end_s = start_s + (piece.end - piece.start) * len(part) / len(piece.text)
            if self._open and has_words(part):
                too_long = len(_lines(self._open.text + part + ".")) > 2 or end_s - self._open.start_s > _MAX_CUE_S
                cues += self._close() if too_long else []
            before = self._open or Cue(
                "", max(start_s, self._closed.end_s if self._closed else 0), start_s, piece.speaker
            )
            self._open, start_s = (
                replace(before, text=before.text + part, end_s=max(end_s, before.start_s + 0.1)),
                end_s,
            )
        return cues + (self._close() if piece.final else [])

    def _close(self) -> list[Cue]:
        cue, self._open = self._open, None
        if cue is None or not cue.text.strip():
            return []
        released, self._closed = self._release(cue.start_s), cue
        return released

    def _release(self, next_start_s: float) -> list[Cue]:
        cue, self._closed = self._closed, None
        if cue is None:
            return []
        reading_s = min(_MAX_CUE_S, max(_MIN_CUE_S, len(cue.text) / _line_width(cue.text) * _LINE_READING_S))
        return [replace(cue, end_s=min(next_start_s, max(cue.end_s, cue.start_s + reading_s)))]


def check_subtitle_path(path: Path) -> None:
    if path.suffix.lower() not in (".srt", ".vtt"):
        raise SettingsError(f"cannot tell the subtitle format of {path}: end its name with .srt or .vtt")


class Subtitles:
    """The text of a file, piece by piece."""

    def __init__(self, *, is_vtt: bool) -> None:
        self._is_vtt, self._cues, self._count = is_vtt, CueBuilder(), 0
        self._speaker: int | None = None
        self.header = "WEBVTT\n\n" * is_vtt

    def add(self, piece: Committed) -> str:
        return "".join(map(self._written, self._cues.add(piece)))

    def finish(self) -> str:
        return "".join(map(self._written, self._cues.finish()))

    def _written(self, cue: Cue) -> str:
        self._count += 1
        text = "\n".join(_lines(cue.text))
        text = html.escape(text, quote=False) if self._is_vtt else text.translate(_SRT_LOOKALIKES)
        if cue.speaker and self._is_vtt:
            text = f"<v Speaker {cue.speaker}>{text}"
        elif cue.speaker != self._speaker:
            text, self._speaker = f"[{cue.speaker}] {text}", cue.speaker
        start, end = (timestamp(time_s, "." if self._is_vtt else ",") for time_s in (cue.start_s, cue.end_s))
        return f"{self._count}\n{start} --> {end}\n{text}\n\n"


def timestamp(time_s: float, mark: str = ".") -> str:
    seconds, ms = divmod(round(time_s * 1000), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{mark}{ms:03}"


def subtitles_of(pieces: Iterable[Committed], *, is_vtt: bool) -> str:
    subtitles = Subtitles(is_vtt=is_vtt)
    return "".join([subtitles.header, *map(subtitles.add, pieces), subtitles.finish()])


class SubtitleFile(TextFile):
    """An .srt or .vtt file."""

    def __init__(self, path: Path) -> None:
        check_subtitle_path(path)
        super().__init__(path)
        self._subtitles = Subtitles(is_vtt=path.suffix.lower() == ".vtt")
        self.hold(self._subtitles.header)

    def write(self, piece: Committed) -> None:
        self.put(self._subtitles.add(piece))

    def _write_rest(self) -> None:
        self.put(self._subtitles.finish())
