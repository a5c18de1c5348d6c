"""Writes an amount in another language, in digits, which is the form that a model copies best."""

import re
from decimal import Decimal
from fractions import Fraction

from babel.numbers import format_compact_decimal, format_decimal

from edge_runtime.amounts.amount import Amount
from edge_runtime.amounts.lexicon import CURRENCY_SIGNS, lexicon, unit_form
from edge_runtime.text.numerals import VULGAR_FRACTIONS, decimal_mark, locale_of

_MIN_GROUPED, _MAX_GROUPED = 10_000, 10**15
_MIN_SCALED = 1_000_000
_MAX_SCALED_DECIMALS = 2
_MAX_DECIMALS = 12
_SAME_EVERYWHERE = re.compile(rf"[^.,٫٬'’{VULGAR_FRACTIONS}/⁄]+")  # 47, 007, 10³
_NUMBER_FIRST = re.compile(r"-?\d")  # a scale that stands before its number is not read
_GROUP = re.compile(r"[.,]\d{3}")
_YEARS = range(1000, 2200)


def written(amount: Amount, lang: str) -> str:
    if amount.is_time:
        hours, minutes = divmod(round(amount.value * 60), 60)
        return f"{hours}:{minutes:02}"
    number = _number(amount, lang)
    is_date = amount.units == ("duration-year",) and amount.value in _YEARS  # 2021年, 2021 года
    if not amount.units or is_date:
        return number
    words = lexicon(lang)
    unit = amount.units[0]
    names = words.table.get("units", {}).get(unit)
    if unit in CURRENCY_SIGNS and not names:
        return f"{number} {CURRENCY_SIGNS[unit]}"
    if names and (unit in CURRENCY_SIGNS or abs(amount.value) != 1):
        form = f"{{}} {names[0]}"
    else:
        form = unit_form(unit, _count(amount.value), lang)
    linker = words.table.get("linkers", [""])[0]
    if linker and number[-1].isalpha() and not form.startswith(f"{{}} {linker} "):  # "3 millions de tonnes"
        number += f" {linker}"
    return form.replace("{}", number)


def _count(value: Fraction) -> int | float:
    """A number that takes the same plural."""
    size = abs(value)
    if size >= _MIN_SCALED:
        return _MIN_SCALED
    return int(size) if size.denominator == 1 else int(size) + 0.5


def _number(amount: Amount, lang: str) -> str:
    value = amount.value
    if not amount.is_scaled and _SAME_EVERYWHERE.fullmatch(amount.digits):
        return amount.digits
    is_share = abs(value) < 1 and not amount.units and not re.search(r"[.,]", amount.digits)
    if value.denominator > 1 and ((is_share and not amount.spelt_span) or 10**_MAX_DECIMALS % value.denominator):
        return _fraction(amount)
    is_grouped = abs(value) >= _MIN_GROUPED or bool(_GROUP.search(amount.digits))
    # A price keeps its last zero.
    last_zero = "0" if not amount.is_scaled and re.search(r"[.,][1-9]0$", amount.digits) else ""
    return re.sub(r"\s", " ", _in_decimals(value, lang, is_grouped=is_grouped)) + last_zero


def _in_decimals(value: Fraction, lang: str, *, is_grouped: bool) -> str:
    decimal, locale = Decimal(value.numerator) / value.denominator, locale_of(lang)
    if not is_grouped or abs(value) >= _MAX_GROUPED:
        return f"{decimal:f}".replace(".", decimal_mark(lang))
    if abs(value) >= _MIN_SCALED and _has_few_digits(value):
        short = format_compact_decimal(decimal, format_type="long", locale=locale, fraction_digits=6)
        if _NUMBER_FIRST.match(short):
            return short
    return format_decimal(decimal, locale=locale, decimal_quantization=False)


def _has_few_digits(value: Fraction) -> bool:
    """3,500,000 is better as 3.5 million, and 3,512,345 is not."""
    scale = 1000 ** ((len(str(abs(int(value)))) - 1) // 3)
    return bool((value * 10**_MAX_SCALED_DECIMALS / scale).denominator == 1)


def _fraction(amount: Amount) -> str:
    if amount.digits and not amount.is_scaled and amount.digits[-1] not in VULGAR_FRACTIONS:
        return amount.digits
    whole, rest = divmod(abs(amount.value), 1)
    sign = "-" if amount.value < 0 else ""
    return f"{sign}{whole} {rest}" if whole else f"{sign}{rest}"
