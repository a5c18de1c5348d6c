"""Writes a model's output as its language is written."""

import re
from functools import cache
from typing import Any

from edge_runtime.events import Draft, Event
from edge_runtime.text.units import is_unspaced

_CONVERSIONS = {"zh": "t2s", "zh-Hant": "s2t"}  # models drift between the two scripts
_FULL_WIDTH = {"zh": "，。？！；：", "zh-Hant": "，。？！；：", "ja": "、。？！；："}
_ASCII_MARKS = ",.?!;:"
_CONTEXT_CHARACTERS = 8
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ufffd]")


@cache
def _converter(lang: str) -> Any:
    import opencc

    return opencc.OpenCC(_CONVERSIONS[lang])


def in_script(text: str, lang: str) -> str:
    return str(_converter(lang).convert(text)) if lang in _CONVERSIONS else text


class Writer:
    """Turns successive pieces of raw text into pieces that join up with the right spaces, marks and script."""

    def __init__(self, lang: str) -> None:
        self._lang, self._tail = lang, ""
        self._draft: str | None = ""
        self._written(" ")  # loads the converter before speech is waiting for it

    def write(self, text: str) -> str:
        written = self._written(text)
        self._draft = self._draft and None  # it held these words, so a new one is due even if it reads the same
        self._tail = (self._tail + _UNPRINTABLE.sub("", text))[-_CONTEXT_CHARACTERS:]
        return written

    def draft(self, text: str) -> list[Event]:
        """The uncommitted tail as an event, if it has changed."""
        previous, self._draft = self._draft, self._written(text)
        return [] if self._draft == previous else [Draft(self._lang, self._draft)]

    def _written(self, text: str) -> str:
        text = _UNPRINTABLE.sub("", text)
        if self._lang in _FULL_WIDTH:
            # What came before settles marks, and characters with two forms such as 发 in 头发.
            before, whole = self._full_width(self._tail), self._full_width(self._tail + text)
            text = in_script(whole, self._lang)[len(before) :]
        return text if self._tail.strip() else text.lstrip()

    def _full_width(self, text: str) -> str:
        marks, written, last = dict(zip(_ASCII_MARKS, _FULL_WIDTH[self._lang], strict=True)), [], ""
        for space, character in re.findall(r"(\s*)(\S)", text):
            if is_unspaced(last) or is_unspaced(character):
                space, character = "", marks.get(character, character)
            written.append(space + character)
            last = character
        return "".join(written)
