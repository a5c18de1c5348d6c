"""The minutes: each sentence with its translations, its time and its speaker."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from edge_runtime.events import Committed, Transcript
from edge_runtime.languages import spoken
from edge_runtime.playout import doubt
from edge_runtime.playout.speaker_label import speaker_of
from edge_runtime.playout.subtitles import timestamp
from edge_runtime.playout.text_file import TextFile

_JSON_VERSION = 1
_SOURCE = ""  # stands for the transcript among the target languages


class Pairs:
    """Gathers pieces by sentence number, and writes out each sentence as text or as a JSON line.

    A sentence is complete when the source and every translation have closed it or gone past it. `source` is the
    language spoken, if only one can be: it is given for a sentence that has no transcript.
    """

    def __init__(self, targets: Sequence[str], *, as_json: bool = False, source: str | None = None) -> None:
        self._targets = targets
        self._as_json = as_json
        self._source = source
        self._open: dict[int, list[Committed]] = {}
        self._closed_before: dict[str, int] = {}  # by side: a target, or _SOURCE
        self._has_explained_doubt = False

    def keep(self, piece: Committed) -> None:
        self._open.setdefault(piece.sentence, []).append(piece)

    def add(self, piece: Committed) -> str:
        """The sentences that it completes."""
        self.keep(piece)
        side = _SOURCE if isinstance(piece, Transcript) else piece.lang
        first_open = piece.sentence + 1 if piece.final else piece.sentence
        self._closed_before[side] = max(first_open, self._closed_before.get(side, 0))
        text = ""
        for number in sorted(self._open):
            if not self._is_complete(number):
                break
            text += self._written(self._open.pop(number))
        return text

    def finish(self) -> str:
        """All the sentences that are left, complete or not."""
        return "".join(self._written(self._open.pop(number)) for number in sorted(self._open))

    def _is_complete(self, number: int) -> bool:
        said = {spoken(piece.lang) for piece in self._open[number] if isinstance(piece, Transcript)}
        awaited = [_SOURCE, *(target for target in self._targets if spoken(target) not in said)]
        return all(self._closed_before.get(side, 0) > number for side in awaited)

    def _written(self, pieces: Sequence[Committed]) -> str:
        filled = [piece for piece in pieces if piece.text.strip()]
        if not filled:
            return ""
        by_lang: dict[str, list[Committed]] = {}
        for piece in sorted(pieces, key=lambda piece: not isinstance(piece, Transcript)):
            by_lang.setdefault(piece.lang, []).append(piece)
        start_s = min(piece.start for piece in filled)
        end_s = max(piece.end for piece in filled)
        if self._as_json:
            source = next((piece.lang for piece in pieces if isinstance(piece, Transcript)), self._source)
            return _json_line(by_lang, start_s, end_s, speaker_of(pieces), source)
        return self._explanation(pieces) + _paragraph(by_lang, start_s, end_s, speaker_of(pieces))

    def _explanation(self, pieces: Sequence[Committed]) -> str:
        """It comes once, before the first doubtful words."""
        if self._has_explained_doubt or not doubt.has_doubt(pieces):
            return ""
        self._has_explained_doubt = True
        return f"# {doubt.EXPLANATION.capitalize()}.\n\n"


def _paragraph(by_lang: Mapping[str, Sequence[Committed]], start_s: float, end_s: float, speaker: int | None) -> str:
    heading = f"[{timestamp(start_s)[:-2]} - {timestamp(end_s)[:-2]}]"
    lines = [f"{heading} Speaker {speaker}" if speaker else heading]
    for lang, pieces in by_lang.items():
        # A line break, as in a host's correction, would make the rest look like another entry.
        if text := " ".join(doubt.marked_text(pieces).splitlines()).strip():
            lines.append(f"{lang}: {text}")
    return "\n".join(lines) + "\n\n"


def _json_line(
    by_lang: Mapping[str, Sequence[Committed]], start_s: float, end_s: float, speaker: int | None, source: str | None
) -> str:
    texts = {source: ""} if source else {}
    for lang, pieces in by_lang.items():
        texts[lang] = "".join(piece.text for piece in pieces).lstrip()
    fields = {
        "version": _JSON_VERSION,
        "start": round(start_s, 3),
        "end": round(end_s, 3),
        "speaker": speaker,
        "source": source,
        "text": texts,
        "confidence": {lang: round(doubt.lowest_confidence(by_lang.get(lang, ())), 3) for lang in texts},
        "doubtful": {lang: doubt.doubtful_words(by_lang.get(lang, ())) for lang in texts},
    }
    return json.dumps(fields, ensure_ascii=False) + "\n"


class TranscriptFile(TextFile):
    """Minutes that are appended to a file, as JSON lines if its name ends in .jsonl."""

    def __init__(self, path: Path, targets: Sequence[str], source: str | None = None) -> None:
        super().__init__(path, append=True)
        as_json = path.suffix.lower() == ".jsonl"
        self._pairs = Pairs(targets, as_json=as_json, source=source)
        if _ends_in_mid_line(path):  # after a crash, say; the first new sentence would be lost in that line
            self.hold("\n")
        if not as_json:
            self.hold(f"# {datetime.now().astimezone():%Y-%m-%d %H:%M %Z}\n\n")

    def write(self, piece: Committed) -> None:
        self.put(self._pairs.add(piece), durable=True)

    def _write_rest(self) -> None:
        self.put(self._pairs.finish(), durable=True)


def _ends_in_mid_line(path: Path) -> bool:
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:  # it may be empty, or not ours to read
            file.seek(-1, os.SEEK_END)
            return file.read() != b"\n"
    return False
