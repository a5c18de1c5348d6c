"""A text file that is written as the run goes on."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeVar

from edge_runtime.errors import writing

Self = TypeVar("Self", bound="TextFile")


class TextFile:
    def __init__(self, path: Path, mode: Literal["w", "a"]) -> None:
        self.path = path
        with writing(self.path):
            self._file = path.open(mode, encoding="utf-8")

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with writing(self.path), self._file:
            self.put(self.rest())

    def rest(self) -> str:
        """What is still to be written at the end."""
        return ""

    def put(self, text: str, *, durable: bool = False) -> None:
        """It survives a crash of the program, and if `durable` one of the machine."""
        with writing(self.path):
            self._file.write(text)
            self._file.flush()
        if text and durable:
            with suppress(OSError):  # a pipe or a terminal has no disk
                os.fsync(self._file.fileno())
