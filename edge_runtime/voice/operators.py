"""Says the signs that stand between two things: 2 + 2, 3 x 4, a ≠ b, 3:1."""

import re
from functools import cache

from edge_runtime.voice.wording import LETTER, wording_for

_SPELLINGS = {"x": "×", "*": "×", "-": "−"}
# Some signs have other uses, as in "File > Open", C++ or 0x10, so they count only between numbers or single letters.
_OPERATOR = re.compile(
    rf"""
    (?<=\d) \s?[x*]\s? (?<!(?<!\d)0x) (?=\d)
  | (?<=\d) \s-\s (?=[\d.,]{{1,30}}\s?=)
  | (?<=\d) \s?\+ (?!\+)
  | (?<=\d) : (?=\d(?![\d:]))
  | (?<=\s) \+\s (?=\d)
  | (?: (?<=\d) | (?<=[{LETTER}])(?<![{LETTER}]{{2}}) ) \s[<>]\s (?=[{LETTER}](?![{LETTER}]))
  | (?<![<>=!]) \s?= (?![=>]) \s?
  | \s−\s | (?<=\d)−(?=\d)
  | [×÷≠] | [≤≥≈] (?!\s?[-−$€£]?\d)
    """,
    re.VERBOSE,
)


class Operators:
    """Finds the operators in one language's text, and says them."""

    pattern = _OPERATOR
    unfinished = re.compile(r"(?:\d\s?|(?<!\S))[x*+−×÷=≠]\s?$")

    def __init__(self, lang: str) -> None:
        self._wording = wording_for(lang)

    def say(self, match: re.Match[str]) -> str:
        """The words for a match of `pattern`."""
        sign = match.group().strip()
        if sign == ":":
            return f" {self._wording.ratio} " if self._wording.ratio else sign
        return f" {self._wording.joined(_SPELLINGS.get(sign, sign), '', '')} "


operators_for = cache(Operators)
