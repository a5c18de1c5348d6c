"""Finds the amounts in a text: each number with its sign, fraction, power, scale and unit."""

import re
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache

from edge_runtime.amounts.amount import CLOCK, ROUND_NUMBERS, Amount
from edge_runtime.amounts.lexicon import lexicon
from edge_runtime.amounts.numbers import Number, numbers_in
from edge_runtime.amounts.phrases import Phrases, plain
from edge_runtime.amounts.times import time_at
from edge_runtime.text.numerals import MINUS_SIGNS
from edge_runtime.text.units import UNSPACED

CALENDAR_UNITS = frozenset(f"duration-{name}" for name in ("hour", "day", "week", "month", "year"))
_LETTER = rf"[^\W\d_{UNSPACED}\uac00-\ud7a3]"
_AFTER_NAME = re.compile(rf"(?:{_LETTER}[-‐]?|\d[/:])$")  # A4, COVID-19, 4/1/2027
_BEFORE_NAME = re.compile(rf"{_LETTER}|[/:]\d|['’]s\b")  # 21st, 1990s
_SIGN_APART = re.compile(rf"[\s(]?[{re.escape(MINUS_SIGNS)}]")
_WORD = re.compile(r"[^\W\d_]+")
_RANGE_GAP = re.compile(r" ?(?:[-–~/]|[^\W\d_]{1,5}) ?")
_USUAL_DENOMINATORS = (2, 3, 4, 5, 6, 8, 10, 16, 32)  # 9/11 and 24/7 are no fractions
_UNIT_LETTERS = frozenset("ghlmstLVW")
_MAX_EXPONENT = 99
_MAX_SCALES = 5
_MAX_JOINING_CHARACTERS = 24


@lru_cache(256)
def amounts_in(text: str, lang: str) -> tuple[Amount, ...]:
    """From left to right."""
    return tuple(_with_ranges(_Reader(text, lang).read(), text))


def could_go_on(amount: Amount, text: str, lang: str) -> bool:
    """Whether more words could change an amount, as "seven" does after "forty" and "hour" after "miles per"."""
    if len(text) - amount.stop > _MAX_JOINING_CHARACTERS:
        return False
    return set(plain(text[amount.stop :]).split()) <= lexicon(lang).joining_words


