"""The symbols of units, currencies and large numbers, and the names that CLDR gives them in a language."""

import re
from decimal import Decimal
from functools import cache
from typing import Literal

from babel.numbers import format_compact_decimal, format_currency
from babel.units import format_compound_unit, format_unit

from edge_runtime.text.numerals import locale_of
from edge_runtime.voice.wording import wording_for

# Symbols that are also common words, such as "in", "ha" and "s", are left to each language's wording.
_UNITS_BY_KIND = {
    "length": "km:kilometer m:meter cm:centimeter mm:millimeter µm:micrometer nm:nanometer ft:foot yd:yard",
    "area": "km²:square-kilometer km2:square-kilometer m²:square-meter m2:square-meter cm²:square-centimeter",
    "volume": "m³:cubic-meter m3:cubic-meter cm³:cubic-centimeter l:liter L:liter dl:deciliter dL:deciliter "
    "cl:centiliter ml:milliliter mL:milliliter",
    "mass": "t:tonne kg:kilogram g:gram mg:milligram µg:microgram mcg:microgram lb:pound oz:ounce",
    "duration": "h:hour min:minute ms:millisecond µs:microsecond ns:nanosecond",
    "speed": "km/h:kilometer-per-hour kph:kilometer-per-hour m/s:meter-per-second mph:mile-per-hour",
    "temperature": "°C:celsius °F:fahrenheit",
    "angle": "°:degree",
    "concentr": "%:percent ‰:permille mmol/l:millimole-per-liter mmol/L:millimole-per-liter",
    "pressure": "hPa:hectopascal kPa:kilopascal mbar:millibar mmHg:millimeter-ofhg",
    "power": "W:watt kW:kilowatt MW:megawatt GW:gigawatt",
    "energy": "kWh:kilowatt-hour kJ:kilojoule kcal:kilocalorie",
    "electric": "V:volt mA:milliampere Ω:ohm",
    "frequency": "Hz:hertz kHz:kilohertz MHz:megahertz GHz:gigahertz",
    "digital": "kB:kilobyte KB:kilobyte MB:megabyte GB:gigabyte TB:terabyte",
}
_CURRENCY_SIGNS = (
    "$:USD €:EUR £:GBP ¥:JPY ₹:INR ₩:KRW ₽:RUB ₺:TRY ₴:UAH ₪:ILS ₫:VND ฿:THB zł:PLN Kč:CZK "
    "US$:USD $US:USD A$:AUD AU$:AUD C$:CAD CA$:CAD NZ$:NZD HK$:HKD NT$:TWD S$:SGD R$:BRL RMB:CNY"
)
# Not all of ISO 4217, in which ALL, TOP, CUP and TRY are also words.
_CURRENCY_CODES = "USD EUR GBP JPY CNY CHF CAD AUD INR KRW RUB BRL MXN SEK NOK DKK PLN CZK HUF RON UAH HKD"
_PERIODS = ("second", "minute", "hour", "day", "week", "month", "year")
_PLURAL_SAMPLES = (Decimal(1), Decimal("1.5"), Decimal(2), Decimal(5), Decimal(20))  # one of each plural category
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?")
_IN_ANOTHER_SCRIPT = re.compile(r"[\u0370-\u052f\u0600-\u06ff/²³]{2,}")  # Greek, Cyrillic and Arabic
_COMMON_COUNT = Decimal(100)


def _pairs(table: str) -> list[list[str]]:
    return [entry.split(":") for entry in table.split()]


def _without_number(text: str) -> str:
    return " ".join(_NUMBER.sub("", text).replace("\u200f", "").split())


