"""Every error that the package raises on purpose. Each message is one line that names the cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class InterpreterError(Exception):
    """The base of all errors below."""


class SettingsError(InterpreterError, ValueError):
    """An option has a value that cannot work."""


class InputError(InterpreterError, ValueError):
    """The audio or text that was given cannot be read."""


class OutputError(InterpreterError):
    """A result cannot be written."""


class DeviceError(InterpreterError):
    """A microphone or speaker is absent or has failed."""


class ModelError(InterpreterError):
    """A model cannot be fetched, converted or loaded."""


class ModelRefusedError(ModelError):
    """The hub refused a model, or it failed its check: asking again would end the same way."""


class PipelineError(InterpreterError):
    """A stage failed unexpectedly; `__cause__` holds the original."""


@contextmanager
def writing(path: Path, *other_failures: type[Exception]) -> Iterator[None]:
    """A failure in the block becomes an `OutputError` that names the file."""
    failures: tuple[type[Exception], ...] = (OSError, *other_failures)
    try:
        yield
    except failures as error:
        raise OutputError(f"cannot write {path}: {getattr(error, 'strerror', None) or error}") from error
