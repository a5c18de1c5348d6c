import io
import random
import zipfile

import openpyxl
import pytest

from edge_runtime import InputError, SettingsError
from edge_runtime.memory.rows import Document
from edge_runtime.memory.tables import read_sheets, write_table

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


def workbook(*sheets):
    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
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
        ("a.csv", BODY.replace("\n", ",EN,DE\n")),
        ("a.csv", "source,target,source_lang,target_lang\n" + BODY.replace("\n", ",en-GB,de\n")),
        ("a.csv", 'No.,Topic,en,de\n1,a,heat pump,Wärmepumpe\n2,b,"Smith, Inc.",Smith AG\n'),
        ("a.csv", 'ID,source,target\nT-1,heat pump,Wärmepumpe\nT-2,"Smith, Inc.",Smith AG\n'),
        ("a.xlsx", workbook([["Notes"], ["Owner", "Ann"]], [["en", "fr"], ["cat", "chat"]], [["en", "de"], *PAIRS])),
        ("a.xlsx", workbook([], [["Notes"]], PAIRS)),
        ("a.xlsx", workbook(PAIRS, [["Notes"]])),
        ("a.xlsx", workbook(PAIRS[:1], [["en", "de"], PAIRS[1]])),
    ],
    ids=range(21),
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


def test_a_column_of_row_numbers_is_no_language():
    (row,) = Document("a.csv", b"ID,en,de\n7,Blue Room,\n").rows(("en", "de"))
    assert (row.texts, row.keep) == ({"en": "Blue Room"}, True)
    assert pairs("a.csv", "ID,EN\nkucing,cat\n", ("en", "id")) == [("cat", "kucing")]


@pytest.mark.parametrize(("answer", "keep"), [("No", True), ("Yes", False)])
def test_a_termbase_can_say_that_a_term_is_not_translated(answer, keep):
    flag = f'<termEntry><descrip type="Translation needed">{answer}</descrip>'
    rows = Document("a.tbx", TBX2.replace("<termEntry>", flag, 1).encode()).rows(("en", "de"))
    assert [row.keep for row in rows] == [keep, False]


def test_rows_that_name_their_own_languages_keep_them():
    rng, codes = random.Random(5), ["en", "de", "fr", "id", "no"]
    for _ in range(50):
        rows = [dict(zip(rng.sample(codes, 2), rng.sample(["a", "it", "b c"], 2), strict=True)) for _ in range(3)]
        text = "".join(",".join([*row.values(), *map(str.upper, row)]) + "\n" for row in rows)
        assert [row.texts for row in Document("a.csv", text.encode()).rows(())] == rows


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
        ("a.csv", "Our terms\nfr,es\nchat,gato\n", "nothing in English"),
        ("a.csv", "cat,Katze,EN,DE\ndog,Hund,EN,DE\ncow,Kuh,EN\n", "line 3: it is not a term, its translation"),
        ("a.csv", "EN,DE,cat,Katze\nEN,DE,dog,Hund\n", "line 1: the columns with language codes hold no terms"),
    ],
    ids=range(16),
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
    assert [cells for _, cells in read_sheets(path.read_bytes(), path.name, None)[0]] == rows
    if suffix == ".xlsx":
        assert {cell.data_type for row in openpyxl.load_workbook(path).active for cell in row} == {"s"}
    else:
        assert "\n'=1+1" in path.read_text()
