"""Where sentences and clauses end."""

import re
from collections.abc import Iterator

from edge_runtime.text.units import has_words

_CLOSERS = "\"'”’»«“)\\]」』）】"
_STOP = re.compile(f"[。！？｡]+[”’」』）】]*|(?<![.!?…؟।۔։።])[.!?…؟।۔։።]+[{_CLOSERS}]*(?=\\s|$)")
CLAUSE_END = re.compile(f"[，、；：。！？]+[”’」』）】]*|[,;:.!?…،؛؟।۔][{_CLOSERS}]*(?=\\s|$)")
_LAST_WORD = re.compile(r"[\w.]*$")
_NEXT_LETTER = re.compile(r"\W{0,8}(\w)")
_DOTTED = re.compile(r"(?:[^\W\d]{1,2}\.)+[^\W\d]")  # "U.S", "z.B", "p.m"
_LOOK_BACK_CHARACTERS = 24
_MAX_SHORT_FORM_LETTERS = 4  # a stop after a longer word ends the sentence, also if the next begins in lower case

# Short forms that stand before a name, so a capital after them says nothing.
_TITLES = {
    "": "dr prof mr mrs ms st mt vs",
    "en": "sen rep gov gen col lt sgt capt rev hon messrs cf approx",
    "de": "hr fr einschl bzw ca vgl ggf evtl inkl sog mio mrd dipl ing",
    "es": "sr sra srta dra ud uds lic ing av ee",
    "fr": "mme mlle mm me pr ste",
    "it": "sig dott avv ing",
    "nl": "dhr mevr drs ir bijv",
    "pl": "ul np tzw mgr",
    "pt": "sr sra dra eng av",
    "ru": "ул им проф тов",
}
_BEFORE_NUMBERS = frozenset(
    re.findall(r"\w+", "no nr fig p pp vol art abs ch sec tel pág núm jan feb mar apr aug sep sept oct nov dec")
)
_DOTTED_ORDINALS = frozenset({"cs", "da", "de", "et", "fi", "hr", "hu", "is", "lv", "no", "pl", "sk", "sl", "sr", "tr"})
_SENTENCE_OPENERS = frozenset(re.findall(r"\w+", "The This That These It He She They We But However There"))


def ends_sentence(text: str, following: str, lang: str) -> bool:
    """Whether a sentence ends with `text`. `following` is what comes next, or empty if that is not known."""
    tail = text[-_LOOK_BACK_CHARACTERS:].rstrip()
    stop = next((match for match in _STOP.finditer(tail) if match.end() == len(tail)), None)
    if stop is None:
        return False
    if stop.group()[0] in "。！？｡":
        return True
    if following and not following[0].isspace():
        return False
    next_letter = match.group(1) if (match := _NEXT_LETTER.match(following)) else ""
    if stop.group() != ".":
        return not next_letter.islower()
    word = match.group() if (match := _LAST_WORD.search(tail[: stop.start()])) else ""
    if next_letter.islower() and not (word.isalpha() and len(word) > _MAX_SHORT_FORM_LETTERS):
        return False
    if word.lower() in f"{_TITLES['']} {_TITLES.get(lang, '')}".split():
        return False
    if word.lower() in _BEFORE_NUMBERS and next_letter.isdigit():
        return False
    is_initial = len(word) == 1 and word.isalpha() and word != "I"
    is_ordinal = lang in _DOTTED_ORDINALS and word.isdigit() and len(word) <= 2
    if is_initial or is_ordinal or _DOTTED.fullmatch(word):
        return not following or following.split(maxsplit=1)[0].rstrip(",") in _SENTENCE_OPENERS
    return True


def split_sentences(text: str, lang: str) -> Iterator[str]:
    """Cut `text` into sentences, each with the space before it, so that they join to `text` again."""
    start, length = 0, len(text.rstrip())
    for stop in _STOP.finditer(text):
        end = stop.end()
        tail, following = text[max(start, end - _LOOK_BACK_CHARACTERS) : end], text[end : end + _LOOK_BACK_CHARACTERS]
        if end < length and has_words(tail) and ends_sentence(tail, following if following.strip() else "", lang):
            yield text[start:end]
            start = end
    if start < len(text):
        yield text[start:]


def split_long(text: str, max_characters: int) -> Iterator[str]:
    """Cut `text` into parts that a model can take, at a clause end or else a space."""
    start = 0
    while len(text) - start > max_characters:
        head = text[start : start + max_characters]
        clause_ends = [
            match.end() for match in CLAUSE_END.finditer(head, max_characters // 3) if match.end() < len(head)
        ]
        cut = clause_ends[-1] if clause_ends else head.rfind(" ", max_characters // 3)
        cut = cut if cut > 0 else max_characters
        yield head[:cut]
        start += cut
    if start < len(text):
        yield text[start:]
