"""What a translation stream needs of a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from edge_runtime.text.hypothesis import Unit, make_units


@dataclass(frozen=True, slots=True)
class Request:
    text: str  # one sentence, or the start of one: given two, a model drops one
    prefix: tuple[str, ...] = ()  # committed target tokens, which the translation must continue


class Translator(Protocol):
    def serves(self, source: str, target: str) -> bool: ...

    def translate(
        self, requests: Sequence[Request], source: str, target: str, *, aligned: bool = False
    ) -> list[list[Unit[str]]]:
        """What follows each prefix. If `aligned`, a unit's span is the source words that it came from."""
        ...


def evenly_aligned(tokens: Sequence[str], pieces: Sequence[str], forced: int, source_words: float) -> list[Unit[str]]:
    """For a model that shows neither attention nor confidence: the target is taken to keep pace with the source."""
    positions = [source_words * (index + 1) / len(tokens) for index in range(len(tokens))]
    return make_units(tokens, pieces, positions, [0.5] * len(tokens), forced)[1]
