"""Written numbers."""

import random
from decimal import Decimal
from fractions import Fraction

import pytest
from babel.numbers import format_decimal
from unicode_rbnf import FormatPurpose

from edge_runtime.languages import NAMES
from edge_runtime.text.numerals import locale_of, number_pattern, read_number, spell


@pytest.mark.parametrize(
    ("lang", "written", "value"),
    [
        ("en", "7,250", "7250"),
        ("de", "7,250", "7.25"),
        ("de", "7.250", "7250"),
        ("de", "7.25", "7.25"),
        ("de", "0.125", "0.125"),
        ("en", "9.876,5", "9876.5"),
        ("fr", "12 400", "12400"),
        ("en", "12\u202f400", "12400"),
        ("hi", "12,34,567", "1234567"),
        ("en", "−.5", "-0.5"),
        ("en", "2¾", "2.75"),
        ("en", "2 3/4", "2.75"),
        ("en", "10⁻²", "0.01"),
        ("en", "2^10", "1024"),
        ("ar", "٣٫٢٥٠", "3.25"),
    ],
)
def test_a_number_is_read_as_its_language_means_it(lang, written, value):
    assert read_number(written, lang) == Fraction(value)


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("3-4 or 3 -4 days on the B-52 at -4", ["3", "4", "3", "4", "52", "-4"]),
        ("version 2.4.1", []),
        ("on 4/1/2031", ["4", "1", "2031"]),
        ("room 5 100 people, 5 000 chairs", ["5", "100", "5 000"]),
        ("温度-3度", ["-3"]),
    ],
)
def test_numbers_are_found_in_text(text, numbers):
    assert [match.group() for match in number_pattern("en").finditer(text)] == numbers


def test_what_cldr_writes_is_read_back_in_every_language():
    chance = random.Random(1)
    for lang in NAMES:
        for _ in range(20):
            value = Decimal(chance.randrange(10 ** chance.randint(1, 12))).scaleb(-chance.randint(0, 3))
            assert read_number(format_decimal(value, locale=locale_of(lang)), lang) == value, lang


def test_whatever_is_found_can_be_read():
    chance = random.Random(2)
    for _ in range(3000):
        text, lang = "".join(chance.choices("0011279.,  \u202f-/½²⁻^٣٫", k=12)), chance.choice(["en", "fr"])
        assert all(read_number(match.group(), lang) is not None for match in number_pattern(lang).finditer(text))


def test_numbers_are_spelt_where_cldr_has_rules():
    assert spell(83, "de") == "dreiundachtzig"
    assert spell(Decimal("2.5"), "zh") == "二点五"
    assert spell(3, "en", FormatPurpose.ORDINAL) == "third"
    assert spell(3, "haw") is None
