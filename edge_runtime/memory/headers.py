"""Finds out what the columns of a glossary or phrasebook hold, from its first rows."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from edge_runtime.errors import SettingsError
from edge_runtime.languages import language_code, spoken
from edge_runtime.memory.tables import Line

Columns = Mapping[int, tuple[str, str]]  # by position: a field of `Row`, and its language
_EXTRA_COLUMNS = {
    "aliases": re.compile(r"alias(?:es)?|synonyms?|variants?"),
    "pronunciations": re.compile(r"pronunciations?|pronounced?|say as|sounds like"),
    "keep": re.compile(r"do ?n[o']?t translate|dnt|keep"),
}
_SIDES = (
    re.compile(r"(?:source|src|original)(?: term| text| phrase)?|terms?|phrases?|原文|术语"),
    re.compile(r"(?:target|tgt)(?: term| text| phrase)?|translations?|译文"),
)
_FILLER = re.compile(r"\b(?:source|target|terms?|translations?|text|phrases?|language|lang)\b")
_REGION = re.compile(r"(\S+) (?:[a-z]{2}|\d{3}|han[st](?: [a-z]{2})?|simplified|traditional)")
_ALSO_ROW_NUMBERS = ("id", "no")  # Indonesian and Norwegian
_IDENTIFIER = re.compile(r"[\d_]")
_LANGUAGE_CODE = re.compile(r"[A-Za-z]{2,3}(?:[-_][A-Za-z]{2,4})?")


@dataclass(frozen=True, slots=True)
class Header:
    index: int  # among the rows
    columns: Columns

    def serves(self, langs: Sequence[str]) -> bool:
        """Whether it has the source and, unless it has only one language, a target."""
        named = {spoken(lang) for kind, lang in self.columns.values() if kind == "texts"}
        sides = (langs[:1], langs[1:] if len(named) > 1 else ())
        return all(named.intersection(map(spoken, side)) for side in sides if side)


def find_header(top: Sequence[Line], langs: Sequence[str]) -> Header | None:
    """The header among a table's first rows. Titles may stand above it."""
    rows = [cells for _, cells in top]
    has_columns = any(len(cells) > 1 for cells in rows)
    first = next((index for index, cells in enumerate(rows) if len(cells) > 1), 0)
    for index, cells in enumerate(rows):
        is_title = has_columns and len(cells) == 1
        if not is_title and (columns := _columns(cells, rows[index + 1 :], langs, is_first=index == first)):
            return Header(index, columns)
    return None


def labelled_columns(cells: Sequence[str]) -> Columns:
    """The columns of a row that names its own languages, as DeepL's do: `boiler,Therme,EN,DE`. Empty for other rows."""
    if len(cells) < 4 or not all(map(_LANGUAGE_CODE.fullmatch, cells[2:4])):
        return {}
    source, target = (language_named(code.casefold()) for code in cells[2:4])
    return {0: ("texts", source), 1: ("texts", target)} if source and target else {}


def first_labelled_row(top: Sequence[Line]) -> int | None:
    """Where rows that name their own languages begin, if most from there on do. `ID,Topic,en,de` alone is a header."""
    are_labelled = [bool(labelled_columns(cells)) for _, cells in top]
    if True not in are_labelled:
        return None
    first = are_labelled.index(True)
    if any(_columns(cells, (), (), is_first=True) for _, cells in top[:first]):
        return None  # they are words under a header
    return first if 2 * sum(are_labelled) > len(top) - first else None


def language_named(words: str) -> str | None:
    """Our code for a language's code or name in lower case, perhaps with a region."""
    region = _REGION.fullmatch(words)
    for spelling in (words, *([words.replace(" ", "-"), region.group(1)] if region else ())):
        with suppress(SettingsError):
            return language_code(spelling)
    return None


def _columns(cells: Sequence[str], below: Sequence[Sequence[str]], langs: Sequence[str], *, is_first: bool) -> Columns:
    """What each column holds, and in which language; nothing if this row is not a header."""
    columns = {}
    for at, cell in enumerate(cells):
        words = " ".join(re.findall(r"[^\W_]+(?:'t)?", cell.casefold()))
        kind, pattern = next(((k, p) for k, p in _EXTRA_COLUMNS.items() if p.search(words)), ("texts", None))
        rest = " ".join(_FILLER.sub("", pattern.sub("", words) if pattern else words).split())
        side = next((index for index, side in enumerate(_SIDES) if side.fullmatch(words)), None)
        if words in _ALSO_ROW_NUMBERS and _holds_identifiers(at, below):
            columns[at] = ("ignored", "")
        elif lang := language_named(rest):
            columns[at] = (kind, lang)
        elif pattern and not rest:
            columns[at] = (kind, "")
        elif side is not None and side < len(langs) <= 2:
            columns[at] = ("texts", langs[side])
    named = list(dict.fromkeys(lang for kind, lang in columns.values() if kind == "texts"))
    is_in_use = not langs or bool(set(map(spoken, named)) & set(map(spoken, langs)))
    is_all_known = len(columns) == len(list(filter(None, cells)))
    # "it,es" further down is a pair of words, and so is "English,Englisch" anywhere.
    is_lone_column = len(named) == 1 and is_in_use and is_all_known and (is_first or len(columns) > 1)
    if not (len(named) > 1 and (is_first or is_in_use)) and not (is_lone_column and _is_one_of_each(columns)):
        return {}
    source = next((lang for lang in named if langs and spoken(lang) == spoken(langs[0])), named[0])
    unlabelled = {"aliases": source, "pronunciations": named[:2][-1], "keep": ""}
    return {at: (kind, lang or unlabelled[kind]) for at, (kind, lang) in columns.items() if kind != "ignored"}


def _holds_identifiers(at: int, rows: Sequence[Sequence[str]]) -> bool:
    values = [cells[at] for cells in rows if at < len(cells) and cells[at]]
    return 2 * sum(bool(_IDENTIFIER.search(value)) for value in values) > len(values)


def _is_one_of_each(columns: Columns) -> bool:
    return len(set(columns.values())) == len(columns)
