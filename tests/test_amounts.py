"""Amounts are read in any language, and survive any translator."""

import random
import re
from fractions import Fraction

import pytest
from support import stream_words, text_of

from edge_runtime import Translation
from edge_runtime.aids import Aids
from edge_runtime.amounts.checking import compare
from edge_runtime.amounts.reading import amounts_in
from edge_runtime.languages import NAMES
from edge_runtime.memory.literals import literals, unfinished_amount_from
from edge_runtime.memory.phrases import Learned
from edge_runtime.settings import Settings
from edge_runtime.translator.engine import Hop
from edge_runtime.translator.lines import translate_lines
from edge_runtime.translator.resolver import Resolver, Sentence
from edge_runtime.translator.terms import missing


def firm(text, lang):
    return [amount for amount in amounts_in(text, lang) if not amount.is_loose]


@pytest.mark.parametrize(
    ("lang", "text", "value", "unit"),
    [
        ("en", "a hundred and five goats", "105", None),
        ("en", "in nineteen eighty-four", "1984", None),
        ("en", "minus two point five degrees Celsius", "-2.5", "temperature-celsius"),
        ("en", "8 degrees below zero", "-8", "temperature-generic"),
        ("en", "-$1,200.50", "-1200.5", "USD"),
        ("en", "£2.5m", "2500000", "GBP"),
        ("en", "it weighs 9 pounds", "9", "mass-pound"),
        ("en", "two and a half million tonnes", "2500000", "mass-tonne"),
        ("en", "an hour and a half", "1.5", "duration-hour"),
        ("en", "half a mile", "0.5", "length-mile"),
        ("en", "two thirds of us", "2/3", None),
        ("en", "ten to the power of minus six", "1/1000000", None),
        ("en", "2⁸", "256", None),
        ("en", "12:15 a.m.", "0.25", "clock"),
        ("en", "seven forty-five p.m.", "19.75", "clock"),
        ("en", "half past three", "3.5", "clock"),
        ("de", "um halb drei", "2.5", "clock"),
        ("de", "zweieinhalb Metern", "2.5", "length-meter"),
        ("de", "3 Billionen", "3000000000000", None),
        ("fr", "à 9 h 30 du soir", "21.5", "clock"),
        ("fr", "au moins quatre-vingt-six", "86", None),
        ("es", "dos mil millones de euros", "2000000000", "EUR"),
        ("zh", "3亿5000万美元", "350000000", "USD"),
    ],
)
def test_an_amount_is_read_whole(lang, text, value, unit):
    (amount,) = firm(text, lang)
    assert amount.value == Fraction(value)
    assert amount.units[:1] == ((unit,) if unit else ())


@pytest.mark.parametrize(
    "text",
    [
        "One of them came one day.",
        "The B-52 has 5G, as in the 1990s.",
        "It is open 24/7 from the 21st.",
        "Hundreds tried a third time, and several thousand for three quarters.",
        "Come at seven fifteen.",
    ],
)
def test_what_may_be_no_amount_is_not_enforced(text):
    assert not firm(text, "en")


@pytest.mark.parametrize(
    ("source", "target", "said", "right", "wrong"),
    [
        ("en", "de", "sixty-three hens", "dreiundsechzig Hühner", "sechsunddreißig Hühner"),
        ("en", "de", "4 billion", "4 Mrd.", "4 Billionen"),
        ("en", "de", "1,500 hens", "1.500 Hühner", "1,500 Hühner"),
        ("en", "de", "9 p.m.", "9 Uhr abends", "9 Uhr"),
        ("en", "de", "a three-week trip", "eine dreiwöchige Reise", "eine Reise von drei Tagen"),
        ("en", "de", "$5 million to $10 million", "5 bis 10 Millionen Dollar", "5 bis 10 Dollar"),
        ("en", "de", "7 hens and 7 ducks", "7 Hühner und sieben Enten", "7 Hühner und Enten"),
        ("en", "de", "Dial 0042.", "Wählen Sie 0042.", "Wählen Sie 42."),
        ("en", "fr", "-4 °F", "moins quatre degrés Fahrenheit", "4 °F"),
        ("en", "fr", "30 miles", "30 milles", "30 km"),
        ("en", "ro", "20 feet", "douăzeci de picioare", "douăzeci şi şapte de picioare"),
        ("en", "ru", "42 kg", "сорока двух килограммов", "42 фунта"),
        ("zh", "en", "2.5亿", "250 million", "2.5 billion"),
    ],
)
def test_any_right_wording_is_accepted_and_a_wrong_amount_is_not(source, target, said, right, wrong):
    wanted = set(firm(said, source))
    assert wanted <= set(compare(said, right, source, target).kept)
    assert not wanted <= set(compare(said, wrong, source, target).kept)


