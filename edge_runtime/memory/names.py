"""Tells a glossary's names and acronyms from the ordinary words that are spelt the same: Will, AIDS, Windows."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Literal

from edge_runtime.languages import ENGLISH

Style = Literal["lower", "title", "upper"]
_WORD = re.compile(r"[^\W\d_]+")
_ONLY_WORDS = re.compile(r"[^\W\d_]+(?:[ '’-][^\W\d_]+)*")
_MAX_ACRONYM_LETTERS = 5
_MAX_PARTICLE_LETTERS = 3  # "of" and "the" stay in lower case in a name
_LOOK_AROUND_CHARACTERS = 24
_BEFORE_SENTENCE = re.compile(r"(?:^|[.!?…:])[\W_]*$|\W[\"“„«‘]$")
_TITLE = re.compile(r"\b(?:Mr|Mrs|Ms|Dr|Prof)\.\s$")
_NUMBER = re.compile(r"\s\d")
# What shows that an English sentence begins with a name. A language model wrote these lists.
_AFTER_ONE_NAME = re.compile(
    r"['’]s\b|\s(?:is|was|has|does|says|wants|needs|uses|runs|makes|works|thinks|knows|isn|wasn|hasn|doesn)\b"
)
_AFTER_SUBJECT = re.compile(
    r"\s(?:will|would|can|could|should|must|are|were|have|had|did|said|told|took|made|went|came|won|got|[a-z]{3,}ed)\b"
    r"|\sand\s[A-Z]"
)


@cache
def lemmas(lang: str) -> Mapping[str, str]:
    """Each word of a language with its dictionary form, letter case kept. Empty if there is no such dictionary."""
    from simplemma.strategies import StreamDictionaryFactory
    from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

    code = {"no": "nb", "bs": "hbs", "hr": "hbs", "sr": "hbs"}.get(lang, lang)
    return StreamDictionaryFactory().get_dictionary(code) if code in SUPPORTED_LANGUAGES else {}


def _style(term: str) -> Style:
    if term.isupper():
        return "upper"
    first, *others = term.split()
    long_words = [word for word in others if len(word) > _MAX_PARTICLE_LETTERS]
    return "title" if all(word.istitle() for word in (first, *long_words)) else "lower"


def _is_acronym(term: str) -> bool:
    return term.isupper() and len(term) <= _MAX_ACRONYM_LETTERS


def usual_style(terms: Iterable[str]) -> Style:
    """How most of these terms are written. Some people begin every entry with a capital, or write all in capitals."""
    counts = Counter(_style(term) for term in terms if not _is_acronym(term))
    styles: tuple[Style, ...] = ("lower", "title", "upper")
    return max(styles, key=counts.__getitem__)


def needs_capital(term: str, translation: str, lang: str, *, usual: Style, is_kept: bool) -> bool:
    """Whether `term` is a name that in lower case would be ordinary words."""
    style = _style(term)
    if style == "lower" or not _ONLY_WORDS.fullmatch(term):
        return False
    # A stray capital, as in "Boiler,Therme", makes no name. "White House,Weißes Haus" and "Apple,苹果" may be names.
    is_title = " " in translation and _style(translation) == "title"
    has_no_case = translation.lower() == translation.upper()
    stands_out = style != usual and (_is_acronym(term) or is_title or has_no_case)
    if not (is_kept or stands_out or lemmas(lang).get(term) == term):
        return False
    return all(lemmas(lang).get(word, "").islower() for word in _WORD.findall(term.lower()))


def opens_sentence(text: str, start: int) -> bool:
    before = text[max(0, start - _LOOK_AROUND_CHARACTERS) : start]
    return bool(_BEFORE_SENTENCE.search(before)) and not _TITLE.search(before)


def has_telling_capital(text: str, start: int, stop: int, *, doubts_first_word: bool) -> bool:
    """Whether `text[start:stop]` has a capital that neither its place nor text all in capitals explains."""
    said = text[start:stop]
    around = f"{text[max(0, start - _LOOK_AROUND_CHARACTERS) : start]} {text[stop : stop + _LOOK_AROUND_CHARACTERS]}"
    is_shouted = said.isupper() and around.isupper() and len(_WORD.findall(around)) > 1
    if is_shouted or said.islower():
        return False
    return said[1:] != said[1:].lower() or not (doubts_first_word and opens_sentence(text, start))


def is_used_as_name(word: str, text: str, stop: int, lang: str, *, is_kept: bool) -> bool:
    """Whether what follows `word`, which opens a sentence and ends at `stop`, shows it to be a name."""
    if _NUMBER.match(text, stop):
        return True
    if lang != ENGLISH:
        return False
    # A product with a plural name is one thing: "Windows is slow", but "Windows can break" may be about glass.
    is_plural_product = is_kept and lemmas(lang).get(word.lower()) != word.lower()
    return bool(_AFTER_ONE_NAME.match(text, stop) or (not is_plural_product and _AFTER_SUBJECT.match(text, stop)))
