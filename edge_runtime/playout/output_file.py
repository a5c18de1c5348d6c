"""A file that a run fills. What it held before stays until there is something to put in its place."""

import errno
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO, TypeVar

from edge_runtime.errors import OutputError, writing

Self = TypeVar("Self", bound="OutputFile")


def check_writable(path: Path) -> None:
    """Raise the `OutputError` that opening `path` for writing would, without creating or changing it."""
    with writing(path):
        if not path.parent.is_dir():
            raise OutputError(f"cannot write {path}: there is no folder {path.parent}")
        try:
            path.stat()
        except FileNotFoundError:
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
            return
        if path.is_file() or path.is_dir():
            os.close(os.open(path, os.O_WRONLY))
        elif not os.access(path, os.W_OK):  # a pipe is not tried, since its reader would take that for the end
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


class OutputFile:
    """The base of every output. The path is checked at once, and the file is opened at the first write.

    If the `with` block ends well with nothing written, an empty result replaces the old content, which would
    otherwise pass for this run's. After a failure, or once `keeps_old_content` is set, the old content stays.
    """

    def __init__(self, path: Path, *, append: bool = False) -> None:
        check_writable(path)
        self.path = path
        self.keeps_old_content = append
        self._mode = "ab" if append else "wb"
        self._file: IO[bytes] | None = None
        self._closing = ExitStack()
        if path.exists() and not path.is_file():  # a pipe has nothing to lose, and its reader waits to be connected
            self._open()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with writing(self.path), self._closing:
            self._write_rest()
            is_kept = self.keeps_old_content and self.path.exists()
            if self.is_touched or (error_type is None and not is_kept):
                self._finish()

    @property
    def is_touched(self) -> bool:
        """Whether this run has opened the file."""
        return self._file is not None

    def _open(self) -> IO[bytes]:
        if self._file is None:
            with writing(self.path):
                self._file = self._closing.enter_context(self.path.open(self._mode))
        return self._file

    def _write_rest(self) -> None:
        """Write the results that were still being held back."""

    def _finish(self) -> None:
        """Make the file whole in its format, also if it has no content."""
        self._open()
