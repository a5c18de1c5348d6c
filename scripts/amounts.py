"""Measures how many generated sentences keep every amount and unit, from English into German, French and Romanian.

    .venv/bin/python scripts/amounts.py [--count 1000] [--live] [--mt t5-small] [--show]

The judge shares no code with the product's own check. It knows what each amount may look like, takes each out of the
translation, and then wants no number to be left.
"""

import argparse
import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache

from unicode_rbnf import RbnfEngine

from edge_runtime import Draft, Models, Transcript, Translation
from edge_runtime.aids import Aids
from edge_runtime.profiles import load_profile
from edge_runtime.settings import Settings
from edge_runtime.store.catalogue import find_entry
from edge_runtime.translator.engine import Hop, Translator
from edge_runtime.translator.lines import translate_lines
from edge_runtime.translator.resolver import Resolver
from edge_runtime.translator.stream import TranslationStream

LANGS = ("de", "fr", "ro")
TEMPLATES = """
The library lent {count} books during the holidays.
Nobody expected {count} guests at the wedding, so we ordered more bread.
Our warehouse holds {count} boxes, and each of them weighs {mass}.
The nurse gave the patient {dose} before the operation.
Please dissolve {dose} in {volume} of warm water.
The old bridge is {length} high and was painted last spring.
After walking {distance}, the children wanted to rest.
The police stopped a driver who was doing {speed} near the school.
In the cellar the thermometer showed {temperature} on Monday.
Keep the samples at {temperature} for {duration}.
The pump stops for {duration} whenever the valve opens.
My neighbour paid {money} for a used piano.
The council has set aside {fortune} to repair the harbour.
Rents in the capital went up by {share}, while wages grew by only {share}.
About {fraction} of the farmers sold their land.
The ferry to the island departs at {time} from the north pier.
We will call you at {time} and talk for {duration}.
The laboratory counted {power} cells in the second dish.
The balance of the account is now {signed}.
For this cake you need {mixed} cups of flour and {mass} of butter.
""".strip().splitlines()

# In English, and then as it may be written in any of the three languages.
_PER_HOUR = r"(?:/h|/heure|/oră| (?:pro|in der) Stunde| (?:par |à l['’])heure| pe oră)"
UNITS = {
    "mass": {
        "kilograms": r"kg|kilo|kilogramm?e?[sn]?",
        "grams": r"g|gramm?e?s?",
        "pounds": r"lbs?|pfund|livres?",
        "ounces": r"oz|unzen|onces|uncii",
    },
    "dose": {
        "milligrams": r"mg|mill?igramm?e?s?",
        "mg": r"mg|mill?igramm?e?s?",
        "micrograms": r"[µμ]g|mi[ck]rogramm?e?s?",
    },
    "volume": {
        "liters": r"l|liter[n]?|litres?|litri",
        "ml": r"ml|millilitern?|millilitres|mililitri",
        "gallons": r"gallonen|gallons|galoane",
    },
    "length": {
        "feet": r"ft|fuß|pieds?|picioare",
        "meters": r"m|metern?|mètres?|metri",
        "inches": r"zoll|pouces?|inchi?|[țţ]oli",
        "yards": r"yards?|verges|iarzi",
    },
    "distance": {"miles": r"meilen|mill?es?", "kilometres": r"km|kilometern?|kilomètres?|kilometri"},
    "speed": {
        "miles per hour": rf"mph|(?:mi|meilen|mill?es?){_PER_HOUR}",
        "km/h": rf"(?:km|kilometern?|kilomètres|kilometri){_PER_HOUR}|stundenkilometern?",
    },
    "temperature": {
        "degrees Fahrenheit": r"° ?F|(?:grade?|degrés?) (?:de )?fahrenheit",
        "degrees Celsius": r"° ?C|(?:grade?|degrés?) celsius",
        "°F": r"° ?F|(?:grade?|degrés?) (?:de )?fahrenheit",
    },
    "duration": {
        "milliseconds": r"ms|millisekunden|millisecondes|milisecunde",
        "seconds": r"s|sekunden|secondes|secunde",
        "minutes": r"min|minuten|minutes?",
        "hours": r"h|stunden|heures?|ore",
        "weeks": r"wochen|semaines|săptămâni",
    },
    "share": {
        "percent": r"%|prozent|pour ?cent|p\. 100|procente|la sută",
        "%": r"%|prozent|pour ?cent|procente|la sută",
    },
}
MONEY = {"$": ("dollars", r"\$|USD|(?:US-)?dollars?|dolari"), "€": ("euros", r"€|EUR|euros?")}
SCALES = {
    "million": (10**6, r"million(?:en|s)?|mio\.?|milio(?:n|ane)"),
    "billion": (10**9, r"milliard(?:en?|s)?|mrd\.?|miliarde?"),
}
FRACTIONS = {
    "two thirds": r"2/3|zwei dritteln?|deux tiers|două treimi",
    "three quarters": r"3/4|drei vierteln?|trois quarts|trei (?:sferturi|pătrimi)",
    "one fifth": r"1/5|ein fünftel|un cinquième|o cincime",
    "3/8": r"3/8|drei achtel|trois huitièmes|trei optimi",
    "¾": r"¾|3/4|drei viertel|trois quarts|trei sferturi",
}
_OF = r"[ -]?(?:de |d['’])?"
_LATER = r"nachmittags|abends|am (?:nachmittag|abend)|du soir|de l['’]après-midi|seara|după-amiaz[aă]|p\.? ?m\b"