class _Reader:
    """Reads one text. `_at` is the end of what has been read."""

    def __init__(self, text: str, lang: str) -> None:
        self._text = text
        self._plain = plain(text)
        self._words = lexicon(lang)
        self._numbers: dict[int, Number] = {}
        for number in numbers_in(text, lang):
            self._numbers.setdefault(number.start, number)
        cues = self._words.table.get("cues", {})
        self._cued_units = {unit for unit, starts in cues.items() if any(f" {s}" in f" {self._plain}" for s in starts)}
        self._at = 0

    def read(self) -> list[Amount]:
        amounts: list[Amount] = []
        for start in sorted({*self._numbers, *self._fraction_starts()}):
            previous_stop = amounts[-1].stop if amounts else 0
            if start < previous_stop:
                continue
            number = self._numbers.get(start)
            time = number and time_at(self._plain, number, self._numbers, self._words)
            if time and amounts and time.start < previous_stop:
                amounts.pop()  # the "half" of "half past three"
            follows_amount = bool(amounts) and self._plain[previous_stop:start] == " "
            amount = time or self._measure(start, previous_stop)
            if follows_amount and not (time or amount.digits or amounts[-1].digits or amounts[-1].units):
                amounts[-1:] = _side_by_side(amounts[-1], amount)
            else:
                amounts.append(amount)
        return amounts

    def _fraction_starts(self) -> list[int]:
        starts = (word.start() for word in _WORD.finditer(self._plain))
        return [start for start in starts if self._words.denominators.after(self._plain, start)]

    def _measure(self, start: int, previous_stop: int) -> Amount:
        """Any amount but a time. It may begin before `start`, but not before `previous_stop`."""
        amount = self._with_scale_and_unit(self._figure(start), previous_stop)
        if not amount.digits:
            amount = self._with_article(amount, previous_stop)
        return self._with_sign(amount, previous_stop)

    def _figure(self, start: int) -> Amount:
        self._at = start
        number = self._numbers.get(start)
        if (fraction := self._fraction()) is not None:
            has_numerator = number or self._words.articles.before(self._plain, start)
            is_share = has_numerator and self._is_share(fraction)
            return Amount(start, self._at, fraction, fraction, is_loose=not is_share)
        assert number
        self._at = number.stop
        if (exponent := self._exponent(number.value)) is not None:
            power = number.value**exponent
            return Amount(start, self._at, power, power, digits=f"{number.value}^{exponent}")
        figure = number.value + self._added_fraction()
        amount = Amount(start, self._at, figure, figure)
        if self._at > number.stop:
            return amount
        if number.is_spelt:
            return replace(amount, spelt_span=(start, number.stop), is_loose=not number.is_certain)
        return replace(amount, digits=self._text[start : number.stop])

    def _with_scale_and_unit(self, amount: Amount, previous_stop: int) -> Amount:
        currency = self._words.currencies.before(self._plain, amount.start)
        if currency and currency[1] >= previous_stop:
            value = self._scaled(amount.figure, is_money=True)
            return replace(amount, start=currency[1], stop=self._at, value=value, units=(currency[0],), is_loose=False)
        value = self._scaled(amount.figure, is_money=False)
        is_scaled = self._at > amount.stop
        units = self._units(is_whole_hour=value.denominator == 1 and 0 <= value <= 24)
        if units and not is_scaled and (half := self._added_fraction()):  # "an hour and a half"
            return Amount(amount.start, self._at, value + half, value + half, units=units[:1])
        if amount.digits:
            is_loose = self._is_in_name(amount.start, amount.digits)
        elif amount.spelt_span:  # "one of them", "one day"
            is_loose = amount.is_loose or (value <= 1 and CALENDAR_UNITS.issuperset(units))
        else:
            is_loose = amount.is_loose and not (units or is_scaled)
        return replace(amount, stop=self._at, value=value, units=units, is_loose=is_loose)

    def _with_article(self, amount: Amount, previous_stop: int) -> Amount:
        """The "a" belongs to "a hundred" and "a third". Without it, as in "several hundred", there is no figure."""
        scale = self._words.scales.after(self._plain, amount.start)
        is_one_part = amount.figure.numerator == 1 and self._words.denominators.after(self._plain, amount.start)
        article = self._words.articles.before(self._plain, amount.start)
        if (scale or is_one_part) and article and article[1] >= previous_stop:
            span = amount.spelt_span and (article[1], amount.spelt_span[1])
            return replace(amount, start=article[1], spelt_span=span)
        is_bare_scale = (
            amount.figure in ROUND_NUMBERS and amount.spelt_span and " " not in self._plain[slice(*amount.spelt_span)]
        )
        return replace(amount, is_loose=True) if is_bare_scale else amount

    def _take(self, phrases: Phrases[bool]) -> bool:
        found = phrases.after(self._plain, self._at)
        self._at = found[1] if found else self._at
        return bool(found)

    def _number_here(self) -> Number | None:
        return self._numbers.get(self._at + self._plain.startswith(" ", self._at))

    def _fraction(self) -> Fraction | None:
        """Reads "two thirds", "a quarter" or "half"."""
        number = self._number_here()
        article = self._words.articles.after(self._plain, self._at)
        starts = [(Fraction(1), self._at)]
        starts += [(Fraction(1), article[1])] if article else []
        starts += [(number.value, number.stop)] if number and number.is_spelt else []
        for numerator, at in starts:
            found = self._words.denominators.after(self._plain, at)
            if found and 0 < numerator < found[0]:
                self._at = found[1]
                return numerator / found[0]
        return None

    def _added_fraction(self) -> Fraction:
        """Reads "and a half", if it is there."""
        start = self._at
        if self._take(self._words.and_a_half):
            return Fraction(1, 2)
        if self._take(self._words.ands) and (fraction := self._fraction()):
            return fraction
        self._at = start
        return Fraction(0)

    def _exponent(self, base: Fraction) -> int | None:
        """Reads "to the power of minus six", if it is there."""
        start = self._at
        if base > 0 and base.denominator == 1 and self._take(self._words.powers):
            minus = self._words.is_minus.after(self._plain, self._at)
            self._at = minus[1] if minus else self._at
            exponent = self._number_here()
            if exponent and exponent.value.denominator == 1 and abs(exponent.value) <= _MAX_EXPONENT:
                self._at = exponent.stop
                return int(-exponent.value if minus else exponent.value)
        self._at = start
        return None

    def _scaled(self, figure: Fraction, *, is_money: bool) -> Fraction:
        """Reads the "million" of "3 million", and any smaller parts, as in 3亿5000万."""
        scale = self._scale(figure)
        if not scale and is_money and (short := self._words.money_scales.after(self._plain, self._at)):
            scale, self._at = short
        if not scale:
            return figure
        value = (figure + self._added_fraction()) * scale
        for _ in range(_MAX_SCALES):
            start, part = self._at, self._number_here()
            # In "by 2 million 300 times", the digits begin an amount of their own.
            if not part or not (part.is_spelt or part.start == start):
                break
            self._at = part.stop
            smaller = self._scale(part.value) or Fraction(1)
            if not 0 < part.value * smaller < scale:
                self._at = start
                break
            value += part.value * smaller
            scale = smaller
        return value

    def _scale(self, figure: Fraction) -> Fraction | None:
        """A word such as "million". "Two thousand and three thousand" is not 2,003 thousands."""
        starts = [self._at]
        if figure < 1 and (linker := self._words.linkers.after(self._plain, self._at)):
            starts.append(linker[1])
        for start in starts:
            found = self._words.scales.after(self._plain, start)
            if found and figure < found[0] and not self._is_unit_instead(start, found[1]):
                self._at = found[1]
                return found[0]
        return None

    def _is_unit_instead(self, start: int, stop: int) -> bool:
        """Whether what looks like a scale is a unit: 千克 is a kilogram, and French "milles" are miles."""
        unit = self._words.units.after(self._plain, start)
        name = self._plain[start : unit[1]].strip() if unit and unit[1] >= stop else ""
        return name in self._words.units.meanings and name not in self._words.scales.meanings

    def _units(self, *, is_whole_hour: bool) -> tuple[str, ...]:
        words, start = self._words, self._at
        found = words.units.after(self._plain, start)
        if not found and (linker := words.linkers.after(self._plain, start)):
            # "5 a day" is a rate, where "half a day" is a length of time.
            is_rate = words.articles.after(self._plain, start) and not words.denominators.before(self._plain, start)
            found = None if is_rate else words.units.after(self._plain, linker[1])
        if not found:
            return ()
        units, stop = found
        if len(self._plain[start:stop].split()[-1]) == 1 and not self._is_unit_letter(start, stop):
            return ()
        self._at = stop
        units = tuple(unit for unit in units if unit in self._cued_units) or units
        return (*units, CLOCK) if is_whole_hour and words.clock_after.after(self._plain, start) else units

    def _is_unit_letter(self, start: int, stop: int) -> bool:
        """Unlike those of 5G, 1990s, "5m people" and "2 de l'Utah"."""
        name = self._text[start:stop]
        if not (name[-1].isascii() and name[-1].isalpha()):
            return True
        goes_on = self._text.startswith(("'", "’", "-"), stop)
        return name.strip() in _UNIT_LETTERS and name not in ("m", "s") and not goes_on

    def _is_share(self, fraction: Fraction) -> bool:
        """Unlike "a third time" and "for three quarters". "Half of them" has too many right translations."""
        if self._words.ofs.after(self._plain, self._at):
            return fraction != Fraction(1, 2)
        return fraction.numerator > 1 and fraction.denominator != 4

    def _is_in_name(self, start: int, digits: str) -> bool:
        if "/" in digits:
            numerator, denominator = map(int, digits.split()[-1].lstrip(f"+{MINUS_SIGNS}").split("/"))
            if denominator not in _USUAL_DENOMINATORS or numerator >= denominator:
                return True
        before = self._text[max(0, start - 2) : start]
        return bool(_AFTER_NAME.search(before) or _BEFORE_NAME.match(self._text, self._at))

    def _with_sign(self, amount: Amount, previous_stop: int) -> Amount:
        """Reads a sign that stands apart from the digits, as in "minus 5", "-$5" and "5 below zero"."""
        start = amount.start if self._take(self._words.below_zero) else self._minus_before(amount.start, previous_stop)
        if start is None or amount.value <= 0:
            return amount
        digits = amount.digits and f"-{amount.digits}"
        return replace(amount, start=start, stop=self._at, value=-amount.value, figure=-amount.figure, digits=digits)

    def _minus_before(self, start: int, previous_stop: int) -> int | None:
        word = self._words.is_minus.before(self._plain, start)
        if word and word[0]:
            at = word[1]
        elif _SIGN_APART.fullmatch(self._text, max(0, start - 2), start):
            at = start - 1
        else:
            return None
        is_subtraction = previous_stop and at <= previous_stop + 1
        return None if is_subtraction else at


def _side_by_side(first: Amount, second: Amount) -> list[Amount]:
    """Two numbers in words are a year, as in "nineteen eighty-four". Or they are a time, a code or a price."""
    if second.is_loose and second.units:
        return [first, second]  # "five a day"
    if first.value in range(13, 21) and second.value in range(10, 100) and not second.units:
        year = first.value * 100 + second.value
        return [Amount(first.start, second.stop, year, year, spelt_span=(first.start, second.stop))]
    return [replace(first, is_loose=True), replace(second, is_loose=True)]


def _with_ranges(amounts: list[Amount], text: str) -> list[Amount]:
    for at in range(len(amounts) - 1):
        first, second = amounts[at : at + 2]
        if _RANGE_GAP.fullmatch(text, first.stop, second.start):
            lent = None
            if second.is_time:
                lent = first.value + second.value - second.figure
            elif second.is_scaled and second.figure and not first.is_scaled:
                lent = first.value * second.value / second.figure
            amounts[at] = replace(first, range_value=lent, range_units=second.units)
            amounts[at + 1] = replace(second, range_units=first.units)
    return amounts
