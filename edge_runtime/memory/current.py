"""The glossary in use, which follows its files."""

import hashlib
import threading
from collections.abc import Sequence
from pathlib import Path
from stat import S_ISREG

from edge_runtime.errors import InputError, InterpreterError
from edge_runtime.languages import NAMES
from edge_runtime.memory.glossary import Glossary
from edge_runtime.memory.rows import Document, Row
from edge_runtime.reports import Reports


class CurrentGlossary:
    """The glossary that a run's files and uploads make up now.

    Each must have a term for one of `pairs`, the directions that are translated; with captions only, there are none.
    A file that goes bad during a run is reported, and its last good terms stay.
    """

    def __init__(
        self,
        paths: Sequence[str],
        encoding: str | None,
        langs: Sequence[str],
        pairs: Sequence[tuple[str, str]],
        reports: Reports,
    ) -> None:
        self._paths = paths
        self._encoding = encoding
        self._langs = langs
        self._pairs = pairs
        self._reports = reports
        self._lock = threading.Lock()
        self._state = self._file_state()
        self._added: Sequence[Document] = ()
        self._files = self._read_files()
        self._current = self._build((), self._files)

    def get(self) -> tuple[Glossary, str]:
        """The glossary, and a fingerprint that changes with it."""
        with self._lock:
            if (state := self._file_state()) != self._state:
                self._state = state
                try:
                    files = self._read_files()
                    self._current, self._files = self._build(self._added, files), files
                    self._reports.notify("glossary", f"reloaded {', '.join(self._paths)}")
                except InterpreterError as error:
                    self._reports.notify("glossary", f"{error}; the terms from before stay in use")
            return self._current

    def add(self, documents: Sequence[Document], *, were_stored: bool = False) -> None:
        """They go before the files, in the place of those added before. Stored ones open even with no term to use."""
        stored, new = (documents, ()) if were_stored else ((), documents)
        current = self._build(stored, [*new, *self._files])
        with self._lock:
            self._current, self._added = current, documents

    def _read_files(self) -> list[Document]:
        return [Document.read(path, self._encoding) for path in self._paths]

    def _build(self, accepted: Sequence[Document], new: Sequence[Document]) -> tuple[Glossary, str]:
        rows = [row for document in accepted for row in document.rows(self._langs)]
        rows += [row for document in new for row in self._checked_rows(document)]
        fingerprint = " ".join(hashlib.sha256(document.data).hexdigest() for document in (*accepted, *new))
        return Glossary(rows, self._langs), fingerprint

    def _checked_rows(self, document: Document) -> list[Row]:
        rows = list(document.rows(self._langs))
        if self._pairs and not any(row.keep or row.translates(*pair) for row in rows for pair in self._pairs):
            source, target = (NAMES[lang] for lang in self._pairs[0])
            raise InputError(
                f"{document.name} has no term for this run: no entry has both {source} and {target}, "
                "and none is marked as not to be translated"
            )
        return rows

    def _file_state(self) -> list[tuple[int, int, int] | None]:
        states: list[tuple[int, int, int] | None] = []
        for path in map(Path, self._paths):
            try:
                status = path.stat()
                states.append((status.st_mtime_ns, status.st_size, status.st_ino) if S_ISREG(status.st_mode) else None)
            except OSError:
                states.append(None)
        return states
