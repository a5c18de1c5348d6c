"""Finds the bare numbers in a text, in digits or in words."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

from text_to_num import find_numbers  # type: ignore[import-untyped]

from edge_runtime.amounts.lexicon import lexicon
from edge_runtime.amounts.phrases import Phrases, is_inside_word, plain
from edge_runtime.text.numerals import number_pattern, read_number, spellings
from edge_runtime.text.units import UNSPACED

_TEXT2NUM_LANGS = ("en", "de", "es", "fr", "it", "nl", "pt")
_TOKEN = re.compile(r"[^\W\d_]+|\S")
_WORD_START = re.compile(rf"[{UNSPACED}]|[^\W\d_{UNSPACED}]+")
_MAX_SPELT_WORDS = 30
_MIN_COMPOUND_START_LETTERS = 3


@dataclass(frozen=True, slots=True)
class Number:
    start: int
    stop: int
    value: Fraction
    is_spelt: bool
    is_certain: bool = True  # if not, it may well mean something else: an ordinal, "both", the "Acht" of "Achtung"


@dataclass(frozen=True, slots=True)
class _Token:
    """A word, as text2num wants it."""

    word: str

    def text(self) -> str:
        return self.word

    def nt_separated(self, previous: object) -> bool:
        return False

    def not_a_number_part(self) -> bool:
        return False


def numbers_in(text: str, lang: str) -> list[Number]:
    """By their start, and the longest first. They may overlap."""
    words = plain(text)
    found = [*_in_digits(text, lang), *_by_text2num(words, lang), *_by_look_up(words, lang), *_articles(words, lang)]
    return sorted(found, key=lambda number: (number.start, -number.stop))


def _in_digits(text: str, lang: str) -> Iterator[Number]:
    """Spaces group digits in every language here, so that a copied "555 111" is one number on both sides."""
    for match in number_pattern("fr").finditer(text):
        value = read_number(match[0] if match["fraction"] else match[0].replace(" ", "\u00a0"), lang)
        if value is not None:
            yield Number(match.start(), match.end(), value, is_spelt=False)


def _by_text2num(text: str, lang: str) -> Iterator[Number]:
    if lang not in _TEXT2NUM_LANGS:
        return
    table = lexicon(lang).table
    loose = set(table.get("loose", ()))
    articles = set(table.get("articles", ()))
    tokens = list(_TOKEN.finditer(text))
    for found in find_numbers([_Token(token[0]) for token in tokens], lang, 0):
        said = tokens[found.start : found.end]
        if len(said) <= _MAX_SPELT_WORDS:
            is_certain = bool(table) and not found.is_ordinal and loose.isdisjoint(token[0] for token in said)
            is_certain &= len(said) > 1 or said[0][0] not in articles
            yield Number(said[0].start(), said[-1].end(), Fraction(str(found.value)), True, is_certain)


def _by_look_up(text: str, lang: str) -> Iterator[Number]:
    """CLDR's spellings. They are enough to see a number that is expected, and not to be sure of one that is not."""
    phrases, has_compounds = _spelt_numbers(lang), lexicon(lang).table.get("compounds")
    stop = 0
    for word in _WORD_START.finditer(text):
        if word.start() < stop:
            continue
        if found := phrases.after(text, word.start()):
            value, stop = found
            if value and value % 100 == 0 and (rest := phrases.after(text, stop)) and rest[0] < 100:
                value, stop = value + rest[0], rest[1]
            yield Number(word.start(), stop, value, True, is_certain=False)
        elif has_compounds:
            yield from _compound_start(text, word.start(), phrases)


def _articles(text: str, lang: str) -> Iterator[Number]:
    """The "a" of "a mile"."""
    words = lexicon(lang)
    for word in _WORD_START.finditer(text):
        if word[0] in words.articles.meanings and words.units.after(text, word.end()):
            yield Number(word.start(), word.end(), Fraction(1), True, is_certain=False)


def _compound_start(text: str, start: int, phrases: Phrases[Fraction]) -> Iterator[Number]:
    """The "drei" of "dreistöckig" and of "dreieinhalb"."""
    for stop in range(start + phrases.longest, start + _MIN_COMPOUND_START_LETTERS - 1, -1):
        if text[start:stop] in phrases.meanings and is_inside_word(text, stop):
            yield Number(start, stop, phrases.meanings[text[start:stop]], True, is_certain=False)
            return


@cache
def _spelt_numbers(lang: str) -> Phrases[Fraction]:
    words = lexicon(lang)
    values: dict[str, Fraction] = {}
    if lang not in _TEXT2NUM_LANGS or words.table.get("compounds"):
        for number in (*range(100), *range(100, 1000, 100)):
            values |= {form.replace("\xad", ""): Fraction(number) for form in spellings(number, lang).values()}
    return Phrases(values | words.values("numbers"))
