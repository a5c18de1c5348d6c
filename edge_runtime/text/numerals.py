"""Numbers as they are written in digits: finding them, reading their value, and spelling them in words."""

import re
import unicodedata
from decimal import Decimal
from fractions import Fraction
from functools import cache

from babel import Locale, localedata
from unicode_rbnf import FormatPurpose, RbnfEngine

from edge_runtime.languages import spoken

MINUS_SIGNS = "-−–"
VULGAR_FRACTIONS = "¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"
_GROUP_GAPS = "\u202f\u00a0\u2009'’٬"  # thin and no-break spaces, the Swiss apostrophe, the Arabic separator
_CLDR_CODES = {"tl": "fil", "jw": "jv"}
_MAX_SPELT = 10**15  # the rules compare floats, which are exact up to here


@cache
def locale_of(lang: str) -> Locale:
    """CLDR's data for one of our language codes. A language that CLDR lacks gets the neutral root."""
    code = _CLDR_CODES.get(lang, lang).replace("-", "_")
    return Locale.parse(code) if localedata.exists(code) else Locale("root")


def decimal_mark(lang: str) -> str:
    return str(locale_of(lang).number_symbols["latn"]["decimal"])


@cache
def number_pattern(lang: str) -> re.Pattern[str]:
    """Matches a written number, such as -1,234.5, 1.234,5, 1 000, 1½, 3/4 or 10³.

    It does not match inside a chain such as 1.2.3 or 4/1/2027. The hyphen of 5-10 or B-52 is no sign.
    Runs of over 30 digits are no numbers.
    """
    # A plain space groups digits where the comma cannot. Elsewhere "5 100" is two numbers, but "5 000" is one.
    space = " " if decimal_mark(lang) == "," else " (?=0)"
    digits = rf"""
        (?!0)\d{{1,3}} (?:,\d{{3}}){{1,9}} (?:\.\d{{1,30}})?
      | (?!0)\d{{1,2}} (?:,\d\d){{1,9}} ,\d{{3}} (?:\.\d{{1,30}})?  # India's lakhs
      | (?!0)\d{{1,3}} (?:\.\d{{3}}){{1,9}} (?:,\d{{1,30}})?
      | (?!0)\d{{1,3}} (?:(?:[{_GROUP_GAPS}]|\{space})\d{{3}}){{1,9}} (?:[.,٫]\d{{1,30}})?
      | \d{{1,30}} (?:[.,٫]\d{{1,30}})?
      | (?<![^\s(+{re.escape(MINUS_SIGNS)}$€£]) \.\d{{1,30}}
    """
    fraction = rf"[{VULGAR_FRACTIONS}] | \d{{1,3}}[/⁄](?!0)\d{{1,3}}"
    return re.compile(
        rf"""
        (?P<sign> (?<![0-9A-Za-zÀ-ɏͰ-ԯ%°)\]+{re.escape(MINUS_SIGNS)}]) (?<![\d%]\s) [+{re.escape(MINUS_SIGNS)}] )?
        (?<!\d) (?<!\d[.,])
        (?: (?<!\d/) (?:(?P<whole>\d{{1,30}}) (?:\s|(?=[{VULGAR_FRACTIONS}])))? (?P<fraction>{fraction}) (?!/\d)
          | (?P<digits>{digits}) (?P<power>⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]{{1,2}}|\^-?\d{{1,2}})?
        )
        (?![.,]?\d)
        """,
        re.VERBOSE,
    )


def read_digits(digits: str, lang: str) -> Decimal:
    """The value of the pattern's `digits`. The language settles only what is ambiguous: 1,234 and 1.234."""
    plain = re.sub(f"[ {_GROUP_GAPS}]", "", digits)
    *groups, last = re.split("[.,٫]", plain)
    if not groups:
        return Decimal(last)
    mark = plain[-len(last) - 1]
    if len(groups) > 1:
        is_decimal = plain.count(mark) == 1
    else:
        could_be_grouped = plain == digits and len(last) == 3 and 1 <= len(groups[0]) <= 3 and int(groups[0]) > 0
        is_decimal = not could_be_grouped or mark in (decimal_mark(lang), "٫")
    return Decimal(f"{''.join(groups)}.{last}" if is_decimal else "".join(groups) + last)


def read_fraction(fraction: str) -> tuple[int, int]:
    """The numerator and denominator of the pattern's `fraction`, not reduced."""
    numerator, denominator = re.split("[/⁄]", unicodedata.normalize("NFKC", fraction))
    return int(numerator), int(denominator)


def read_power(power: str) -> int:
    """The exponent in the pattern's `power`."""
    return int(unicodedata.normalize("NFKC", power).replace("−", "-").removeprefix("^"))


def read_number(written: str, lang: str) -> Fraction | None:
    """The exact value of a text that `number_pattern` matches whole, and None for any other."""
    match = number_pattern(lang).fullmatch(written)
    if match is None:
        return None
    if match["fraction"]:
        value = int(match["whole"] or 0) + Fraction(*read_fraction(match["fraction"]))
    else:
        value = Fraction(read_digits(match["digits"], lang))
    if match["power"] and value:
        value **= read_power(match["power"])
    return -value if match["sign"] not in (None, "+") else value


@cache
def _speller(lang: str) -> RbnfEngine | None:
    known = RbnfEngine.get_supported_languages()
    codes = (_CLDR_CODES.get(lang, lang).replace("-", "_"), spoken(lang))
    return next((RbnfEngine.for_language(code) for code in codes if code in known), None)


def spellings(number: int | Decimal, lang: str, purpose: FormatPurpose = FormatPurpose.CARDINAL) -> dict[str, str]:
    """`number` in words, in each gender and case, by the name of CLDR's rule set. The plain form comes first.

    It is empty if CLDR has no rules for the language or the purpose, or the number is too large.
    """
    speller = _speller(lang)
    if speller is None or not -_MAX_SPELT < number < _MAX_SPELT:
        return {}
    if not any(FormatPurpose.from_ruleset_name(name) == purpose for name in speller.rulesets):
        return {}
    result = speller.format_number(number, purpose, tolerance=0)
    return {result.text_ruleset: result.text} | result.text_by_ruleset


def spell(number: int | Decimal, lang: str, purpose: FormatPurpose = FormatPurpose.CARDINAL) -> str | None:
    """`number` in words, in its plain form; None where `spellings` has none."""
    return next(iter(spellings(number, lang, purpose).values()), None)
