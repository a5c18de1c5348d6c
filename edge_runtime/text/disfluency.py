"""Speech as people speak it: hesitations, fillers, stutters and false starts. The word lists are model-written."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from edge_runtime.languages import ENGLISH, spoken
from edge_runtime.text.units import UNSPACED, is_unspaced

# Sounds that are no word of the language. Those that can mean yes or no, such as "uh-huh", are not among them.
_FILLERS = {
    "en": "u+h+m*|u+m+|e+r+m*|a+h+|e+h+m*|h+m+",
    "de": "ä+h+m*|ö+h+m*|e+h+m+|h+m+",
    "es": "e+h+m*|e+m+",
    "fr": "h?eu+h+|hum+",
    "it": "e+h+m+|u+h+m+",
    "nl": "e+u?h+m*|u+h+m*",
    "pl": "y{2,}|e{2,}",
    "pt": "h?ã+h*|ahn",
    "ru": "э+(?:-э+)*м*",
    "ja": "えー+っ?と?|えっと|あのー+|そのー+",
    "ko": "어+",
    "zh": "呃|嗯",
}
_ASIDES = {"en": [("you", "know"), ("i", "mean"), ("like",)]}  # fillers only where commas set them off
# Words that no sentence ends with.
_NEVER_LAST = {
    "en": "a an the and or but because if whether than my your our their its",
    "de": "und oder dass weil wenn ob sondern des im am zum zur vom beim für von",
    "es": "a al de del el la los las un y o pero que porque con sin por para en mi su sus",
    "fr": "à au aux de du des le la les et ou mais que parce dans sur par en mon ma mes ses",
    "it": "a al di del della il lo la gli le un e o ma che con per da in",
    "nl": "de en of omdat als",
    "pt": "a ao de do da o os as e ou mas que com para por em na",
    "ru": "и а но или в на с к по для от из чтобы если",
    "zh": "和 跟 把 被 从 因为 所以 但是 而且 或者 如果 就是 然后 比如 对于 关于",
}
# Words that a few sentences end with, as in "Let us move on."
_SELDOM_LAST = {
    "en": "of to in on at by for from with into about as like that which who when where so is are was were be been "
    "have has had will would can could should i we they he she it's that's there's some",
    "de": "der die das den dem eine einem einen aber in bei als wie",
}
# With the two lists above, these are the words that people stumble over.
_OTHER_FUNCTION_WORDS = {
    "en": "you it this these those there what how why do does did don't i'm i've we're we've they're you're just",
    "de": "ich wir sie es ist sind",
    "es": "yo es se lo",
    "fr": "je il on ce c'est",
    "zh": "我 你 他 她 它 这 那 就",
}
# Doubling one of these can be meant.
_RIGHTLY_DOUBLED = {"en": "that is has have had do there", "de": "die der das den sie ist sind", "zh": "和 跟 把 被 从"}
_LAST_WORD_CHARACTERS = 40
_MAX_REPEATED_WORDS = 5
_MAX_FALSE_START_WORDS = 3
_LETTERS = rf"(?:(?![{UNSPACED}])\w)+"
_WORD = re.compile(rf"{_FILLERS['ja']}|{_LETTERS}(?:['’.,:-]{_LETTERS})*|\w")
_BREAK = re.compile(r"\.{2,}|…|^-(?:\s|$)|--|—")  # how recognisers write speech that is cut off
_CUT_SHORT = re.compile(r"-+\s")
_HESITATION_MARKS = re.compile(r"(?:\.+|…|-+)\s+")
# A translator takes this "sorry" for regret, and the second number then no longer takes the place of the first.
_CORRECTION = re.compile(r"(?<=\d, )(?:sorry|I mean)(?=,? \W?\d)")
_STOP = re.compile(r"[.。]")
_COMMA = re.compile(r"[,，、]")


@cache
def _function_words(lang: str) -> frozenset[str]:
    tables = (_NEVER_LAST, _SELDOM_LAST, _OTHER_FUNCTION_WORDS)
    return frozenset(word for table in tables for word in table.get(lang, "").split())


def _is_abbreviation(word: str) -> bool:
    """Such as ER, IT, or the A of "plan A"."""
    return word.isupper() and word != "I"


def is_filler(word: str, lang: str) -> bool:
    sounds = _FILLERS.get(spoken(lang))
    return bool(sounds and re.fullmatch(sounds, word.lower())) and not _is_abbreviation(word)


def breaks_off(text: str, lang: str, *, is_sure_of_stop: bool) -> bool:
    """Whether a pause after `text` is a hesitation. `is_sure_of_stop` is the recogniser's view of its last mark."""
    tail = text[-_LAST_WORD_CHARACTERS:]
    words = list(_WORD.finditer(tail))
    if not words:
        return False
    word, marks = words[-1].group(), tail[words[-1].end() :]
    if re.search("[?!？！]", marks):
        return False
    if _BREAK.search(marks) or _COMMA.search(marks) or (len(words) > 1 and is_filler(word, lang)):
        return True
    if _is_abbreviation(word):
        return False
    lang = spoken(lang)
    if lang == "zh" and word not in _NEVER_LAST[lang].split():
        word = tail[: words[-1].end()][-2:]  # most Chinese words have two characters
    if word.lower() in _NEVER_LAST.get(lang, "").split():
        return True
    return word.lower() in _SELDOM_LAST.get(lang, "").split() and not (is_sure_of_stop and _STOP.search(marks))


