"""Three ways to show events: as JSON, as plain lines, and as live captions on a terminal."""

import json
import math
import shutil
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from edge_runtime.audio.sources import AudioSource, Block
from edge_runtime.cli.terminal import complain, fit, tell
from edge_runtime.events import Committed, Draft, Event, Notice, Ready, Translation
from edge_runtime.playout import doubt
from edge_runtime.playout.speaker_label import speaker_of
from edge_runtime.settings import AUTO

_DIM, _PLAIN = "\x1b[2m", "\x1b[0m"
_METER_CELLS, _METER_FLOOR_DB = 20, -60
_REDRAW_S = 0.1


class MeteredSource(AudioSource):
    """Passes a source through, and notes how loud it is and how much has been read."""

    def __init__(self, source: AudioSource) -> None:
        self._source, self.sample_rate, self.live = source, source.sample_rate, source.live
        self.duration_s = source.duration_s
        self.level_db, self.read_s = -math.inf, 0.0

    def __iter__(self) -> Iterator[Block]:
        for block in self._source:
            if isinstance(block, np.ndarray) and len(block):
                self.level_db = 10 * math.log10(float(np.mean(block**2)) + 1e-10)
                self.read_s += len(block) / self.sample_rate
            yield block

    def progress(self) -> str:
        whole = (
            f" of {self.duration_s:.0f} s, {min(1.0, self.read_s / self.duration_s):.0%}"
            if self.duration_s
            else " s read"
        )
        return f"{self.read_s:.0f}{whole}"

    def close(self) -> None:
        self._source.close()


class JsonLines:
    def show(self, event: Event) -> None:
        sys.stdout.write(json.dumps(event.to_dict(), ensure_ascii=False) + "\n")  # in one piece: threads share it

    def close(self) -> None:
        pass


class PlainLines:
    """One line a finished sentence. With a single language there is no label, so the output is plain text.

    On a terminal, doubtful words are marked in the line. A program that reads the lines would take the marks for text,
    so a pipe gets none, and the marked line goes to standard error.
    """

    def __init__(self, langs: Sequence[str]) -> None:
        self._has_labels = len(set(langs)) != 1 or AUTO in langs
        self._sentences: dict[str, list[Committed]] = defaultdict(list)  # the open one of each language
        self._has_explained_doubt = False

    def show(self, event: Event) -> None:
        if isinstance(event, Notice):
            tell(event)
        elif isinstance(event, Committed):
            if not self._has_explained_doubt and doubt.has_doubt([event]):
                self._has_explained_doubt = True
                complain(f"note: {doubt.EXPLANATION}")
            self._sentences[event.lang].append(event)
            if event.final:
                self._print_sentence(event.lang)

    def close(self) -> None:
        for lang in list(self._sentences):
            self._print_sentence(lang)

    def _print_sentence(self, lang: str) -> None:
        label = self._label(lang)
        pieces = self._sentences.pop(lang)
        plain = "".join(piece.text for piece in pieces).strip()
        marked = doubt.marked_text(pieces).strip()
        if not plain:
            return
        if sys.stdout.isatty():
            sys.stdout.write(f"{label}{marked}\n")
            return
        sys.stdout.write(f"{label}{plain}\n")
        if marked != plain:
            complain(f"doubtful: {label}{marked}")

    def _label(self, lang: str) -> str:
        label = f"{lang}: " if self._has_labels else ""
        if speaker := speaker_of(self._sentences[lang]):
            label += f"[{speaker}] "
        return label


View = JsonLines | PlainLines


def lines_view(langs: Sequence[str], *, as_json: bool) -> View:
    return JsonLines() if as_json else PlainLines(langs)


class LiveCaptions(PlainLines):
    """Finished sentences scroll up. Below them stand a row a language, drafts dimmed, and a row of level and lag."""

    def __init__(self, langs: Sequence[str], meter: MeteredSource, keys: str = "") -> None:
        super().__init__(langs)
        self._meter, self._langs, self._keys = meter, [lang for lang in dict.fromkeys(langs) if lang != AUTO], keys
        self._drafts: dict[str, str] = defaultdict(str)
        self._lag = "-"
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)

    def show(self, event: Event) -> None:
        with self._lock:
            if isinstance(event, Draft | Committed) and event.lang not in self._langs:
                self._langs.insert(0, event.lang)
            if isinstance(event, Draft):
                self._drafts[event.lang] = event.text
            elif isinstance(event, Committed):
                self._drafts[event.lang] = ""
                if event.lang == self._langs[-1] or isinstance(event, Translation):
                    self._lag = f"{max(0.0, self._meter.read_s - event.end):.1f} s"
            self._erase()
            super().show(event)
            if isinstance(event, Ready):
                print(f"{_DIM}{', '.join(event.models.values())}; {self._keys}Ctrl-C finishes{_PLAIN}")
                self._ticker.start()
            self._draw()

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            self._erase()
            super().close()

    def _tick(self) -> None:
        while not self._closed.wait(_REDRAW_S):
            with self._lock:
                if not self._closed.is_set():
                    self._draw()

    def _erase(self) -> None:
        print("\r\x1b[J", end="", flush=True)

    def _draw(self) -> None:
        """The cursor is left at the top of the rows, so that whatever is printed next takes their place."""
        columns, rows = shutil.get_terminal_size().columns - 1, []
        for lang in self._langs:
            label, draft = self._label(lang), self._drafts[lang]
            text = fit((doubt.marked_text(self._sentences[lang]) + draft).lstrip(), columns - len(label))
            split = max(0, len(text) - len(draft))
            rows.append(f"{label}{text[:split]}{_DIM}{text[split:]}{_PLAIN}")
        cells = round(_METER_CELLS * min(1.0, max(0.0, 1 - self._meter.level_db / _METER_FLOOR_DB)))
        timing = f"lag {self._lag}" if self._meter.live else self._meter.progress()
        rows.append(f"{_DIM}{fit(f'[{chr(0x2588) * cells:·<{_METER_CELLS}}] {timing}', columns)}{_PLAIN}")
        sys.stdout.write(
            "\r" + "\x1b[K\n".join(rows) + f"\x1b[K\x1b[{len(rows) - 1}A\r" if len(rows) > 1 else "\r" + rows[0]
        )
        sys.stdout.flush()
