import io
import random
import zipfile

import openpyxl
import pytest

from edge_runtime import InputError, SettingsError
from edge_runtime.memory.rows import Document
from edge_runtime.memory.tables import read_lines, write_table

PAIRS = [("heat pump", "Wärmepumpe"), ("Smith, Inc.", "Smith AG")]
TBX2 = """<?xml version="1.0"?><!DOCTYPE martif SYSTEM "TBXcoreStructV02.dtd"><martif><text><body>
<termEntry><langSet xml:lang="en-US"><tig><term>heat pump</term></tig></langSet><langSet xml:lang="de">
<tig><term>Hitzepumpe</term><termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote></tig>
<ntig><termGrp><term>Wärmepumpe</term></termGrp></ntig></langSet></termEntry>
<termEntry><langSet xml:lang="en"><tig><term>Smith, Inc.</term></tig></langSet>
<langSet xml:lang="de"><tig><term>Smith AG</term></tig></langSet></termEntry></body></text></martif>"""
TBX3 = '<tbx xmlns="urn:iso:std:iso:30042:ed-2">{}</tbx>'.format(
    "".join(
        f'<conceptEntry><langSec xml:lang="en"><termSec><term>{en}</term></termSec></langSec>'
        f'<langSec xml:lang="de"><termSec><term>{de}</term></termSec></langSec></conceptEntry>'
        for en, de in PAIRS
    )
)
TMX = """<tmx><body><tu><tuv xml:lang="EN-GB"><seg>heat <bpt i="1">&lt;b></bpt>pump<ept i="1">&lt;/b></ept></seg></tuv>
<tuv xml:lang="de-DE"><seg><hi>Wärme</hi>pumpe</seg></tuv></tu><tu><tuv lang="en"><seg>Smith, Inc.</seg></tuv>
<tuv lang="de"><seg>Smith AG</seg></tuv></tu></body></tmx>"""
BODY = 'heat pump,Wärmepumpe\n"Smith, Inc.",Smith AG\n'


def pairs(name, content, langs=("en", "de"), encoding=None):
    rows = list(Document(name, content if isinstance(content, bytes) else content.encode(), encoding).rows(langs))
    return [tuple(row.texts[lang] for lang in langs) for row in rows if len(row.texts) > 1]


def workbook(rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", BODY),
        *(
            ("a.csv", f"{header}\n{BODY}")
            for header in ("en,de", "English (US),Deutsch", "Source,Target", "term_en,DE")
        ),
        ("a.csv", f"Our terms\nExported,2024-01-01\n\n,\nen,de\n\n{BODY},\n"),
        ("a.CSV", "sep=;\r\nde;en;Notes\r\n Wärmepumpe ;heat\xa0pump;a, b\r\nSmith AG;Smith, Inc.\r\n"),
        ("a.txt", "en\tde\rheat pump\tWärmepumpe\rSmith, Inc.\tSmith AG".encode("utf-16")),
        ("a.tsv", "\ufeffheat pump\tWärmepumpe\t\nSmith, Inc.\tSmith AG\t\n"),
        ("a.xlsx", workbook([["Terms"], [], [None, "English", "German"], *([None, *pair] for pair in PAIRS)])),
        ("a.tbx", TBX2),
        ("a.tbx", TBX3),
        ("a.tmx", TMX),
    ],
    ids=range(13),
)
def test_every_way_of_saving_it_gives_the_same_rows(name, content):
    assert pairs(name, content) == PAIRS


def test_a_legacy_encoding_is_named_by_an_option_and_scripts_show_the_direction():
    data = "热泵,heat pump\n".encode("gbk")
    with pytest.raises(InputError, match=r"a\.csv, line 1: .*--encoding"):
        pairs("a.csv", data, ("zh", "en"))
    assert pairs("a.csv", data, ("zh", "en"), "gbk") == [("热泵", "heat pump")]
    assert pairs("a.csv", data, ("en", "zh"), "gbk") == [("heat pump", "热泵")]
    with pytest.raises(SettingsError, match="unknown encoding"):
        pairs("a.csv", data, encoding="klingon")


def test_words_that_look_like_a_header_or_like_quoting_are_data():
    assert pairs("a.csv", "English,Englisch\nit,es\n") == [("English", "Englisch"), ("it", "es")]
    assert pairs("a.tsv", '"Yes," he said\t"Ja", sagte er\n') == [('"Yes," he said', '"Ja", sagte er')]


def bomb():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "x")
        archive.infolist()[0].file_size = 10**9
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "en,de\na,b\n\nSmith, Inc.,Smith AG\n", "line 4: it has 3 cells"),
        ("a.csv", "cat,Katze\n,Hund\n", "line 2: the first cell is empty"),
        ("a.csv", 'en,de\n"cat,Katze\ndog,Hund\n', "line 2: a quotation mark"),
        ("a.csv", "en,de\ncat," + "x" * 3000, "line 2: a cell is longer"),
        ("a.csv", "fr,de\nchat,Katze\n", "has French, German, and nothing in English"),
        ("a.csv", "en,fr\ncat,chat\n", "nothing in German"),
        ("a.csv", "\n,\n", "no entries"),
        ("a.xlsx", "not a zip", "not a workbook"),
        ("a.xlsx", bomb(), "unpacks to more"),
        ("a.xls", "x", "save it as .xlsx"),
        ("a.tbx", "<a>\n<b></a>", "line 2"),
        ("a.tmx", "<a>" * 1000, "nests deeper"),
        ("a.tmx", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "not XML that can be read"),
    ],
    ids=range(13),
)
def test_a_bad_file_is_refused_with_its_cause(name, content, message):
    with pytest.raises(InputError, match=message):
        pairs(name, content)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
def test_written_cells_stay_text_and_come_back_the_same(tmp_path, suffix):
    rng, path = random.Random(4), tmp_path / f"a{suffix}"
    cells = ["=1+1", "'=x", "@a", "007", *("".join(rng.choices("=+-@'\",;|a1é中", k=5)) for _ in range(200))]
    rows = [["en", "de"], *map(list, zip(cells[::2], cells[1::2], strict=True))]
    write_table(path, suffix, rows)
    assert [cells for _, cells in read_lines(path.read_bytes(), path.name, None)] == rows
    if suffix == ".xlsx":
        assert {cell.data_type for row in openpyxl.load_workbook(path).active for cell in row} == {"s"}
    else:
        assert "\n'=1+1" in path.read_text()
