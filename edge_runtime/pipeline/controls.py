"""What a caller may change while speech is being interpreted, from any thread."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass


@dataclass(slots=True)
class Controls:
    paused: bool = False  # the input is taken for silence
    source: str | None = None  # the language being spoken, in place of detecting it
    written: Collection[str] | None = None  # the targets that anyone wants; None for all
    spoken: Collection[str] | None = None
    around_step: Callable[[str], AbstractContextManager[object]] = nullcontext  # it is given the stage's name