class Measures:
    """One language's `units` and `currencies` by symbol, and its `scales` with their powers of ten."""

    def __init__(self, lang: str) -> None:
        self._wording = wording_for(lang)
        self._locale = locale_of(lang)
        self.units = self._unit_symbols()
        self.currencies = dict(_pairs(_CURRENCY_SIGNS)) | {code: code for code in _CURRENCY_CODES.split()}
        self.periods = {self._bare_name(f"duration-{name}", "long"): f"duration-{name}" for name in _PERIODS}
        self.scales: dict[str, int] = {}
        self._scale_words: dict[int, dict[str, str]] = {}  # by power, then by plural category
        self._abbreviations = {short for short in self._wording.scales if short.isascii()}
        self._read_scales()

    def named(self, symbol: str, amount: str, count: Decimal) -> str:
        """`amount` with the name of a unit or currency, in the plural form that `count` takes."""
        if forms := self._wording.names.get(symbol):
            name = self._wording.inflected(forms, count)
            return name.format(amount) if "{}" in name else f"{amount} {name}"
        text = self._with_name(count, symbol)
        # Arabic has one word for "two metres", which leaves no place for a range. Welsh lacks some plural forms.
        if not _NUMBER.search(text) or _without_number(text) == symbol:
            text = self._with_name(_COMMON_COUNT, symbol)
        before, after = _NUMBER.split(text, maxsplit=1)
        return " ".join(f"{before} {amount} {after}".split())

    def per(self, amount: str, denominator: str) -> str:
        """`amount` for each `denominator`, which is one of `units` or `periods`."""
        unit = self.units.get(denominator) or self.periods[denominator]
        text = str(format_compound_unit(amount, None, 1, unit, locale=self._locale))
        return self._wording.joined("over", amount, self._bare_name(unit, "long")) if "/" in text else text

    def scale_word(self, written: str, count: Decimal) -> str:
        """One of `scales` in full: "million" for "m"."""
        words = self._scale_words.get(self.scales[written])
        if not words or written not in self._abbreviations:
            return written
        return words.get(self._locale.plural_form(count)) or list(words.values())[-1]

    def _with_name(self, count: Decimal, symbol: str) -> str:
        if code := self.currencies.get(symbol):
            return format_currency(count, code, "0.#", self._locale, currency_digits=False, format_type="name")
        return format_unit(count, self.units[symbol], "long", "0.#", self._locale)

    def _bare_name(self, unit: str, length: Literal["short", "long"]) -> str:
        return _without_number(format_unit(1, unit, length, locale=self._locale))

    def _unit_symbols(self) -> dict[str, str]:
        units = {symbol: f"{kind}-{name}" for kind, table in _UNITS_BY_KIND.items() for symbol, name in _pairs(table)}
        for unit in list(units.values()):
            own = self._bare_name(unit, "short").removesuffix(".")
            if _IN_ANOTHER_SCRIPT.fullmatch(own):
                units[own] = unit
        return {symbol: unit for symbol, unit in (units | dict(self._wording.units)).items() if unit}

    def _read_scales(self) -> None:
        for power in range(3, 13):
            if not (words := self._compact_words(power, "long")):
                continue
            self._scale_words[power] = words
            for short in self._compact_words(power, "short").values():
                self._abbreviations |= {short, short.removesuffix(".")}
                self.scales |= {short: power, short.removesuffix("."): power}
        in_full = {word: power for power, words in self._scale_words.items() for word in words.values()}
        self._abbreviations -= set(in_full)
        self.scales |= in_full | dict(self._wording.scales)

    def _compact_words(self, power: int, length: Literal["short", "long"]) -> dict[str, str]:
        """The words for ten to this power by plural category; none if the language has no word of its own for it."""
        words = {}
        for sample in _PLURAL_SAMPLES:
            text = format_compact_decimal(
                sample * 10**power, format_type=length, locale=self._locale, fraction_digits=1
            )
            digits = [number.replace(",", ".") for number in _NUMBER.findall(text)]
            if digits == [str(sample)] and _without_number(text):
                words[self._locale.plural_form(sample)] = _without_number(text)
        return words


measures_for = cache(Measures)
