"""A model's current guess, as units that can be committed one by one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile
from typing import Generic, TypeVar

from edge_runtime.text.units import bare, has_words, unit_spans

Token = TypeVar("Token")
Value = TypeVar("Value")


@dataclass(frozen=True, slots=True)
class Unit(Generic[Token]):
    text: str
    tokens: tuple[Token, ...]
    start: float  # the span of input that the model attended to: seconds of audio, or words of source text
    end: float
    probability: float  # of its least likely token

    @property
    def is_word(self) -> bool:
        return has_words(self.text)


def make_units(
    tokens: Sequence[Token],
    pieces: Sequence[str],
    positions: Sequence[float],
    probabilities: Sequence[float],
    forced: int = 0,
) -> tuple[list[Unit[Token]], list[Unit[Token]]]:
    """The units of the first `forced` tokens, and those of the rest."""

    def units(first: int, stop: int) -> list[Unit[Token]]:
        spans = (slice(first + span.start, first + span.stop) for span in unit_spans(pieces[first:stop]))
        return [
            Unit("".join(pieces[at]), tuple(tokens[at]), min(positions[at]), max(positions[at]), min(probabilities[at]))
            for at in spans
        ]

    return units(0, forced), units(forced, len(tokens))


def text_of(units: Sequence[Unit[Token]]) -> str:
    return "".join(unit.text for unit in units)


def tokens_of(units: Sequence[Unit[Token]]) -> list[Token]:
    return [token for unit in units for token in unit.tokens]


def by_unit(units: Sequence[Unit[Token]], by_token: Sequence[Value]) -> list[Sequence[Value]]:
    """Values that go with the units' tokens, grouped by unit."""
    stops = accumulate(len(unit.tokens) for unit in units)
    return [by_token[stop - len(unit.tokens) : stop] for unit, stop in zip(units, stops, strict=True)]


def shared_length(one: Sequence[Token], other: Sequence[Token]) -> int:
    """How long a start the two have in common."""
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))))


def agreed_count(previous: Sequence[Unit[Token]], current: Sequence[Unit[Token]]) -> int:
    """How many of `current`'s first units say what `previous` said. Punctuation and letter case may differ."""
    words = [(index, bare(unit.text)) for index, unit in enumerate(current) if unit.is_word]
    earlier = [bare(unit.text) for unit in previous if unit.is_word]
    agreed = shared_length([word for _, word in words], earlier)
    return words[agreed - 1][0] + 1 if agreed else 0
