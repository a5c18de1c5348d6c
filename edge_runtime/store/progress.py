"""How a model reports that it is being made ready."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Progress:
    """One step of getting a model ready. `total_bytes` is 0 where there is nothing to count."""

    model: str
    step: str
    done_bytes: int = 0
    total_bytes: int = 0


OnProgress = Callable[[Progress], None]