def random_amount(rng):
    number = rng.choice(
        [
            str(rng.randrange(2, 10**4)),
            f"{rng.randrange(10**9):,}",
            f"{rng.uniform(0, 500):.{rng.randint(1, 3)}f}",
            f"-{rng.randrange(1, 99)}",
            f"{rng.randrange(1, 999)} {rng.choice(['million', 'billion'])}",
            rng.choice(["2½", "⅓", "3/8", "10⁴", "forty-one", "six and a half"]),
        ]
    )
    unit = rng.choice(["", " feet", " kg", "%", " euros", " dollars", " degrees Fahrenheit", " ms", " weeks", " mph"])
    return rng.choice([number + unit] * 9 + [f"{rng.randint(1, 12)}:{rng.randrange(60):02} p.m."])


@pytest.mark.parametrize("lang", [*sorted(NAMES)[::8], "de", "es", "fr", "ro", "zh", "ja"])
def test_our_own_wording_of_an_amount_passes_the_check(lang):
    rng = random.Random(lang)
    for _ in range(60):
        matches = literals(random_amount(rng), "en", lang)
        assert matches
        assert not missing(matches, matches[0].term.targets[0])


@pytest.mark.parametrize("lang", ["en", "de", "fr", "ro", "zh"])
def test_any_text_gives_amounts_that_do_not_overlap(lang):
    rng = random.Random(lang)
    pieces = [*"01,.:/-½³^$%aho万İ٣", "12", "007", "9" * 29, "p.m.", "to the power of"]
    pieces += re.findall(r"\w+", "half past and million minus Uhr de one zwei halb cent of third mile")
    for _ in range(400):
        text = "".join(rng.choice(pieces) + rng.choice(["", " "]) for _ in range(rng.randrange(12)))
        places = [at for amount in amounts_in(text, lang) for at in (amount.start, amount.stop)]
        assert places == sorted(places), text
        missing(literals(text, lang, "de"), text)


@pytest.mark.parametrize(
    ("said", "draft", "sure"),
    [
        ("We have forty", "", "We have "),
        ("We have forty", " two hens", "We have "),
        ("We have two hundred and", "", "We have "),
        ("It does 50 miles", " per", "It does "),
        ("It is 50 degrees", "", "It is "),
        ("We have forty", " hens", "We have forty"),
        ("We have forty,", "", "We have forty,"),
    ],
)
def test_an_amount_waits_while_it_could_go_on(said, draft, sure):
    assert said[: unfinished_amount_from(said, said + draft, "en")] == sure


@pytest.mark.parametrize("latency", [None, "fast", "balanced"])
@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("The farmer keeps sixty nine goats behind the barn.", r"\b69 Ziegen"),
        ("The wall is 9 feet high and very old.", r"\b9 Fuß"),
        ("We counted 10⁶ cells and added 2½ spoons of salt.", r"10⁶\D+2,5\b"),
        ("The last bus goes at 12:15 a.m. from here.", r" 0:15\D+$"),
    ],
)
def test_amounts_survive_translation_also_across_commits(t5, said, kept, latency):
    german = text_of(stream_words(t5, [said], latency=latency), Translation)
    assert re.search(kept, german)
    assert len(firm(german, "de")) == len(firm(said, "en"))
    assert "(" not in german


def test_a_model_that_cannot_copy_is_made_to_keep_an_amount(engine, tiny_marian):
    marian = engine(str(tiny_marian), "translator")
    assert "365" in translate_lines(marian, ["Good morning, and welcome to our 365 meetings."], "en", "zh")[0]


def test_a_wrong_amount_in_the_cache_is_translated_again(t5):
    resolver = Resolver(Hop("en", "de", t5), Aids(Settings("en", ("de",)), None))
    wrong = Learned("We have 52 hens.", "Wir haben 25 Hühner.", 1.0)
    resolver.aids.phrases.learn([wrong], "en", "de", resolver._made_with())
    assert "52" in resolver.finish([Sentence(wrong.source)], None)[0].text
