"""An amount, as it was found in a text."""

from dataclasses import dataclass
from fractions import Fraction

CLOCK = "clock"  # the unit of a time of day, whose value is in hours
ROUND_NUMBERS = (100, 1000, 10**6, 10**9, 10**12)  # each is one word, and often a figure of speech


@dataclass(frozen=True, slots=True)
class Amount:
    start: int
    stop: int
    value: Fraction
    figure: Fraction  # the value before its scale or its half of the day: the 3 of "3 million" and of "3 p.m."
    digits: str = ""  # the figure as it was written, unless it was in words
    spelt_span: tuple[int, int] | None = None  # where the figure stands, if it is one number in words
    units: tuple[str, ...] = ()  # those that it could be in, the likeliest first: a pound is a mass, or money
    is_loose: bool = False  # it may not be meant as an amount, so a translation is free to leave it out
    has_period: bool = False  # a time says which half of the day it is in
    # The other end of a range lends it these: the 5 of "5 to 10 million euros" is 5 million euros too.
    range_value: Fraction | None = None
    range_units: tuple[str, ...] = ()

    @property
    def is_time(self) -> bool:
        return self.units[:1] == (CLOCK,)

    @property
    def is_scaled(self) -> bool:
        return self.value != self.figure and not self.is_time


@dataclass(frozen=True, slots=True)
class Comparison:
    """How the amounts of a translation answer to those of its source."""

    kept: dict[Amount, Amount]  # each amount of the source that the translation has, and how it stands there
    strays: list[Amount]  # those of the translation that nothing in the source accounts for
