"""Reads and writes the cells of CSV, TSV and XLSX files."""

import csv
import io
import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from edge_runtime.errors import InputError, SettingsError

MAX_FILE_BYTES = 500_000_000
Line = tuple[int, list[str]]  # its number, and its cells without the empty ones at the end
_SEPARATORS = "\t;|,"  # the rarer in prose goes first, and wins a tie
_SAMPLE_LINES = 50
_MAX_COLUMNS = 500
# A spreadsheet would run the first kind as a formula, and turn the second into a number or a date.
_NOT_TEXT = re.compile(r"'*(?:[=+\-@\t\r]|[\d\s.,:/%eE]+$)")
_BARE_QUOTATION = re.compile(r'(?m)(?:^|\t)"[^"\t\n]+" *[^"\s]')
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def decode(data: bytes, name: str, encoding: str | None) -> str:
    try:
        return data.decode(encoding or json.detect_encoding(data))
    except LookupError:
        raise SettingsError(f"unknown encoding {encoding!r}: use a name such as gbk, shift_jis or cp1252") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name}, line {line}: not {encoding or 'UTF-8'} text; name its encoding, as in --encoding gbk or cp1252"
        ) from None


def read_sheets(data: bytes, name: str, encoding: str | None) -> list[Iterator[Line]]:
    """The rows that hold anything, for each visible sheet. A text file is one sheet."""
    suffix = Path(name).suffix.lower()
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{name} cannot be read: save it as .xlsx or .csv")
    if suffix != ".xlsx":
        return [_trimmed(_text_lines(decode(data, name, encoding), name))]
    return [_trimmed(_sheet_lines(sheet, name)) for sheet in _worksheets(data, name)]


def _trimmed(lines: Iterable[Line]) -> Iterator[Line]:
    for number, raw in lines:
        cells = [" ".join(cell.split()) for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def _text_lines(text: str, name: str) -> Iterator[Line]:
    sample = list(islice(filter(str.strip, io.StringIO(text[:100_000], newline=None)), _SAMPLE_LINES))
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in sample]
    counts = {mark: sum(mark in line for line in unquoted) for mark in _SEPARATORS}
    # Sentences hold commas, so a rarer mark needs to be on only half as many lines.
    separator = next(mark for mark, count in counts.items() if 2 * count >= max(counts.values()))
    if Path(name).suffix.lower() == ".tsv" and (counts["\t"] or 2 * counts[separator] <= len(sample)):
        separator = "\t"
    # Tabs are often written with no quoting, and then a quotation can open a cell without enclosing it.
    quoting: Any = csv.QUOTE_NONE if separator == "\t" and _BARE_QUOTATION.search(text) else csv.QUOTE_MINIMAL
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, quoting=quoting)
    number = 1
    try:
        for cells in reader:
            if reader.line_num > number and any(separator in cell and "\n" in cell for cell in cells):
                raise csv.Error("a quotation mark opens a cell and is not closed")
            yield number, [cell[1:] if cell[:1] == "'" and _NOT_TEXT.match(cell) else cell for cell in cells]
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {number}: {error}") from None


@contextmanager
def _reading_workbook(name: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, KeyError, IndexError, ValueError, SyntaxError, OSError) as error:
        raise InputError(f"{name} is not a workbook that can be read: {error}") from error


def _worksheets(data: bytes, name: str) -> list[Any]:
    import openpyxl

    with _reading_workbook(name), warnings.catch_warnings():
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_FILE_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_FILE_BYTES // 10**6} MB")
        warnings.simplefilter("ignore")  # about styles, which are not read
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    return [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]


def _sheet_lines(sheet: Any, name: str) -> Iterator[Line]:
    with _reading_workbook(name):
        sheet.reset_dimensions()  # some programs write them wrongly
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            yield number, ["" if value is None else str(value) for value in values[:_MAX_COLUMNS]]


def write_table(path: Path, suffix: str, rows: Iterable[Sequence[str]]) -> None:
    """Every cell stays text when a spreadsheet opens the file."""
    if suffix != ".xlsx":
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file, "excel-tab" if suffix == ".tsv" else "excel")
            writer.writerows(["'" * bool(_NOT_TEXT.match(cell)) + cell for cell in row] for row in rows)
        return
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in rows:
        cells = [WriteOnlyCell(sheet, _UNPRINTABLE.sub("", text)) for text in row]
        for cell in cells:
            cell.data_type = "s"
        sheet.append(cells)
    book.save(path)
