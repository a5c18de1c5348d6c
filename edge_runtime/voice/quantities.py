"""Says numbers with all that belongs to them: signs, ranges, fractions, powers, currencies and units."""

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cache

from edge_runtime.text.numerals import decimal_mark, number_pattern, read_digits, read_fraction, read_power, spell
from edge_runtime.voice.measures import measures_for
from edge_runtime.voice.wording import LETTER, any_of, wording_for

MAX_COUNTED_DIGITS = 10  # a longer run of bare digits is a code or a telephone number
_RELATIONS = {"<=": "≤", ">=": "≥", "~": "≈"} | {sign: sign for sign in "<>≤≥≈"}
# Telephone numbers, and chains such as 2031-04-01 or 4-4-2. The phonemiser reads them group by group.
_CODE = r"(?<![\d.,])(?:(?:\+\d{1,3}|0\d{1,4})(?:[\s-]\d{1,8}){2,6}|\d{1,8}(?:-\d{1,8}){2,6})(?![.,]?\d)"
_DENOMINATORS = {*range(2, 11), 16, 32, 64, 100, 1000}  # 9/11, 24/7 and 120/80 are no fractions
_YEARS = range(1500, 2100)
_MILLIONS = 6
_MAX_DIGITS = 15  # longer numbers are left to the phonemiser


@dataclass(frozen=True, slots=True)
class _Number:
    said: str  # in digits where the phonemiser reads those well
    value: Decimal  # near enough to order it and to choose a plural
    is_whole: bool = False  # `said` is nothing but the digits of `value`
    is_part: bool = False  # a fraction under one, which takes the singular


