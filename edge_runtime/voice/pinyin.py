"""Chinese text as the initials, finals and tones that Piper's pinyin voices read."""

import re
from collections.abc import Iterator
from string import ascii_uppercase
from typing import Any

from pypinyin import Style, lazy_pinyin

from edge_runtime.text.script import Writer
from edge_runtime.voice.normalise import normalise

_SYLLABLE = re.compile(r"([zcs]h|[bpmfdtnlgkhjqxrzcsyw])?([aeiouv][a-z]*)([1-5])")
_NO_INITIAL = "Ø"
_PAUSES = "。？！.?!—…、，：；,:;"
# The voices know no Latin sounds, so letters are said by their names as near as Mandarin comes.
_LETTER_NAMES = """ei1, bi4, xi1, di4, yi4, ai2 fu5, ji4, ei2 chi5, ai4, zhei4, kei4, ai2 le5, ai2 mu5, en1, ou1, pi4,
kou4, a4 er5, ai2 si5, ti4, you1, wei1, da2 bu5 liu5, ai2 ke5 si5, wai4, zei4"""
_LETTERS = dict(zip(ascii_uppercase, _LETTER_NAMES.split(","), strict=True))


def _as_syllables(other: str) -> Any:
    """A list, with an entry for each character that has no reading."""
    return [_LETTERS.get(character.upper(), character if character in _PAUSES else " ") for character in other]


def pinyin_groups(text: str) -> Iterator[tuple[str, ...]]:
    """Each syllable as (initial, final, tone), and each mark on its own."""
    simplified = Writer("zh").write(normalise(text, "zh"))  # the dictionary's words are Simplified
    for item in lazy_pinyin(simplified, Style.TONE3, errors=_as_syllables, neutral_tone_with_five=True):
        for syllable in item.split():
            if match := _SYLLABLE.fullmatch(syllable):
                yield match.group(1) or _NO_INITIAL, match.group(2), match.group(3)
            elif syllable in _PAUSES:
                yield (syllable,)
