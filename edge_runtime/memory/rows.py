"""A glossary or phrasebook as rows that each say one thing in several languages."""

import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

from edge_runtime.errors import InputError
from edge_runtime.languages import NAMES, NOT_LATIN, spoken
from edge_runtime.memory.headers import Columns, find_header, first_labelled_row, labelled_columns, language_named
from edge_runtime.memory.tables import MAX_FILE_BYTES, Line, decode, read_sheets
from edge_runtime.text.units import script_of

MAX_CELL_CHARACTERS = 2000
_MAX_TITLE_ROWS = 10
_MAX_XML_DEPTH = 50
_YES = ("yes", "y", "x", "true", "1")
_LIST_MARKS = re.compile(r"\s*[|;,，；、]\s*")


@dataclass(frozen=True, slots=True)
class Row:
    where: str  # for messages: "terms.csv, line 3"
    texts: Mapping[str, str]  # this and the next two are by language
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    pronunciations: Mapping[str, str] = field(default_factory=dict)
    keep: bool = False  # it is not to be translated

    def language_for(self, lang: str) -> str | None:
        """Either script of Chinese serves the other."""
        return lang if lang in self.texts else next((own for own in self.texts if spoken(own) == spoken(lang)), None)

    def translates(self, source: str, target: str) -> bool:
        return bool(self.language_for(source) and self.language_for(target))


@dataclass(frozen=True, slots=True)
class Document:
    """A file's name, which gives its format, and what is in it."""

    name: str
    data: bytes = field(repr=False)
    encoding: str | None = None

    @classmethod
    def read(cls, path: str | os.PathLike[str], encoding: str | None = None) -> "Document":
        try:
            with Path(path).open("rb") as file:
                is_large = os.fstat(file.fileno()).st_size > MAX_FILE_BYTES
                data = b"" if is_large else file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise InputError(f"cannot read {os.fspath(path)}: {error.strerror}") from error
        if is_large or len(data) > MAX_FILE_BYTES:
            raise InputError(f"{os.fspath(path)} is larger than {MAX_FILE_BYTES // 10**6} MB")
        return cls(os.fspath(path), data, encoding)

    def rows(self, langs: Sequence[str]) -> Iterator[Row]:
        """`langs` are the source and the targets in use, if any: the file must serve them."""
        is_xml = Path(self.name).suffix.lower() in (".tbx", ".tmx", ".xml")
        found: set[str] = set()
        for row in self._xml_rows() if is_xml else self._table_rows(langs):
            if max(map(len, row.texts.values())) > MAX_CELL_CHARACTERS:
                raise InputError(f"{row.where}: a cell is longer than {MAX_CELL_CHARACTERS:,} characters")
            found.update(row.texts)
            yield row
        if not found:
            raise InputError(f"{self.name} has no entries")
        for wanted in (langs[:1], langs[1:] if len(found) > 1 else ()):
            if wanted and not set(map(spoken, wanted)) & set(map(spoken, found)):
                has, lacks = (", ".join(sorted(NAMES[lang] for lang in side)) for side in (found, wanted))
                raise InputError(f"{self.name} has {has}, and nothing in {lacks}")

    def _table_rows(self, langs: Sequence[str]) -> Iterator[Row]:
        """The rows of the first sheet whose header fits `langs`, since notes or other languages may come before it."""
        sheets = [
            (list(islice(lines, _MAX_TITLE_ROWS + 1)), lines)
            for lines in read_sheets(self.data, self.name, self.encoding)
        ]
        sheets = [(top, rest) for top, rest in sheets if top]
        if not sheets:
            return
        chosen = max(range(len(sheets)), key=lambda at: _likeness_to_terms(sheets[at][0], langs))
        first_top, first_rest = sheets[0]
        is_bare_pairs = all(len(cells) == 2 for _, cells in first_top) and not find_header(first_top, langs)
        if chosen > 0 and is_bare_pairs and len(langs) == 2:  # they may be terms as well as notes
            yield from self._rows_without_header(first_top, first_rest, langs)
        yield from self._sheet_rows(*sheets[chosen], langs)

    def _sheet_rows(self, top: list[Line], rest: Iterator[Line], langs: Sequence[str]) -> Iterator[Row]:
        if (first := first_labelled_row(top)) is not None:
            yield from map(self._labelled_row, chain(top[first:], rest))
        elif header := find_header(top, langs):
            number, names = top[header.index]
            below = [cells for _, cells in top[header.index + 1 :] if cells != names]
            if below and all(cells[at : at + 1] == [names[at]] for cells in below for at in header.columns):
                raise InputError(
                    f"{self.name}, line {number}: the columns with language codes hold no terms; "
                    "write the term, its translation and then the two codes, or start with a row such as en,de"
                )
            for line in chain(top[header.index + 1 :], rest):
                if line[1] != names and (row := self._row(line, header.columns, len(names))):
                    yield row
        else:
            yield from self._rows_without_header(top, rest, langs)

    def _labelled_row(self, line: Line) -> Row:
        number, cells = line
        row = self._row(line, labelled_columns(cells), len(cells))
        if row is None or not cells[0]:
            raise InputError(
                f"{self.name}, line {number}: it is not a term, its translation and their two language codes, "
                "as the rows around it are"
            )
        return row

    def _rows_without_header(self, top: list[Line], rest: Iterator[Line], langs: Sequence[str]) -> Iterator[Row]:
        margin = min((next(at for at, cell in enumerate(cells) if cell) for _, cells in top), default=0)
        pairs = [cells[margin:] for _, cells in top if len(cells) == margin + 2]
        if not langs or (pairs and len(langs) > 2):
            raise InputError(f"{self.name} does not say which languages it holds: add a first row such as en,de")
        order = list(langs[:2])
        if pairs and len(order) == 2 and _is_reversed(pairs, order):
            order.reverse()
        # Captions have no target, and need only the first column.
        columns = {margin + at: ("texts", lang) for at, lang in enumerate(order)}
        for number, cells in chain(top, rest):
            if len(cells) > margin + 2 or not cells[margin:][:1] or not cells[margin]:
                problem = "the first cell is empty" if len(cells) <= margin + 2 else f"it has {len(cells)} cells, not 2"
                raise InputError(
                    f"{self.name}, line {number}: {problem}; quote a cell that holds the separator, "
                    "or name the columns in a first row such as en,de"
                )
            if row := self._row((number, cells), columns, margin + 2):
                yield row

    def _row(self, line: Line, columns: Columns, width: int) -> Row | None:
        number, cells = line
        where = f"{self.name}, line {number}"
        if len(cells) > width:
            raise InputError(
                f"{where}: it has {len(cells)} cells and the header has {width}; quote a cell that holds the separator"
            )
        texts: dict[str, str] = {}
        aliases: dict[str, list[str]] = {}
        pronunciations, keep = {}, False
        for at, (kind, lang) in columns.items():
            if at >= len(cells) or not (cell := cells[at]):
                continue
            if kind == "texts" and lang not in texts:
                texts[lang] = cell
            elif kind == "pronunciations":
                pronunciations[lang] = cell
            elif kind == "keep":
                keep = cell.casefold() in _YES
            else:  # a second column in one language, such as en-GB beside en-US, gives aliases too
                aliases.setdefault(lang, []).extend(
                    [cell] if kind == "texts" else filter(None, _LIST_MARKS.split(cell))
                )
        if not texts and (aliases or pronunciations):
            raise InputError(f"{where}: it has an alias or a pronunciation, but no term")
        return Row(where, texts, aliases, pronunciations, keep or len(texts) == 1) if texts else None

    def _xml_rows(self) -> Iterator[Row]:
        """TBX 2 and 3, and TMX."""
        from defusedxml.ElementTree import iterparse

        source: Any = (
            io.StringIO(decode(self.data, self.name, self.encoding)) if self.encoding else io.BytesIO(self.data)
        )
        count = depth = 0
        try:
            for event, element in iterparse(source, ("start", "end")):
                depth += 1 if event == "start" else -1
                if depth > _MAX_XML_DEPTH:
                    raise ValueError(f"it nests deeper than {_MAX_XML_DEPTH}")
                if event == "end" and _tag(element) in ("tu", "termentry", "conceptentry"):
                    count += 1
                    if row := _xml_row(element, f"{self.name}, entry {count}"):
                        yield row
                    element.clear()
        except (SyntaxError, ValueError, LookupError) as error:
            hint = "" if self.encoding else "; if it is in a legacy encoding, name that with --encoding"
            raise InputError(f"{self.name} is not XML that can be read: {error}{hint}") from error


