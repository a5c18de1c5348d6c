"""What a translation stream needs of a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from edge_runtime.text.hypothesis import Unit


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
