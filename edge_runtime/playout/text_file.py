"""A text file that is written as the run goes on."""

import os
from contextlib import suppress
from pathlib import Path

from edge_runtime.errors import writing
from edge_runtime.playout.output_file import OutputFile


class TextFile(OutputFile):
    """UTF-8 text. A header is no reason to touch a file, so `hold` keeps it until `put` has content."""

    def __init__(self, path: Path, *, append: bool = False) -> None:
        super().__init__(path, append=append)
        self._held = ""

    def hold(self, text: str) -> None:
        """Write this along with the next text that is put, or at the end."""
        self._held += text

    def put(self, text: str, *, durable: bool = False) -> None:
        """Write this now. It survives a crash of the program, and if `durable` one of the machine."""
        if not text:
            return
        self.hold(text)
        self._write_held()
        if durable:
            with suppress(OSError):  # a pipe or a terminal has no disk
                os.fsync(self._open().fileno())

    def _finish(self) -> None:
        self._write_held()

    def _write_held(self) -> None:
        text, self._held = self._held, ""
        file = self._open()
        with writing(self.path):
            file.write(text.replace("\n", os.linesep).encode())
            file.flush()
