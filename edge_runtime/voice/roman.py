"""Says Roman numerals, which espeak-ng announces as "Roman two"."""

import re
from functools import cache

from unicode_rbnf import FormatPurpose

from edge_runtime.languages import ENGLISH
from edge_runtime.text.numerals import spell, spellings
from edge_runtime.voice.wording import LETTER, any_of, wording_for

# Up to 39. Those with L, C, D or M are more often sizes and acronyms, such as XL, CD and DC.
_ONES = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
_VALUES = {"X" * (value // 10) + _ONES[value % 10]: value for value in range(1, 40)}
_ALSO_WORDS = ("I", "V", "X", "IV", "XX", "XXX")  # a pronoun, letters, "intravenous", placeholders
_CAPITALS_BESIDE = re.compile(r"\b(?![IVX]+\b)[A-Z]{2,}\W?\s$|^\s(?![IVX]+\b)[A-Z]{2,}\b")
_CONTEXT_CHARACTERS = 20


class RomanNumerals:
    """Finds the Roman numerals in one language's text, and says them."""

    def __init__(self, lang: str) -> None:
        self._lang = lang
        self._wording = wording = wording_for(lang)
        lead = rf"(?<![{LETTER}])(?:(?P<ruler>{any_of(wording.rulers)})|(?P<noun>(?i:{any_of(wording.numbered)})))"
        self.pattern = re.compile(
            rf"""
            (?: {lead} \s )?
            (?<![{LETTER}\d]) (?<![{LETTER}][.'’]) (?P<numeral>{any_of(_VALUES)})
            (?P<ending>{any_of(wording.ordinal_endings)})?
            (?![{LETTER}\d]) (?!['’](?!s\b)[{LETTER}]) (?!\.[{LETTER}])
            """,
            re.VERBOSE,
        )
        self.unfinished = re.compile(rf"{lead}\s?$")

    def say(self, match: re.Match[str]) -> str:
        """The words for a match of `pattern`."""
        wording = self._wording
        value = _VALUES[match["numeral"]]
        lead = match.string[match.start() : match.start("numeral")]
        if not self._is_numeral(match):
            # Left as it is, the IV of a drip would be read as four.
            return f"{lead}I-V" if match["numeral"] == "IV" and self._lang == ENGLISH else match.group()
        cardinal = spell(value, self._lang) or str(value)
        is_queen = match["ruler"] in wording.queens
        ordinals = spellings(value, self._lang, FormatPurpose.ORDINAL)
        gender = "feminine" if is_queen else "masculine"
        ordinal = ordinals.get(f"spellout-ordinal-{gender}") or ordinals.get("spellout-ordinal", cardinal)
        if match["ending"] or wording.roman_is_ordinal:
            return lead + ordinal
        if match["ruler"] and value <= wording.highest_ordinal:
            template = wording.queen if is_queen else wording.ruler
            return template.format(name=match["ruler"], ordinal=ordinal, cardinal=cardinal)
        return lead + cardinal

    def _is_numeral(self, match: re.Match[str]) -> bool:
        numeral = match["numeral"]
        before = match.string[max(0, match.start() - _CONTEXT_CHARACTERS) : match.start()]
        after = match.string[match.end() : match.end() + _CONTEXT_CHARACTERS]
        if match["ending"]:
            return (numeral == "I") == (match["ending"] == "er") and match.group() != "Ver"
        if match["ruler"] and len(numeral) == 1:
            # In "John V. Smith" it is an initial, and in "I told John I would" a pronoun.
            is_pronoun = numeral == "I" and self._lang == ENGLISH and re.match(r"\s\w", after)
            return not (is_pronoun or re.match(r"\.\s[A-Z]", after))
        if match["noun"] and numeral == "I" and self._lang == ENGLISH:
            return match["noun"].istitle()  # not "the part I like"
        if match["ruler"] or match["noun"]:
            return not re.match(r"-[a-z]", after)  # not "type X-ray"
        if numeral in _ALSO_WORDS:
            # Languages that count centuries in Roman numerals have no other use for these.
            return self._wording.roman_is_ordinal and numeral in ("IV", "XX")
        return not (_CAPITALS_BESIDE.search(before) or _CAPITALS_BESIDE.search(after))  # XI JINPING


roman_numerals_for = cache(RomanNumerals)
