"""Reads a time of day: 15:30, 3 p.m., half past three, 15 h 30, ora 15."""

import re
from collections.abc import Mapping
from fractions import Fraction

from edge_runtime.amounts.amount import CLOCK, Amount
from edge_runtime.amounts.lexicon import Lexicon
from edge_runtime.amounts.numbers import Number

_HOURS_AND_MINUTES = re.compile(r"(?<![\d:])([01]?\d|2[0-4])([:.,]|h)([0-5]\d)(?![:.,]?\d)")
_MERIDIEM = re.compile(r" ?([ap])(?:\. ?m\b(?:\.(?=\s*[^\W\d]|[,;:)]))?|m\b)")
_LAST_NIGHT_HOUR = 5


def time_at(text: str, number: Number, numbers: Mapping[int, Number], words: Lexicon) -> Amount | None:
    """The time that begins with `number`, if one does. `text` is plain, and `numbers` are its numbers by start."""
    start, stop, hours = number.start, number.stop, number.value
    is_time = False
    minutes: Fraction | None = None
    if written := _HOURS_AND_MINUTES.match(text, start):
        hours, minutes, stop = Fraction(written[1]), Fraction(written[3]), written.end()
        is_time = written[2] in ":h"
    elif hours.denominator != 1 or not 0 <= hours <= 24:
        return None
    elif before := words.minutes_to_hour.before(text, start):
        minutes, start = Fraction(before[0]), before[1]
        is_time = True

    other_units: tuple[str, ...] = ()
    if after := words.clock_after.after(text, stop):
        unit = words.units.after(text, stop)
        other_units = unit[0] if unit else ()  # "3 heures" may as well be three hours
        if other_units and written and not is_time:
            return None
        stop = after[1]
        is_time = True
    if minutes is None and (after or number.is_spelt):
        following = numbers.get(stop + 1) if text.startswith(" ", stop) else None
        if following and following.value.denominator == 1 and 0 <= following.value < 60 and following.is_certain:
            minutes, stop = following.value, following.stop
    # "A las 5" and "3 heures" need minutes or a part of the day as well, to be a time for sure.
    is_vague = bool(other_units) or not is_time
    is_time |= bool(words.clock_before.before(text, start))

    period = ""
    if (meridiem := _MERIDIEM.match(text, stop)) and meridiem[0].strip() not in words.table.get("not_units", ()):
        period, stop = "late" if meridiem[1] == "p" else "early", meridiem.end()
    elif not is_time:
        return None
    elif named := words.periods.after(text, stop):
        period, stop = named
    elif named := words.periods.before(text, start):
        period = named[0]

    if is_vague and minutes is None and not period:
        return None
    past = (minutes or Fraction(0)) / 60
    value = (_hour_of_day(hours, period) + past) % 24
    return Amount(start, stop, value, hours + past, units=(CLOCK,), has_period=bool(period))


def _hour_of_day(hours: Fraction, period: str) -> Fraction:
    if not period or hours > 12:
        return hours
    is_late = period == "late" or (period == "night" and _LAST_NIGHT_HOUR < hours < 12)
    return hours % 12 + 12 if is_late else hours % 12
