"""The units in which text is committed: words, characters of unspaced scripts, and the punctuation after them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

# Thai, Lao, Tibetan, Myanmar, Khmer, CJK punctuation, kana, Han and full-width forms.
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
_UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}]")
_WORD = re.compile(f"[^\\s{UNSPACED}]+")
_CHARACTERS_PER_WORD = 1.6  # Chinese news against its English translation


def is_unspaced(character: str) -> bool:
    return bool(_UNSPACED_CHARACTER.match(character))


def script_of(text: str) -> str:
    """Unicode's name for the script of most of its letters, such as LATIN or CJK."""
    scripts = Counter(unicodedata.name(character, "?").split()[0] for character in text if character.isalpha())
    return max(scripts, key=scripts.__getitem__, default="")


def has_words(text: str) -> bool:
    return any(character.isalnum() for character in text)


def bare(text: str) -> str:
    """The letters and digits alone, for comparing what was said."""
    return "".join(character for character in text.casefold() if character.isalnum())


def count_words(text: str) -> float:
    """Length in English-sized words, so that one threshold serves every script."""
    characters = sum(character.isalnum() for character in _UNSPACED_CHARACTER.findall(text))
    return sum(map(has_words, _WORD.findall(text))) + characters / _CHARACTERS_PER_WORD


def separator(before: str, after: str) -> str:
    """The space that belongs between two sentences, if any."""
    if not before or not after or before[-1].isspace() or after[0].isspace():
        return ""
    return "" if is_unspaced(before[-1]) or is_unspaced(after[0]) else " "


class Spacer:
    """Joins the pieces of one text. A stream that takes over does not know that a sentence came before its first."""

    def __init__(self) -> None:
        self._last_character, self._is_closed = "", False

    def spaced(self, text: str, *, final: bool) -> str:
        text = separator(self._last_character, text) * self._is_closed + text
        self._last_character = text[-1:] or self._last_character
        self._is_closed = final or (self._is_closed and not text)
        return text


def continuation(start: str, whole: str) -> str | None:
    """What `whole` adds to `start`, with its space; None if it does not begin with the same words."""
    wanted, end = bare(start), 0
    if not wanted:
        return separator(".", whole) + whole
    while wanted and end < len(whole) and wanted.startswith(letter := bare(whole[end])):
        wanted, end = wanted[len(letter) :], end + 1
    rest = whole[end:]
    if wanted or (rest[:1].isalnum() and not (is_unspaced(rest[0]) or is_unspaced(whole[end - 1]))):
        return None
    return rest if start[-1].isalnum() else re.sub(r"^[^\w\s]+", "", rest)  # `start` has its own marks


def unit_spans(pieces: Sequence[str]) -> list[slice]:
    """Group a model's decoded tokens into units.

    Punctuation after a word is a unit of its own, since it is settled later than the word. Inside one ("3.5",
    "don't") it is not. An empty piece is part of a character that the next piece completes.
    """
    starts: list[int] = []
    last, first_byte = "", None
    for index, piece in enumerate(pieces):
        first_byte = index if first_byte is None else first_byte
        if not piece:
            continue
        attached = unicodedata.category(piece[0])[0] in "MP"
        if not last or piece[0].isspace() or (not attached and (is_unspaced(piece[0]) or is_unspaced(last))):
            starts.append(first_byte)
        last, first_byte = piece[-1], None
    spans = []
    for start, stop in pairwise([*starts, len(pieces) if first_byte is None else first_byte]):
        split = stop
        while split > start and all(unicodedata.category(character)[0] == "P" for character in pieces[split - 1]):
            split -= 1
        spans += [slice(start, split), slice(split, stop)] if start < split < stop else [slice(start, stop)]
    return spans