@dataclass(frozen=True)
class Amount:
    english: str
    pattern: str  # what it may look like in a translation


@cache
def spelt(number: int, lang: str) -> list[str]:
    forms = RbnfEngine.for_language(lang).format_number(number).text_by_ruleset.values()
    forms = [form.replace("\xad", "") for form in forms]
    usual = [form.replace("patrusprezece", "paisprezece").replace("şasezeci", "şaizeci") for form in forms]
    return [*forms, *(form.replace("şasesprezece", "şaisprezece") for form in usual)]


def written(number: int | Decimal) -> str:
    """All three languages have a decimal comma, and group digits with a full stop or a space."""
    whole, _, decimals = f"{number:,}".partition(".")
    digits = whole.replace(",", "[. ]?")
    if decimals:
        places = decimals.rstrip("0")
        # A copied point is understood too, unless it could be one that groups.
        mark = "," if len(decimals) == 3 else "[.,]"
        return f"{digits}{mark}{places}0*" if places else f"{digits}(?:{mark}0+)?"
    forms = {form for lang in LANGS for form in spelt(int(number), lang)}
    forms |= {form.removeprefix("ein").replace("una sută", "o sută").replace("una mie", "o mie") for form in forms}
    # Where the words of a number are parted, and by which small word, is a matter of taste.
    letters = (re.sub("[ -]", "", form) for form in sorted(forms) if form)
    words = ["(?:[ -]| de |und)?".join(form).replace("ş", "[şș]") for form in letters]
    words = [f"{word}?" if word.endswith("s") and number % 20 == 0 else word for word in words]  # cents, vingts
    return f"(?:{'|'.join([digits, *words])})"


def whole_number(rng: random.Random, most: int) -> Amount:
    number = rng.randint(2, rng.choice([99, 99, most]))
    english = rng.choice([f"{number:,}", spelt(number, "en")[0]])
    return Amount(english, written(number))


def any_number(rng: random.Random) -> Amount:
    if rng.random() < 0.75:
        return whole_number(rng, 999)
    number = Decimal(rng.randint(1, 999)) / rng.choice([10, 100])
    return Amount(str(number), written(number))


def signed(rng: random.Random) -> Amount:
    number = whole_number(rng, 99)
    sign = "-" if number.english.isdigit() and rng.random() < 0.7 else "minus "
    return Amount(sign + number.english, rf"(?:[-−–] ?|minus |moins ){number.pattern}")


def measure(rng: random.Random, kind: str) -> Amount:
    number = signed(rng) if kind == "temperature" and rng.random() < 0.4 else any_number(rng)
    unit, pattern = rng.choice(list(UNITS[kind].items()))
    if not unit[0].isalpha() and not number.english[-1].isdigit():
        return measure(rng, kind)
    space = " " if unit[0].isalpha() else ""
    return Amount(number.english + space + unit, f"{number.pattern}{_OF}(?:{pattern})")


def priced(rng: random.Random, number: Amount) -> Amount:
    symbol, (name, pattern) = rng.choice(list(MONEY.items()))
    has_symbol = number.english[0].isdigit() and rng.random() < 0.6
    english = symbol + number.english if has_symbol else f"{number.english} {name}"
    return Amount(english, f"{number.pattern}{_OF}(?:{pattern})|(?:{pattern}) ?{number.pattern}")


def money(rng: random.Random) -> Amount:
    price = Decimal(rng.randint(101, 499_999)).scaleb(-2)
    return priced(rng, rng.choice([Amount(f"{price:,}", written(price)), whole_number(rng, 9999)]))


def fortune(rng: random.Random) -> Amount:
    number = any_number(rng)
    scale, (_, pattern) = rng.choice(list(SCALES.items()))
    return priced(rng, Amount(f"{number.english} {scale}", f"{number.pattern}{_OF}(?:{pattern})"))


