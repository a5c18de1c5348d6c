"""The glossary in use, which follows its files."""

import hashlib
import threading
from collections.abc import Sequence
from pathlib import Path
from stat import S_ISREG

from edge_runtime.errors import InterpreterError
from edge_runtime.memory.glossary import Glossary
from edge_runtime.memory.rows import Document
from edge_runtime.reports import Reports


class CurrentGlossary:
    """A file that goes bad during a run is reported, and its last good terms stay."""

    def __init__(self, paths: Sequence[str], encoding: str | None, langs: Sequence[str], reports: Reports) -> None:
        self._paths, self._encoding, self._langs, self._reports = paths, encoding, langs, reports
        self._lock = threading.Lock()
        self._state = self._file_state()
        self._added: Sequence[Document] = ()
        self._files = self._read_files()
        self._current = self._build(self._files)

    def get(self) -> tuple[Glossary, str]:
        """The glossary, and a fingerprint that changes with it."""
        with self._lock:
            if (state := self._file_state()) != self._state:
                self._state = state
                try:
                    files = self._read_files()
                    self._current, self._files = self._build([*self._added, *files]), files
                    self._reports.notify("glossary", f"reloaded {', '.join(self._paths)}")
                except InterpreterError as error:
                    self._reports.notify("glossary", f"{error}; the terms from before stay in use")
            return self._current

    def add(self, documents: Sequence[Document]) -> None:
        """They go before the files, in the place of those added before."""
        current = self._build([*documents, *self._files])
        with self._lock:
            self._current, self._added = current, documents

    def _read_files(self) -> list[Document]:
        return [Document.read(path, self._encoding) for path in self._paths]

    def _build(self, documents: Sequence[Document]) -> tuple[Glossary, str]:
        glossary = Glossary((row for document in documents for row in document.rows(self._langs)), self._langs)
        return glossary, " ".join(hashlib.sha256(document.data).hexdigest() for document in documents)

    def _file_state(self) -> list[tuple[int, int, int] | None]:
        states: list[tuple[int, int, int] | None] = []
        for path in map(Path, self._paths):
            try:
                status = path.stat()
                states.append((status.st_mtime_ns, status.st_size, status.st_ino) if S_ISREG(status.st_mode) else None)
            except OSError:
                states.append(None)
        return states
