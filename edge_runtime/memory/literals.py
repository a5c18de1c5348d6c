"""What must survive translation though no glossary lists it: addresses, and amounts."""

import re
from decimal import Decimal

from edge_runtime.languages import ENGLISH, spoken
from edge_runtime.memory.glossary import Match, Term
from edge_runtime.text.units import UNSPACED

_PART = r"[A-Za-z0-9][A-Za-z0-9_+-]{0,62}"
_ADDRESS = re.compile(
    rf"(?<![A-Za-z0-9_.@+-])(?:https?://)?(?:{_PART}[.@]){{1,8}}(?:com|org|net|edu|gov|io|info|ai|de|fr|es|cn|uk|eu)"
    rf"(?![A-Za-z0-9])(?:/[^\s{UNSPACED}]{{0,200}}[A-Za-z0-9/])?"
)
# Small numbers may rightly be spelt out, and a time may change its clock.
_NUMBER = re.compile(
    r"(?<![\w.,:])(?:\d{1,3}(?:[.,]\d{3})+(?:[.,]\d{1,2})?|\d+[.,]\d+|\d{3,12})(?![\w:]|[.,]\d| ?[ap]\.?m\b)"
)
_MYRIADS = re.compile(r"(?<![\d.])(\d{1,8}(?:\.\d{1,4})?) ?(万亿|萬億|[千百]?[万萬亿億])(?![\d一二三四五六七八九])")
_FACTORS = {"百": 10**2, "千": 10**3, "万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8}
_SCALES = {"trillion": 10**12, "billion": 10**9, "million": 10**6}
_COUNT_IN_MYRIADS = ("zh", "yue", "ja", "ko")


def literals(text: str, source: str, target: str) -> list[Match]:
    found = [Match(*match.span(), Term(match[0], (match[0],))) for match in _ADDRESS.finditer(text)]
    if spoken(source) in _COUNT_IN_MYRIADS and target == ENGLISH:
        found += [
            Match(*match.span(), Term(match[0], _in_english(*match.groups()))) for match in _MYRIADS.finditer(text)
        ]
    elif not {spoken(source), spoken(target)} & set(_COUNT_IN_MYRIADS):
        found += [Match(*match.span(), Term(match[0], _spellings(match[0]))) for match in _NUMBER.finditer(text)]
    return found


def _spellings(number: str) -> tuple[str, ...]:
    swapped = number.translate(str.maketrans(".,", ",."))
    ungrouped = (re.sub(r"[.,](?=\d{3}\b)", " ", form) for form in (number, swapped))  # a term's spaces are optional
    grouped = (f"{int(number):,}".replace(",", mark) for mark in ",. ") if number.isdigit() else ()
    return tuple(dict.fromkeys((number, swapped, *ungrouped, *grouped)))


def _in_english(digits: str, unit: str) -> tuple[str, ...]:
    amount = Decimal(digits)
    for character in unit:
        amount *= _FACTORS[character]
    scaled = [f"{(amount / size).normalize():f} {name}" for name, size in _SCALES.items() if amount >= size]
    return (*scaled, f"{amount.normalize():,f}")
