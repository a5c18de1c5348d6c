"""Puts words that are in capitals for emphasis into lower case. Models have seen few, and mistake their meaning."""

import re

from edge_runtime.memory.keys import NEGATIONS
from edge_runtime.text.units import UNSPACED

_WORD = re.compile(rf"[^\W{UNSPACED}]+(?:['’][^\W{UNSPACED}]+)*")
_NEGATION = re.compile(rf"(?:{NEGATIONS}|\w+n['’]t)", re.IGNORECASE)
_VOWEL = re.compile(r"[AEIOUY]|[^\x00-\x7f]")
_MIN_RUN_WORDS = 3  # fewer in a row may be acronyms: "US GDP"
_MIN_LONG_LETTERS = 7  # few acronyms are as long


def without_emphasis(text: str) -> str:
    """Every character keeps its place. Acronyms such as BBC and MP3 keep their capitals, as far as they can be told."""
    words = list(_WORD.finditer(text))
    is_all_capitals = all(character.isupper() for character in text if character.isalpha())
    characters = list(text)
    for run in _runs(text, words):
        is_emphasis = is_all_capitals or len(run) >= _MIN_RUN_WORDS or any(_is_plain_word(word[0]) for word in run)
        for word in run:
            if is_emphasis and _could_be_spoken(word[0]):
                start = word.start() + (word is words[0] or word[0].startswith(("I'", "I’")))
                characters[start : word.end()] = [letter.lower()[0] for letter in text[start : word.end()]]
    return "".join(characters)


def _runs(text: str, words: list[re.Match[str]]) -> list[list[re.Match[str]]]:
    """The words in capitals, grouped where only spaces part them. A list of acronyms has commas."""
    runs: list[list[re.Match[str]]] = []
    for word in words:
        if not word[0].isupper():
            continue
        if runs and text[runs[-1][-1].end() : word.start()].isspace():
            runs[-1].append(word)
        else:
            runs.append([word])
    return runs


def _is_plain_word(word: str) -> bool:
    return len(word) >= _MIN_LONG_LETTERS or bool(_NEGATION.fullmatch(word))


def _could_be_spoken(word: str) -> bool:
    return word != "I" and bool(_VOWEL.search(word)) and not any(map(str.isdigit, word))
