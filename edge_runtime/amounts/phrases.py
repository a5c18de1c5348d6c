"""Looks up a fixed set of phrases at a place in a text."""

import re
from collections.abc import Mapping
from typing import Generic, TypeVar

from edge_runtime.text.units import UNSPACED

Meaning = TypeVar("Meaning")
_SAME = str.maketrans("\u00a0\u202f\u2009-\u2010\u2011’şţµ", "      'șțμ")
_MIN_INFLECTED_LETTERS = 3
_JOINED_SCRIPT = re.compile(f"[{UNSPACED}\uac00-\ud7a3]")  # Korean joins counters and particles to a number


def plain(text: str) -> str:
    """In lower case, with one kind of space and of apostrophe. Every character keeps its place."""
    return "".join(character.lower()[0] for character in text).translate(_SAME)


def is_inside_word(text: str, at: int) -> bool:
    """Whether there is a letter on both sides of `at`, in a script whose words stand apart."""
    pair = text[at - 1 : at + 1]
    return len(pair) == 2 and pair.isalpha() and not _JOINED_SCRIPT.search(pair)


class Phrases(Generic[Meaning]):
    """The longest phrase wins, and a space beside it is passed over. Texts must be `plain`."""

    def __init__(self, meanings: Mapping[str, Meaning], endings: str = "") -> None:
        self.meanings = {plain(phrase): meaning for phrase, meaning in meanings.items() if phrase}
        self._lengths = sorted(set(map(len, self.meanings)), reverse=True)
        self.longest = max(self._lengths, default=0)
        self._ending = re.compile(rf"(?:{endings})(?![^\W\d_])")

    def after(self, text: str, at: int) -> tuple[Meaning, int] | None:
        """The meaning of the phrase that begins at `at`, and where it ends."""
        start = at + text.startswith(" ", at)
        for length in self._lengths:
            stop = start + length
            if stop > len(text) or text[start:stop] not in self.meanings:
                continue
            if not is_inside_word(text, stop):
                return self.meanings[text[start:stop]], stop
            if length >= _MIN_INFLECTED_LETTERS and (ending := self._ending.match(text, stop)):
                return self.meanings[text[start:stop]], ending.end()
        return None

    def before(self, text: str, at: int) -> tuple[Meaning, int] | None:
        """The meaning of the phrase that ends at `at`, and where it begins."""
        stop = at - text.endswith(" ", 0, at)
        for length in self._lengths:
            start = stop - length
            if start >= 0 and text[start:stop] in self.meanings and not is_inside_word(text, start):
                return self.meanings[text[start:stop]], start
        return None
