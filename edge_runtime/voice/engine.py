"""What a voice stream needs of a model."""

from collections.abc import Iterator
from typing import Protocol

from edge_runtime.events import Samples


class Voice(Protocol):
    sample_rate: int

    def speak(self, text: str, rate: float = 1.0) -> Iterator[Samples]: ...
