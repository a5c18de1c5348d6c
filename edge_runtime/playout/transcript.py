"""Each sentence with its translations, its time and its speaker."""

import json
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from edge_runtime.events import Committed, Transcript
from edge_runtime.languages import spoken
from edge_runtime.playout.subtitles import timestamp
from edge_runtime.playout.text_file import TextFile


class Pairs:
    """A sentence is complete when the source and every translation have closed it or gone past it."""

    def __init__(self, targets: Sequence[str], *, as_json: bool = False) -> None:
        self._targets, self._as_json = targets, as_json
        self._open: dict[int, list[Committed]] = {}
        self._closed_before: dict[str, int] = {}  # by target, and "" for the source

    def keep(self, piece: Committed) -> None:
        self._open.setdefault(piece.sentence, []).append(piece)

    def add(self, piece: Committed) -> str:
        """The sentences that it completes."""
        self.keep(piece)
        self._closed_before["" if isinstance(piece, Transcript) else piece.lang] = piece.sentence + piece.final
        text = ""
        for number in sorted(self._open):
            said = {spoken(piece.lang) for piece in self._open[number] if isinstance(piece, Transcript)}
            awaited = ["", *(target for target in self._targets if spoken(target) not in said)]
            if any(self._closed_before.get(side, 0) <= number for side in awaited):
                break
            text += self._written(self._open.pop(number))
        return text

    def finish(self) -> str:
        return "".join(self._written(self._open.pop(number)) for number in sorted(self._open))

    def _written(self, pieces: Sequence[Committed]) -> str:
        texts: dict[str, str] = {}
        for piece in sorted(pieces, key=lambda piece: not isinstance(piece, Transcript)):
            texts[piece.lang] = (texts.get(piece.lang, "") + piece.text).lstrip()
        start_s, end_s = min(piece.start for piece in pieces), max(piece.end for piece in pieces)
        speaker = Counter(piece.speaker for piece in pieces).most_common(1)[0][0]
        if self._as_json:
            fields = {
                "start": round(start_s, 3),
                "end": round(end_s, 3),
                "speaker": speaker,
                "source": next(iter(texts)),
            }
            return json.dumps({"version": 1, **fields, "text": texts}, ensure_ascii=False) + "\n"
        heading = f"[{timestamp(start_s)[:-2]} - {timestamp(end_s)[:-2]}]" + f" Speaker {speaker}" * bool(speaker)
        return "".join([f"{heading}\n", *(f"{lang}: {text}\n" for lang, text in texts.items()), "\n"])


class TranscriptFile(TextFile):
    def __init__(self, path: Path, targets: Sequence[str]) -> None:
        super().__init__(path, append=True)
        as_json = path.suffix.lower() == ".jsonl"
        self._pairs = Pairs(targets, as_json=as_json)
        self.hold("" if as_json else f"# {datetime.now().astimezone():%Y-%m-%d %H:%M %Z}\n\n")

    def write(self, piece: Committed) -> None:
        self.put(self._pairs.add(piece), durable=True)

    def _write_rest(self) -> None:
        self.put(self._pairs.finish())
