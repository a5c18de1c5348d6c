"""Text normalisation: rewrites what a phonemiser would skip or misread, and leaves the rest as it is written."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from typing import Protocol

from edge_runtime.languages import spoken
from edge_runtime.text.numerals import decimal_mark, spell
from edge_runtime.text.sentences import CLAUSE_END
from edge_runtime.text.units import is_unspaced
from edge_runtime.voice.operators import operators_for
from edge_runtime.voice.quantities import MAX_COUNTED_DIGITS, quantities_for
from edge_runtime.voice.roman import roman_numerals_for
from edge_runtime.voice.times import times_for
from edge_runtime.voice.vowels import with_vowels
from edge_runtime.voice.wording import any_of, wording_for

# One character for one, so that places in the text stay where they are.
_PLAIN_FORMS = str.maketrans("０１２３４５６７８９％＄￥￡＜＞＝＋－／～〜٪μ‐‑", "0123456789%$¥£<>=+-/~~%µ--")
_LIGATURES = re.compile("[℃℉Ⅰ-Ⅻ㎎㎏㎜㎝㎞㎡㎖]")
_WIDE_MARK_IN_NUMBER = re.compile(r"(?<=\d)[：．](?=\d)")
_NO_CENTS = re.compile(r"(?<=\d),[-–](?!\d)")  # 20,- €
_SPACED_DEGREES = re.compile(r"(?<=\d)(\s?)[°º]\s?(?=[CF]\b)")
_SPACE_BESIDE_HAN = re.compile(r"(?<=[\u3400-\u9fff]) (?=[\d\u3400-\u9fff])|(?<=\d) (?=[\u3400-\u9fff])")
_LOOK_BACK_CHARACTERS = 24


class _Reader(Protocol):
    """One kind of thing that is not said as it is written."""

    pattern: re.Pattern[str]
    unfinished: re.Pattern[str]  # the end of a text that may be the start of one

    def say(self, match: re.Match[str]) -> str: ...


def _readers(lang: str) -> tuple[_Reader, ...]:
    """Each reads what those before it have left."""
    return times_for(lang), roman_numerals_for(lang), operators_for(lang), quantities_for(lang)


def normalise(text: str, lang: str) -> str:
    """`text` as it is to be said. Plain numbers stay in digits wherever espeak-ng reads them well."""
    lang = spoken(lang)
    text = _plain(text)
    for reader in _readers(lang):
        text = reader.pattern.sub(partial(_said_in_place, reader), text)
    if wording_for(lang).spells_numbers:
        text = _spell_numbers(text, lang)
    return with_vowels(text) if lang == "ar" else text


def safe_cut(text: str, cut: int, following: str, lang: str) -> int:
    """The last place up to `cut` where `text` can end a phrase without parting an amount, such as "$5" from "million".

    `following` is a guess at what comes next. Only if it ends the clause is an amount at the end of `text` complete.
    """
    spans = list(_spans(text + following, lang))
    if not CLAUSE_END.match(following):
        end = len(text.rstrip())
        spans += [(start, len(text) + 1) for start, stop in _spans(text, lang) if stop >= end]
    for start, stop in sorted(spans, reverse=True):
        if start < cut < stop:
            cut = len(text[:start].rstrip())
    return cut


def _spans(text: str, lang: str) -> Iterator[tuple[int, int]]:
    """Where the things lie that must be read in one piece. The commonest, the pronoun "I", need not be."""
    text = text.translate(_PLAIN_FORMS)
    for reader in _readers(spoken(lang)):
        for match in reader.pattern.finditer(text):
            start, stop = match.span()
            # An operator holds on to the numbers on its two sides.
            if text[start - 1 : start].isdigit():
                start -= 1
            if text[stop : stop + 1].isdigit():
                stop += 1
            if match.group() != "I":
                yield start, stop
        if beginning := reader.unfinished.search(text, max(0, len(text) - _LOOK_BACK_CHARACTERS)):
            yield beginning.span()


def _plain(text: str) -> str:
    """`text` with one way to write each sign."""
    text = text.translate(_PLAIN_FORMS)
    for pattern in (_LIGATURES, _WIDE_MARK_IN_NUMBER):
        text = pattern.sub(lambda match: unicodedata.normalize("NFKC", match.group()), text)
    return _SPACED_DEGREES.sub(r"\1°", _NO_CENTS.sub("", text))


def _said_in_place(reader: _Reader, match: re.Match[str]) -> str:
    """The words, with a space wherever they would run into their neighbours."""
    said = reader.say(match)
    if said == match.group():
        return said
    before = match.string[max(0, match.start() - 1) : match.start()]
    after = match.string[match.end() : match.end() + 1]
    if before.isalnum() and not is_unspaced(before):
        said = " " + said.lstrip()
    if after.isspace():
        said = said.rstrip()
    return said.lstrip() if before.isspace() else said


def _spell_numbers(text: str, lang: str) -> str:
    wording = wording_for(lang)
    mark = decimal_mark(lang)

    def one_by_one(digits: str) -> str:
        return " ".join(spell(int(digit), lang) or digit for digit in digits)

    def whole_number(digits: str) -> str:
        is_code = len(digits) > MAX_COUNTED_DIGITS or int(digits[0]) == 0
        return one_by_one(digits) if is_code else spell(int(digits), lang) or digits

    def number(match: re.Match[str]) -> str:
        whole, *others = re.split("[.,]", match["digits"])
        if match["year_mark"] and is_unspaced(match["year_mark"]) and len(match["digits"]) == len(whole) == 4:
            return one_by_one(whole)
        if len(others) == 1 and mark in match["digits"]:
            value = Decimal(f"{whole}.{others[0]}")
            in_words = spell(value, lang) if value != int(value) and len(match["digits"]) < 15 else None
            return in_words or wording.joined("dot", whole_number(whole), one_by_one(others[0]))
        joint = f" {wording.signs['dot']} " if "." in match["digits"] else ", "
        return joint.join(map(whole_number, [whole, *others]))

    last_year = rf"\s?{re.escape(wording.signs['range'])}\s?\d{{4}}"
    year_mark = rf"(?=(?:{last_year})?\s?(?P<year_mark>{any_of(wording.year_marks)}))?"
    text = re.sub(r"(?<=\d)[-–/ ](?=\d)", ", ", text)  # or the Chinese for 10-5 would be that for 15
    text = re.sub(rf"(?P<digits>\d+(?:[.,]\d+)*){year_mark}", number, text)
    # espeak-ng has no sound for CLDR's Chinese zero.
    return _SPACE_BESIDE_HAN.sub("", text.replace("〇", "零").replace("\u200b", ""))