class Quantities:
    """Finds the amounts in one language's text, and says them."""

    def __init__(self, lang: str) -> None:
        self._lang = lang
        self._wording = wording_for(lang)
        self._measures = measures_for(lang)
        number = "(?:" + re.sub(r"\(\?P<\w+>", "(?:", number_pattern(lang).pattern) + ")"
        word_end = rf"(?![{LETTER}\u0620-\u064a\d²³])(?!['’.][{LETTER}])"  # not the l of "l'an" or the m of "m.p.h."
        currency = any_of(self._measures.currencies)
        names = (forms for sign, forms in self._wording.names.items() if sign in self._measures.currencies)
        currency_name = any_of(name for forms in names for name in forms.split("|"))
        symbol = any_of([*self._measures.units, *self._measures.currencies])
        scale = rf"{any_of(self._measures.scales)}(?:(?<![{LETTER}])|{word_end})"
        lead = rf"(?<![{LETTER}\d]) (?:{currency}\s?|%)"  # Turkish writes %5
        self.pattern = re.compile(
            rf"""
            (?P<code>{_CODE})
          | (?: (?<![-=<>]) (?P<relation>{any_of(_RELATIONS)}) \s? )?
            (?: (?P<sign> ± \s? | (?<![^\s(:]) [-−+] (?={currency}) | (?<=[\d%]\s) [-−] (?=\d) ) )?
            (?: (?P<lead>{lead}) | (?<![{LETTER}]) )
            (?P<first>{number})
            (?: (?P<first_measure> \s?{scale} | \s?{symbol} )??
                (?P<dash> [-–~] | \s[-–~]\s ) (?P=lead)? (?P<second> [-−]? {number} ) )?
            (?: \s? (?P<scale>{scale}) )?
            (?: (?P<gap> [\s-]? | \s{any_of(filter(None, [self._wording.of]))}\s )
                (?P<symbol>{symbol}) (?:(?<![{LETTER}\u0620-\u064a])(?![{LETTER}\d])|{word_end}) )?
            (?(lead) (?: \s{currency_name} {word_end} )? )  # "$5 million dollars" says it twice
            (?: / (?P<per>{any_of([*self._measures.units, *self._measures.periods])}) {word_end} )?
            """,
            re.VERBOSE,
        )
        self.unfinished = re.compile(
            rf"(?:[<>≤≥≈~±]=?\s?)?(?:[-−+]?{lead}|(?:\d\s?)?[-–~]\s?|[−+<>≤≥≈±]\s?)$", re.VERBOSE
        )

    def say(self, match: re.Match[str]) -> str:
        """The words for a match of `pattern`."""
        if code := match["code"]:
            if code[0] in "+0" and self._wording.spells_numbers:
                return re.sub(r"\d", lambda digit: f"{spell(int(digit[0]), self._lang) or digit[0]} ", code)
            return code
        if any(sum(map(str.isdecimal, match[side] or "")) > _MAX_DIGITS for side in ("first", "second")):
            return match.group()
        if match["second"] and (match["first_measure"] or not self._is_range(match)):
            return self._apart(match)
        said = self._measured(match)
        if match["sign"]:
            said = self._signed(match["sign"].strip(), said)
        return self._wording.joined(_RELATIONS[match["relation"]], "", said) if match["relation"] else said

    def _is_range(self, match: re.Match[str]) -> bool:
        """Scores, telephone numbers, seasons and model numbers have a dash too."""
        low, high = (self._number(match[side]).value for side in ("first", "second"))
        if match["lead"] or match["symbol"] or match["scale"]:
            return low < high or (match["first_measure"] or "").strip() in self._measures.scales  # $900m-$2bn
        if low >= high or match["dash"] != match["dash"].strip() or re.match(r"0\d", match["second"]):
            return False
        if match["dash"] != "-" or low < 100:
            return True
        are_round = low % 10 == 0 and high % 10 == 0
        return are_round or low // 100 == high // 100 or (low in _YEARS and high in _YEARS)

    def _apart(self, match: re.Match[str]) -> str:
        """The two sides of a dash as amounts of their own."""
        left = self.pattern.sub(self.say, match.string[match.start() : match.start("dash")])
        right = self.pattern.sub(self.say, match.string[match.end("dash") : match.end()])
        return self._wording.joined("range", left, right) if self._is_range(match) else left + match["dash"] + right

    def _measured(self, match: re.Match[str]) -> str:
        """The number or range with its scale and its unit or currency."""
        lead = (match["lead"] or "").strip()
        written = match["second"] or match["first"]
        symbol, scale, rest = self._measure(match)
        number = self._number(written, is_measured=bool(symbol or scale))
        count = Decimal(1) if number.is_part else abs(number.value)
        if symbol in self._wording.cents and not (scale or match["second"]) and re.fullmatch(r"\d.*[.,]\d\d", written):
            said = self._with_cents(symbol, count)
        else:
            scale_word = self._measures.scale_word(scale, count) if scale else ""
            said = self._counting(number, scale_word or symbol)
            if match["second"]:
                first = self._number(match["first"], is_measured=bool(symbol or scale))
                said = self._wording.joined("range", first.said, said)
            if scale:
                power = self._measures.scales[scale]
                count = Decimal(int(count * 10**power))
                said = f"{said} {scale_word} {self._wording.of if symbol and power >= _MILLIONS else ''}".strip()
            if symbol:
                said = self._measures.named(symbol, said, count)
            for words, elided in self._wording.elisions.items():
                said = said.replace(words, elided)
        if lead and match["symbol"] and match["symbol"] not in self._measures.currencies:
            rest = match["gap"] + match["symbol"]
        if match["per"]:
            return self._measures.per(said + rest, match["per"]) if symbol else f"{said}{rest}/{match['per']}"
        return said + rest

    def _measure(self, match: re.Match[str]) -> tuple[str, str, str]:
        """The symbol and the scale that count, and what only looked like one and stays as it is written."""
        symbol = (match["lead"] or match["symbol"] or "").strip()
        scale = match["scale"] or ""
        written = match["second"] or match["first"]
        after_number = match.string[max(match.end("first"), match.end("second")) : match.end()].partition("/")[0]
        is_attached = not after_number[:1].isspace()
        if len(scale) == 1 and scale.isascii() and symbol not in self._measures.currencies:
            # Without a currency, "5 m" is metres. "5m" may be that or millions, and 4K or 221B is neither.
            if scale in self._measures.units and not is_attached and not symbol:
                return scale, "", ""
            return "", "", after_number
        is_year = symbol in self._wording.year_marks and written.isdecimal() and int(written) in _YEARS
        is_plural = symbol == "s" and is_attached  # the 1990s
        return ("", "", after_number) if is_year or is_plural else (symbol, scale, "")

    def _counting(self, number: _Number, noun: str) -> str:
        """`number` in the gender of the unit or scale after it."""
        if not (noun and number.is_whole):
            return number.said
        form = "feminine" if noun in self._wording.feminine else self._wording.counting
        return self._wording.counted(int(number.value), form)

    def _with_cents(self, symbol: str, value: Decimal) -> str:
        whole, cents = divmod(int(value * 100), 100)
        wording = self._wording
        main = self._measures.named(symbol, self._counting(self._number(str(whole)), symbol), Decimal(whole))
        change = f"{wording.counted(cents, wording.counting)} {wording.inflected(wording.cents[symbol], cents)}"
        if whole and cents:
            return wording.joined("and", main, change)
        return change if cents else main

    def _number(self, written: str, *, is_measured: bool = False) -> _Number:
        parts = number_pattern(self._lang).fullmatch(written)
        if parts is None:  # two signs
            return _Number(written, Decimal(0))
        number = self._fraction(parts) if parts["fraction"] else self._digits(parts["digits"], is_measured)
        if parts["power"]:
            exponent = self._number(str(read_power(parts["power"])))
            number = _Number(self._wording.joined("power", number.said, exponent.said), number.value)
        if parts["sign"]:
            value = number.value if parts["sign"] == "+" else -number.value
            return _Number(self._signed(parts["sign"], number.said), value)
        return number

    def _signed(self, sign: str, said: str) -> str:
        plus = self._wording.positive or self._wording.signs["+"]
        minus = self._wording.negative or self._wording.signs["−"]
        return {"+": plus, "±": f"{plus} {minus}"}.get(sign, minus) + f" {said}"

    def _digits(self, digits: str, is_measured: bool) -> _Number:
        """Without grouping, and with the decimal mark that the phonemiser expects."""
        value = read_digits(digits, self._lang)
        whole, _, decimals = f"{value:f}".partition(".")
        if re.match(r"0\d", digits):
            return _Number(digits, value)
        if self._wording.spells_numbers and len(whole) > MAX_COUNTED_DIGITS and (is_measured or digits != whole):
            return _Number(spell(value, self._lang) or whole, value)  # in bare digits, it would be taken for a code
        if not decimals or (is_measured and value == int(value)):
            return _Number(whole, Decimal(whole), is_whole=True)
        mark = decimal_mark(self._lang)
        if is_measured or mark in digits or "٫" in digits or not re.fullmatch(r"\d+[.,]\d+", digits):
            return _Number(whole + mark + decimals, value)
        # With another language's mark and no unit, it may be a version, a section or a list.
        return _Number(self._wording.joined("dot", whole, decimals) if "." in digits else digits, value)

    def _fraction(self, parts: re.Match[str]) -> _Number:
        wording = self._wording
        numerator, denominator = read_fraction(parts["fraction"])
        if not 0 < numerator < denominator or denominator not in _DENOMINATORS:
            return _Number(parts.group().removeprefix(parts["sign"] or ""), Decimal(numerator))
        if denominator == 2:
            said = wording.signs["half"]
        elif denominator - 3 < len(wording.parts):
            counted = wording.counted(numerator, wording.part_counting or wording.counting)
            said = f"{counted} {wording.inflected(wording.parts[denominator - 3], numerator)}"
        else:
            said = wording.joined("over", str(numerator), str(denominator))
        value = int(parts["whole"] or 0) + round(Decimal(numerator) / denominator, 3)
        if parts["whole"]:
            return _Number(wording.joined("and", parts["whole"], said), value)
        return _Number(said, value, is_part=True)


quantities_for = cache(Quantities)