def _likeness_to_terms(top: Sequence[Line], langs: Sequence[str]) -> tuple[bool, bool]:
    """A sheet's rank: one with a header for `langs` goes before one without, and then one with several columns."""
    header = find_header(top, langs)
    return bool(header and header.serves(langs)), any(len(cells) > 1 for _, cells in top)


def _is_reversed(pairs: Sequence[Sequence[str]], langs: Sequence[str]) -> bool:
    """With no header the source comes first, unless the scripts show otherwise."""
    is_latin = [script_of("".join(column)) == "LATIN" for column in zip(*pairs, strict=True)]
    return is_latin[0] != is_latin[1] and is_latin[::-1] == [spoken(lang) not in NOT_LATIN for lang in langs]


def _tag(element: Any) -> str:
    return str(element.tag).rpartition("}")[2].lower()


def _text(element: Any) -> str:
    """TMX keeps the formatting codes of the original file inside a segment; only `hi` holds words."""
    inner = "".join((_text(child) if _tag(child) == "hi" else "") + (child.tail or "") for child in element)
    return (element.text or "") + inner


def _xml_row(entry: Any, where: str) -> Row | None:
    texts: dict[str, str] = {}
    aliases = {}
    for section in entry:
        code = next((value for name, value in section.attrib.items() if name.rpartition("}")[2] == "lang"), "")
        if not (lang := language_named(code.casefold())):
            continue
        ranked = []
        for group in section.iter():
            for term in (child for child in group if _tag(child) in ("term", "seg")):
                status = " ".join(note.text or "" for note in group if _tag(note) == "termnote")
                ranked.append((bool(re.search("deprecated|superseded", status)) - ("preferred" in status), _text(term)))
        if terms := [" ".join(text.split()) for _, text in sorted(ranked, key=lambda pair: pair[0]) if text.strip()]:
            texts.setdefault(lang, terms[0])
            aliases[lang] = terms[1:]
    return Row(where, texts, aliases, keep=any(map(_says_to_keep, entry.iter()))) if texts else None


def _says_to_keep(element: Any) -> bool:
    """Weblate's two marks for a term that is not to be translated."""
    if element.get("type", "").casefold() == "translation needed":
        return bool((element.text or "").strip().casefold() == "no")
    return "read-only" in element.get("weblate-flags", "")
