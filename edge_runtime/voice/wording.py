"""A language's words for signs, times and fractions, from `signs.tsv` and `wording.toml`."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

from edge_runtime.data import read_toml
from edge_runtime.languages import ENGLISH
from edge_runtime.text.numerals import locale_of, spell, spellings

# Letters of the scripts that put a space beside a number. Chinese, Korean and Arabic may write a word right against it.
LETTER = "A-Za-zÀ-ÖØ-öø-ɏͰ-ԯḀ-ỿ"
_FOLDER = Path(__file__).parent


@dataclass(frozen=True, slots=True)
class Wording:
    """How one language says amounts. A "form" is one of CLDR's kinds of number word, such as "feminine"."""

    lang: str
    signs: Mapping[str, str]  # its row of signs.tsv
    spells_numbers: bool = False  # the phonemiser misreads its digits, so they are written out as far as CLDR can
    negative: str = ""  # the sign of a number, if that is not the word for subtraction
    positive: str = ""
    ratio: str = ""  # the colon of 3:1
    year_marks: Sequence[str] = ()  # what stands after a year

    names: Mapping[str, str] = field(default_factory=dict)  # by symbol, in place of CLDR's name
    cents: Mapping[str, str] = field(default_factory=dict)  # by currency symbol
    units: Mapping[str, str] = field(default_factory=dict)  # more symbols, with CLDR's units; "" takes one away
    scales: Mapping[str, int] = field(default_factory=dict)  # more ways to write powers of ten, such as "bn"
    of: str = ""  # between millions and what they count
    elisions: Mapping[str, str] = field(default_factory=dict)  # how `of` runs into a vowel
    counting: str = ""  # the form of a number before a unit
    feminine: Sequence[str] = ()  # the symbols and words that take the feminine form instead
    parts: Sequence[str] = ()  # thirds to tenths
    part_counting: str = ""  # the form of a numerator, if not `counting`

    clock_leads: Sequence[str] = ()  # words before a time, which show that 8.30 is one
    clock_words: Sequence[str] = ()  # the same after a time; the templates say them
    day_halves: Sequence[str] = ()
    full_hour: str = "{hour}"  # `_say_time` in times.py names the fields
    time: str = "{hour} {minutes}"
    hour_counting: str = ""  # the form of an hour, if not `counting`

    numbered: Sequence[str] = ()  # words after which even I, V or IV is a Roman numeral
    rulers: Sequence[str] = ()  # names that do the same
    ruler: str = "{name} {cardinal}"
    queens: Sequence[str] = ()  # those of `rulers` that take the next template
    queen: str = ""
    highest_ordinal: int = 39  # later rulers are counted with cardinals
    roman_is_ordinal: bool = False
    ordinal_endings: Sequence[str] = ()  # as in XIXe

    def joined(self, sign: str, left: str, right: str) -> str:
        """The words for `sign`, a column of signs.tsv, with what stands on its two sides."""
        template = self.signs[sign]
        if "{1}" not in template:
            template += " {1}"
        if "{0}" not in template:
            template = "{0} " + template
        return template.format(left, right).strip()

    def counted(self, number: int, form: str) -> str:
        """`number` as a word if `form` is not its plain one ("ein" for "eins"), and otherwise in digits."""
        word = spellings(number, self.lang).get(f"spellout-cardinal-{form}") if form else None
        return word if word and word != spell(number, self.lang) else str(number)

    def inflected(self, forms: str, count: int | Decimal) -> str:
        """The singular or the plural out of "dollar|dollars"."""
        singular, _, plural = forms.partition("|")
        return plural if plural and locale_of(self.lang).plural_form(count) != "one" else singular


def any_of(words: Iterable[str]) -> str:
    """A pattern for the longest of `words` that fits. With no words, it matches nothing."""
    return "(?:" + ("|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)") + ")"


@cache
def _tables() -> tuple[dict[str, dict[str, str]], dict[str, Any]]:
    lines = (_FOLDER / "signs.tsv").read_text(encoding="utf-8").splitlines()
    rows = csv.DictReader((line for line in lines if not line.startswith("#")), dialect="excel-tab")
    return {row["lang"]: row for row in rows}, read_toml(_FOLDER / "wording.toml")


@cache
def wording_for(lang: str) -> Wording:
    """A language with no row says its signs in English, which is better than leaving them out."""
    signs, particulars = _tables()
    return Wording(lang, signs.get(lang, signs[ENGLISH]), **particulars.get(lang, {}))