def time(rng: random.Random) -> Amount:
    hour, minute, is_late = rng.randint(1, 12), rng.choice([0, 0, 5, 15, 30, 45]), rng.random() < 0.5
    english = f"{hour}:{minute:02}" if minute else rng.choice([str(hour), spelt(hour, "en")[0]])
    hour_of_day = hour % 12 + 12 * is_late
    minutes = rf"(?:[:.]| ?h ?| uhr | heures )0?{minute}" if minute else r"(?:(?:[:.]| ?h ?)00|h)?"
    clock = r"(?: ?(?:uhr|heures?|h)\b)?"
    forms = [f"0?{written(hour_of_day)}{minutes}(?!{clock} (?:{_LATER}))" if not is_late else f"{hour_of_day}{minutes}"]
    if is_late:
        forms.append(f"{written(hour)}{minutes}{clock} (?:{_LATER})")
    elif hour == 12:
        forms.append(rf"12{minutes}{clock} (?:a\.? ?m\b|nachts|du matin|noaptea)")
    if hour == 12 and not minute:
        forms.append("mittag|midi|prânz|amiază" if is_late else "mitternacht|minuit|miezul nop[țţ]ii")
    return Amount(f"{english} {'p.m.' if is_late else 'a.m.'}", "|".join(forms))


def power(rng: random.Random) -> Amount:
    exponent = rng.randint(2, 9)
    raised = "⁰¹²³⁴⁵⁶⁷⁸⁹"[exponent]
    return Amount(rng.choice([f"10{raised}", f"10^{exponent}"]), rf"10{raised}|10\^{exponent}|{written(10**exponent)}")


def mixed(rng: random.Random) -> Amount:
    whole = rng.randint(1, 9)
    english = rng.choice([f"{whole}½", f"{whole} 1/2", f"{spelt(whole, 'en')[0]} and a half"])
    half = r"(?: ?½| 1/2|[.,]5| ?einhalb| und eine? halbe?|(?: \w+)? et demie?|(?: \w+)? [şș]i jumătate)"
    return Amount(english, f"(?:{written(whole)}|o){half}" + ("|anderthalb" if whole == 1 else ""))


MAKERS: dict[str, Callable[[random.Random], Amount]] = {
    "count": lambda rng: whole_number(rng, 99_999),
    "fraction": lambda rng: Amount(*rng.choice(list(FRACTIONS.items()))),
    "money": money,
    "fortune": fortune,
    "time": time,
    "power": power,
    "signed": signed,
    "mixed": mixed,
}


def sentences(templates: Sequence[str], count: int, seed: int) -> Iterator[tuple[str, list[Amount]]]:
    rng = random.Random(seed)
    for index in range(count):
        text, amounts = templates[index % len(templates)], []
        for kind in re.findall(r"{(\w+)}", text):
            amounts.append(MAKERS[kind](rng) if kind in MAKERS else measure(rng, kind))
            text = text.replace(f"{{{kind}}}", amounts[-1].english, 1)
        yield text.replace("..", "."), amounts


def keeps(translation: str, amounts: Sequence[Amount], lang: str) -> bool:
    """An amount that only follows in brackets is not counted as kept."""
    rest = re.sub(r"\s", " ", re.sub(r"\([^()]*\)\W*$", "", translation)).replace("⁄", "/")
    for amount in amounts:
        pattern = rf"(?<![\w−/-])(?<!\d[.,:])(?:{amount.pattern})(?![\w/^]|[.,:]\d|-(?:et|un)\b)"
        rest, found = re.subn(pattern, "#", rest, count=1, flags=re.IGNORECASE)
        if not found:
            return False
    number_words = {form for number in (*range(3, 9), *range(10, 101)) for form in spelt(number, lang)}
    return not any(word in number_words or not word.isalpha() for word in re.findall(r"\w+", rest.lower()))


def translate_live(translator: Translator, text: str, lang: str) -> str:
    """A word at a time, with the next as its draft every other time."""
    resolver = Resolver(Hop("en", lang, translator), Aids(Settings("en", (lang,)), None))
    stream, words, translation = TranslationStream(lang, "balanced"), re.findall(r" \S+", f" {text}"), ""
    for at, word in enumerate(words):
        heard = Transcript("en", word, at * 0.4, (at + 1) * 0.4, 0, at == len(words) - 1)
        draft = Draft("en", "".join(words[at + 1 : at + 1 + at % 2]))
        for events in stream.update([heard, draft], resolver):
            translation += "".join(event.text for event in events if isinstance(event, Translation))
    return translation


def report(translator: Translator, templates: Sequence[str], options: argparse.Namespace) -> None:
    cases = list(sentences(templates, options.count, options.seed))
    for lang in LANGS:
        if options.live:
            translations = [translate_live(translator, text, lang) for text, _ in cases]
        else:
            translations = translate_lines(translator, [text for text, _ in cases], "en", lang)
        wrong = [
            f"  {text}\n    {translation}"
            for (text, amounts), translation in zip(cases, translations, strict=True)
            if not keeps(translation, amounts, lang)
        ]
        print(f"{lang}: {len(cases) - len(wrong)} of {len(cases)} keep every amount and unit", flush=True)
        if options.show:
            print("\n".join(wrong))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--mt", default="t5-small")
    parser.add_argument("--live", action="store_true", help="commit in mid-sentence")
    parser.add_argument("--show", action="store_true", help="print the sentences that fail")
    options = parser.parse_args()
    report(Models().load(find_entry(options.mt, "translator"), load_profile("two-core")).engine, TEMPLATES, options)


if __name__ == "__main__":
    main()