@dataclass(frozen=True, slots=True)
class _Word:
    text: str
    marks: str  # all between it and the next word

    @property
    def key(self) -> str:
        return self.text.lower()

    @property
    def is_abbreviation(self) -> bool:
        return _is_abbreviation(self.text)


def fluent(text: str, lang: str) -> str:
    """A spoken sentence, or the start of one, without its fillers, stutters and false starts."""
    lang = spoken(lang)
    text = _CORRECTION.sub("or rather", text) if lang == ENGLISH else text
    matches = list(_WORD.finditer(text))
    if not matches:
        return text
    stops = [*(match.start() for match in matches[1:]), len(text)]
    said = [_Word(match.group(), text[match.end() : stop]) for match, stop in zip(matches, stops, strict=True)]
    kept: list[_Word] = []
    for word in _without_fillers(said, lang):
        kept.append(word)
        if reparandum := _reparandum(kept, lang):
            del kept[reparandum]
    if not kept:
        return ""
    words = "".join(word.text + _mended(word, lang) for word in kept[:-1]) + kept[-1].text
    if said[0].text.istitle() and kept[0].text.islower():
        words = words[0].upper() + words[1:]
    return text[: matches[0].start()] + words + said[-1].marks


def _without_fillers(said: Sequence[_Word], lang: str) -> list[_Word]:
    """Alone, 嗯 is a yes. After a number, "um" can be its unit."""
    if lang == "zh" and all(word.text == "嗯" for word in said):
        return list(said)
    kept: list[_Word] = []
    at = 0
    while at < len(said):
        length = _filler_length(said, at, lang)
        if not length:
            kept.append(said[at])
        elif kept and kept[-1].key in _function_words(lang) and _COMMA.match(kept[-1].marks):
            kept[-1] = _Word(kept[-1].text, kept[-1].marks[1:])  # the comma was only the filler's
        elif kept and not kept[-1].marks and not is_unspaced(kept[-1].text[-1]):
            kept[-1] = _Word(kept[-1].text, " ")  # the filler was all that parted it from the next word
        at += length or 1
    return kept


def _filler_length(said: Sequence[_Word], at: int, lang: str) -> int:
    """How many words from `at` on are one filler."""
    word = said[at]
    is_set_off = not at or bool(said[at - 1].marks.strip())
    is_unit = not is_set_off and said[at - 1].text[-1].isdigit() and word.key == "um"
    if is_filler(word.text, lang) and not is_unit and "!" not in word.marks:
        return 1
    for aside in _ASIDES.get(lang, ()):
        words = said[at : at + len(aside)]
        is_before_number = any(other.text[0].isdigit() for other in said[at + len(aside) : at + len(aside) + 1])
        if is_set_off and tuple(word.key for word in words) == aside and _COMMA.match(words[-1].marks):
            return 0 if is_before_number else len(aside)  # there it can be a correction, or mean "about"
    return 0


def _reparandum(words: Sequence[_Word], lang: str) -> slice | None:
    """The words that the last one shows to have been said in vain, if any."""
    keys = [word.key for word in words[-2 * _MAX_REPEATED_WORDS :]]
    if len(words) < 2:
        return None
    before = words[-2]
    if _CUT_SHORT.match(before.marks) and before.key.isalpha() and keys[-1].startswith(before.key):
        return slice(-2, -1)  # "wou- would"
    for size in range(1, len(keys) // 2 + 1):
        first = words[-2 * size : -size]
        if keys[-2 * size : -size] == keys[-size:] and _is_stutter(first, lang):
            return slice(-2 * size, -size)
    for size in range(2, min(len(keys) - 1, _MAX_FALSE_START_WORDS) + 1) if _BREAK.search(before.marks) else ():
        start = words[-size - 1 : -1]  # "we were... we went"
        whole_words = start[:-1] if _CUT_SHORT.match(before.marks) else start
        if start[0].key == keys[-1] and all(word.key in _function_words(lang) for word in whole_words):
            return slice(-size - 1, -1)
    return None


def _is_stutter(first: Sequence[_Word], lang: str) -> bool:
    """Whether words that are said again at once mean no more for it. "No, no", "very very" and "four four" do."""
    functional = [word.key in _function_words(lang) and not word.is_abbreviation for word in first]
    if len(first) > 1 and all(functional):
        return True
    is_unbroken = not any(word.marks.strip() for word in first[:-1])
    has_digit = any(character.isdigit() for word in first for character in word.text)
    can_be_meant = first[0].key in _RIGHTLY_DOUBLED.get(lang, "").split()
    return functional[0] and is_unbroken and not has_digit and not can_be_meant


def _mended(word: _Word, lang: str) -> str:
    """The marks after a word in mid-sentence, less those that only show a hesitation."""
    if _HESITATION_MARKS.fullmatch(word.marks) and word.key in _function_words(lang) and not word.is_abbreviation:
        return " "
    return word.marks
