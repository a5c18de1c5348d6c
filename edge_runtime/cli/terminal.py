"""Messages and progress on standard error."""

import shutil
import sys
import time
import unicodedata

from edge_runtime.events import Notice
from edge_runtime.store.progress import Progress

CLEAR_LINE = "\r\x1b[K"
_REDRAW_S = 0.1


def complain(message: str) -> None:
    print(f"{CLEAR_LINE if sys.stderr.isatty() else ''}{' '.join(message.split())}", file=sys.stderr)


def tell(notice: Notice) -> None:
    complain(f"note: {notice.message}")


def fit(text: str, columns: int) -> str:
    """The end of `text` that fits on one row."""
    for index in reversed(range(len(text))):
        character = text[index]
        columns -= 0 if unicodedata.combining(character) else 1 + (unicodedata.east_asian_width(character) in "WF")
        if columns < 0:
            return text[index + 1 :]
    return text


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


class ProgressLine:
    """One line a step. On a terminal, a download's line counts up."""

    _SMALL_BYTES = 5_000_000

    def __init__(self) -> None:
        self._drawn_at_s = 0.0

    def show(self, progress: Progress) -> None:
        line = f"{progress.model}: {progress.step}"
        if not progress.done_bytes:
            complain(line)
        elif progress.total_bytes >= self._SMALL_BYTES:
            line += f", {progress.done_bytes / 1e6:.0f} of {progress.total_bytes / 1e6:.0f} MB"
            if progress.done_bytes == progress.total_bytes:
                complain(line)
            elif sys.stderr.isatty() and time.monotonic() - self._drawn_at_s > _REDRAW_S:
                self._drawn_at_s = time.monotonic()
                print(
                    CLEAR_LINE + fit(line, shutil.get_terminal_size().columns - 1), end="", file=sys.stderr, flush=True
                )
