"""A language's words for amounts, from CLDR and from `words.toml`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

from babel.numbers import format_decimal, get_currency_name
from babel.units import format_unit

from edge_runtime.amounts.phrases import Phrases, plain
from edge_runtime.data import read_toml
from edge_runtime.languages import ENGLISH, spoken
from edge_runtime.text.numerals import locale_of

_UNITS_BY_KIND = {
    "mass": "microgram milligram gram kilogram tonne ounce pound",
    "length": "nanometer micrometer millimeter centimeter meter kilometer inch foot yard mile nautical-mile",
    "area": "square-meter square-kilometer square-foot square-mile hectare acre",
    "volume": "milliliter liter cubic-meter gallon pint",
    "duration": "nanosecond microsecond millisecond second minute hour day week month year",
    "speed": "kilometer-per-hour mile-per-hour meter-per-second",
    "temperature": "generic celsius fahrenheit",
    "digital": "kilobyte megabyte gigabyte terabyte megabit gigabit",
    "power": "watt kilowatt megawatt gigawatt",
    "energy": "kilowatt-hour",
    "electric": "volt ampere milliampere",
    "frequency": "hertz kilohertz megahertz gigahertz",
    "concentr": "percent",
}
UNITS = [f"{kind}-{name}" for kind, names in _UNITS_BY_KIND.items() for name in names.split()]
CURRENCY_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹", "CHF": "CHF"}
_PLURAL_EXAMPLES = (1, 2, 3, 5, 21, 100, 1_000_000, 0.5, 6.5)  # between them they take every form that a language has
_ANY_ENDING = r"[^\W\d_]{1,3}"


@cache
def _tables() -> dict[str, Any]:
    return read_toml(Path(__file__).with_name("words.toml"))


def unit_form(unit: str, count: int | float, lang: str, length: Any = "long") -> str:
    """The unit as it is written with this count, with {} in place of the number."""
    locale = locale_of(lang)
    form = format_unit(count, unit, length, locale=locale).replace(format_decimal(count, locale=locale), "{}")
    return re.sub(r"\s", " ", form)


class Lexicon:
    """Get one from `lexicon`, since it takes some milliseconds to build."""

    def __init__(self, lang: str) -> None:
        self.lang = lang
        self.table: dict[str, Any] = _tables().get(spoken(lang), {})
        self.is_thorough = "units" in self.table  # if not, a word that is not found may only be inflected
        endings = self.table.get("endings", _ANY_ENDING)

        self.linkers = self._phrases("linkers")
        self.articles = self._phrases("articles")
        self.ands = self._phrases("and")
        self.ofs = self._phrases("of")
        self.and_a_half = self._phrases("and_a_half")
        self.powers = self._phrases("power")
        self.below_zero = self._phrases("below_zero")
        self.is_minus = Phrases(
            dict.fromkeys(self.table.get("minus", ()), True) | dict.fromkeys(self.table.get("not_minus", ()), False)
        )
        compound_ending = r"[^\W\d_]+" if self.table.get("compounds") else ""
        self.denominators: Phrases[int] = Phrases(self.table.get("fractions", {}), compound_ending)
        self.scales = Phrases(dict(self._cldr_scales()) | self.values("scales"), endings)
        self.money_scales = Phrases(self.values("money_scales"))

        self.clock_before = self._phrases("clock_before")
        self.clock_after = self._phrases("clock_after")
        self.minutes_to_hour: Phrases[int] = Phrases(self.table.get("minutes_to_hour", {}))
        self.periods = Phrases(self._periods())

        names: dict[str, list[str]] = defaultdict(list)
        for name, unit in self._unit_names():
            if unit not in names[plain(name)]:
                names[plain(name)].append(unit)
        for name in self.table.get("not_units", ()):
            names.pop(name, None)
        self.units = Phrases({name: tuple(units) for name, units in names.items()}, endings)
        signs = {sign: code for code, sign in CURRENCY_SIGNS.items()}
        self.currencies = Phrases(signs | {code: code for code in CURRENCY_SIGNS} | {"US$": "USD"})

        # The words with which an amount can go on and still not be complete.
        parts = (self.linkers, self.articles, self.ands, self.powers, self.below_zero, self.periods, self.units)
        starts = {word for part in parts for phrase in part.meanings for word in phrase.split()[:-1]}
        whole = (self.linkers, self.articles, self.ands, self.powers)
        self.joining_words = starts | {word for part in whole for phrase in part.meanings for word in phrase.split()}
        self.joining_words |= {word for phrase in self.minutes_to_hour.meanings for word in phrase.split()}
        self.joining_words |= set(self.table.get("decimal_words", ()))

    def values(self, key: str) -> dict[str, Fraction]:
        return {word: Fraction(value) for word, value in self.table.get(key, {}).items()}

    def _phrases(self, key: str) -> Phrases[bool]:
        return Phrases(dict.fromkeys(self.table.get(key, ()), True))

    def _cldr_scales(self) -> Iterator[tuple[str, Fraction]]:
        """CLDR writes 12 million as "00 million", under the key 10000000."""
        for by_plural in locale_of(self.lang).compact_decimal_formats.values():
            for by_size in by_plural.values():
                for size, form in by_size.items():
                    parts = re.fullmatch(r"(0+)\s?([^0]+)", form.pattern.replace("'", ""))
                    # The M of 5M could as well be metres.
                    if parts and (len(parts[2]) > 1 or not parts[2].isascii()):
                        scale = Fraction(int(size), 10 ** (len(parts[1]) - 1))
                        yield parts[2].removesuffix("."), scale

    def _periods(self) -> dict[str, str]:
        """Each name for a part of the day, and whether it is "early", "late" or "night"."""
        periods: dict[str, str] = {}
        for key, name in locale_of(self.lang).day_periods["format"]["wide"].items():
            if key.startswith(("pm", "afternoon", "evening")):
                periods[name] = "late"
            elif key.startswith(("am", "morning")):
                periods[name] = "early"
            elif key.startswith("night"):
                periods.setdefault(name, "night")  # French has "du matin" for both
        return periods

    def _unit_names(self) -> Iterator[tuple[str, str]]:
        for unit in UNITS:
            forms = {unit_form(unit, count, self.lang) for count in _PLURAL_EXAMPLES}
            forms |= {unit_form(unit, 2, lang, "short") for lang in (self.lang, ENGLISH)}
            for form in forms:
                name = form.partition("{}")[2].strip().removesuffix(".")
                yield name, unit
                yield name.replace("°", "° ").strip(), unit
        for code, sign in CURRENCY_SIGNS.items():
            names = {get_currency_name(code, count, locale_of(self.lang)) for count in _PLURAL_EXAMPLES}
            yield from ((name, code) for name in (code, sign, *names))
        for unit, names in self.table.get("units", {}).items():
            yield from ((name, unit) for name in names)


@cache
def lexicon(lang: str) -> Lexicon:
    return Lexicon(lang)
