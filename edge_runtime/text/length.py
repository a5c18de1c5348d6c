"""How long a translation may be, in any script."""

import re

# What one character says, in Latin letters. Every other letter, digit or vowel sign counts as one.
_WEIGHTS = (
    (re.compile("[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"), 3.0),  # Han
    (re.compile("[\uac00-\ud7a3]"), 2.5),  # Hangul syllables
    (re.compile("[\u1200-\u139f]"), 2.0),  # Ethiopic syllables
    (re.compile("[\u3040-\u30ff]"), 1.5),  # kana
    (re.compile(r"\d"), 4.0),  # it may be spelt out
)
_MAX_RATIO = 3
_SLACK_LETTERS = 30  # a short sentence may need a long formula: "Thanks." is ありがとうございます。


def length_letters(text: str) -> float:
    """The length in Latin letters. Words would not do: one of Turkish or Korean can be a sentence of English."""
    characters = sum(not character.isspace() for character in text)
    return characters + sum((weight - 1) * len(script.findall(text)) for script, weight in _WEIGHTS)


def most_letters(source: str) -> float:
    """A translation that is longer than this says things that `source` did not."""
    return _MAX_RATIO * length_letters(source) + _SLACK_LETTERS
