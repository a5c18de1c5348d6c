"""Diacritisation: gives Arabic the short vowels that writing leaves out, or espeak-ng would say only consonants."""

import os
import re
import unicodedata
from functools import cache
from typing import Any

_VOWEL_MARKS = "\u064b-\u0652"  # with those for doubling and for no vowel
_WORD = re.compile(f"[\u0621-\u064a\u0670{_VOWEL_MARKS}]+")
_MARKED_LETTER = re.compile(f"([\u0621-\u064a])\u0670?([{_VOWEL_MARKS}]*)")
_ALEF = "\u0627"
_AN = "\u064b"  # the ending -an, which is written before or after its alef
_FIXED_VOWELS = {"\u0625": "\u0650", "\u0622": ""}  # these two forms of alef show their vowel
_SHORT_VOWEL = re.compile("[\u064e-\u0650]")


@cache
def _diacritiser() -> Any:
    os.environ.setdefault("TT_ORT_THREADS", "1")  # or its idle threads would spin on every core
    from text2tashkeel import Diacritizer  # type: ignore[import-untyped]

    diacritiser = Diacritizer()
    diacritiser.diacritize("و")  # loads the model
    return diacritiser


def with_vowels(text: str) -> str:
    """`text` with its own letters. A word that has vowels already, such as a glossary's pronunciation, keeps them."""
    diacritiser = _diacritiser()
    text = unicodedata.normalize("NFC", text).replace(_ALEF + _AN, _AN + _ALEF)  # the model's order
    # The model also respells hamzas, which can make another word, so only its vowel marks are taken.
    guessed = unicodedata.normalize("NFC", diacritiser.diacritize(text))
    guesses = (marks for _, marks in _MARKED_LETTER.findall(guessed))

    def vowelled(word: re.Match[str]) -> str:
        letters = [(letter, own, next(guesses, "")) for letter, own in _MARKED_LETTER.findall(word.group())]
        if _SHORT_VOWEL.search(word.group()):
            return word.group()
        return "".join(letter + (own or _FIXED_VOWELS.get(letter, guess)) for letter, own, guess in letters)

    return _WORD.sub(vowelled, text)
