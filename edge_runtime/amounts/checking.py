"""Compares the amounts of a translation with those of its source."""

import re
from fractions import Fraction

from edge_runtime.amounts.amount import CLOCK, Amount, Comparison
from edge_runtime.amounts.lexicon import lexicon
from edge_runtime.amounts.reading import CALENDAR_UNITS, amounts_in
from edge_runtime.text.numerals import decimal_mark

_MAX_SMALL = 12
_MAX_DATE_PART = 59
_RECENT_YEARS = range(1900, 2100)
_COMMA_AND_THREE_DIGITS = re.compile(r"[1-9]\d{0,2},\d{3}")


def is_slight(amount: Amount, source_lang: str, target_lang: str) -> bool:
    """Whether a right translation may well say it in a way that is not recognised, as "a pair of" says "two".

    Where the words of a language are only partly known, any number that could be part of a date or a time is so.
    """
    if amount.is_time or amount.value < 0 or not {CLOCK, *CALENDAR_UNITS}.issuperset(amount.units):
        return False
    if amount.value.denominator > 1:
        return bool(amount.units) and amount.value < 1 and not amount.digits  # "half an hour" is 30 minutes
    if _is_lenient(source_lang, target_lang):
        return amount.value <= _MAX_DATE_PART
    return amount.value <= _MAX_SMALL and not amount.digits


def _is_lenient(source_lang: str, target_lang: str) -> bool:
    return not (lexicon(source_lang).is_thorough and lexicon(target_lang).is_thorough)


def compare(source: str, translation: str, source_lang: str, target_lang: str) -> Comparison:
    """Each amount of the translation stands for one of the source at most, so that repeats are counted."""
    wanted = sorted(amounts_in(source, source_lang), key=lambda amount: (amount.is_loose, not amount.units))
    unused = list(amounts_in(translation, target_lang))
    foreign = [amount for amount in unused if _has_foreign_marks(amount.digits, target_lang)]
    unused = [amount for amount in unused if amount not in foreign]
    is_lenient = _is_lenient(source_lang, target_lang)
    kept = {}
    for amount in wanted:
        values = _values(amount, source_lang)
        fitting = [other for other in unused if _keeps(other, amount, values, is_lenient=is_lenient)]
        if fitting:
            # The same unit comes before one that is only lent, and a number before a word that looks like one.
            kept[amount] = min(fitting, key=lambda other: (other.units != amount.units, other.is_loose))
            unused.remove(kept[amount])
    strays = [amount for amount in (*unused, *foreign) if not amount.is_loose]
    return Comparison(kept, sorted(strays, key=lambda amount: amount.start))


def _has_foreign_marks(digits: str, lang: str) -> bool:
    """2,735.98 in German text reads as a little under three."""
    marks = re.findall("[.,]", digits)
    return len(set(marks)) == 2 and marks[-1] != decimal_mark(lang)


def _values(amount: Amount, lang: str) -> set[Fraction]:
    """Every value that a right translation may have."""
    values = {amount.value}
    if amount.range_value is not None:
        values.add(amount.range_value)
    if CLOCK in amount.units and not amount.has_period and amount.value < 12:
        values.add(amount.value + 12)
    if decimal_mark(lang) == "," and _COMMA_AND_THREE_DIGITS.fullmatch(amount.digits):
        values.add(amount.value * 1000)  # Spanish is written both ways
    return values


def _keeps(found: Amount, wanted: Amount, values: set[Fraction], *, is_lenient: bool) -> bool:
    """If `is_lenient`, a word for a scale or a unit may have gone unrecognised on one side."""
    has_value = found.value in values or found.range_value in values
    if found.is_time and not wanted.units:
        has_value |= found.figure in values  # "at 7" may be "7 p.m."
    if is_lenient and not (found.is_scaled and wanted.is_scaled) and not (found.is_time or wanted.is_time):
        has_value |= found.figure == wanted.figure or _differ_by_a_scale(found, wanted)
    if not (has_value or _is_same_year(found, wanted) or _is_same_year(wanted, found)):
        return False
    if re.match(r"0\d{2}", wanted.digits):
        return found.digits == wanted.digits
    if not wanted.units:
        return True
    if not set(found.units or found.range_units).isdisjoint(wanted.units):
        return True
    # "Aged 20", "dreiwöchig" and "at six" need no unit.
    return not found.units and (is_lenient or {CLOCK, *CALENDAR_UNITS}.issuperset(wanted.units))


def _differ_by_a_scale(one: Amount, other: Amount) -> bool:
    """As 500,000 does from a 500 whose word for "thousand" was not recognised."""
    small, large = sorted((one, other), key=lambda amount: abs(amount.value))
    is_bare = not (small.is_scaled or small.units)
    return is_bare and any(small.value * scale == large.value for scale in (10**3, 10**6, 10**9))


def _is_same_year(long: Amount, short: Amount) -> bool:
    """As in "the 1980s" and "les années 80"."""
    is_year = len(long.digits) == 4 and long.value in _RECENT_YEARS and not long.units
    return is_year and long.is_loose and short.digits == long.digits[2:]
