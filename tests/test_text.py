import random

import pytest

from edge_runtime.errors import SettingsError
from edge_runtime.languages import language_code
from edge_runtime.text.script import Writer
from edge_runtime.text.sentences import split_long, split_sentences
from edge_runtime.text.units import Spacer, count_words, unit_spans


@pytest.mark.parametrize(
    ("lang", "marked"),
    [
        ("en", "Dr. Smith paid $3.50 for it.| Was it worth it?| Yes!"),
        ("en", "See example.com for more, e.g. the prices.| J. K. Rowling agrees."),
        ("en", "The U.S. Army left the U.S.| They flew at 5 p.m. on Jan. 3."),
        ("en", 'He said "Stop."| Then he left... and came back.'),
        ("en", "I said no.| No. 5 is next."),
        ("en", "So do I.| Good."),
        ("en", "We use them in Spanish.| lexical borrowing, code switching etc. are approx. the same."),
        ("de", "Am 3. Oktober kam z.B. Prof. Weber.| Es war 1990.| Danach nicht mehr."),
        ("es", "La Sra. García llegó.| ¿Y tú?"),
        ("zh", "价格是3.5元。|他说：“好！”|你呢？"),
    ],
)
def test_sentences_end_where_a_reader_would_say(lang, marked):
    assert list(split_sentences(marked.replace("|", ""), lang)) == marked.split("|")


def test_splitting_loses_nothing():
    generator = random.Random(0)
    for _ in range(500):
        text = "".join(generator.choices(["a", "B", "好", " ", ". ", ".", "。", ",", "3", '"', "Dr", "?"], k=40))
        assert "".join(split_sentences(text, "en")) == text
        parts = list(split_long(text, 12))
        assert "".join(parts) == text
        assert all(0 < len(part) <= 12 for part in parts)


@pytest.mark.parametrize(
    ("pieces", "units"),
    [
        ([" bor", "row", "ings", ",", " 3", ".", "5", "."], [" borrowings", ",", " 3.5", "."]),
        ([" don", "'t", " go", "!", '"'], [" don't", " go", '!"']),
        (["我们", "", "", "鑫", "，", "AI", "好"], ["我们", "鑫", "，", "AI", "好"]),
        (["好", "", ""], ["好"]),
    ],
)
def test_units_are_words_characters_and_marks(pieces, units):
    assert ["".join(pieces[span]) for span in unit_spans(pieces)] == units


def test_units_cover_every_whole_character():
    generator = random.Random(1)
    for _ in range(500):
        pieces = [*generator.choices([" a", "b", "好", "", ",", " ", "。", " -"], k=12), "z"]
        spans = unit_spans(pieces)
        assert [index for span in spans for index in range(span.start, span.stop)] == list(range(len(pieces)))
        assert all("".join(pieces[span]) for span in spans)


def test_chinese_is_counted_in_words_of_english_size():
    assert count_words("one, two - three") == 3
    assert count_words("欢迎参加我们会议。") == 5


@pytest.mark.parametrize(
    ("lang", "pieces", "written"),
    [
        ("en", [" Hello", ".", " Bye\x1b"], "Hello. Bye"),
        ("zh", [" 這個", ",", " 很好", ".", " 版本 3.5"], "这个，很好。版本3.5"),
        ("zh-Hant", ["头", "发", "和发展"], "頭髮和發展"),
        ("ja", [" はい", ",", "そうです", "."], "はい、そうです。"),
    ],
)
def test_pieces_are_written_as_the_language_is(lang, pieces, written):
    writer = Writer(lang)
    assert "".join(map(writer.write, pieces)) == written


def test_a_draft_is_sent_when_it_changes_or_its_words_were_committed():
    writer = Writer("en")
    assert [draft.text for text in ("", " no", " no") for draft in writer.draft(text)] == ["no"]
    writer.write(" no")
    assert [draft.text for draft in writer.draft("")] == [""]


@pytest.mark.parametrize(
    ("spelling", "code"),
    [("EN", "en"), ("pt_BR", "pt"), ("zh-CN", "zh"), ("zh-hant-TW", "zh-Hant"), ("zh_TW", "zh-Hant"), ("German", "de")],
)
def test_languages_as_people_write_them(spelling, code):
    assert language_code(spelling) == code


def test_an_unknown_language_is_named():
    with pytest.raises(SettingsError, match="'klingon'"):
        language_code("klingon")


@pytest.mark.parametrize(
    ("pieces", "whole"),
    [
        ([("Hel", False), ("lo.", True), ("Go.", True), (" On.", True)], "Hello. Go. On."),
        ([("", True), ("Yes.", False), ("", True), ("", False), ("No.", True)], "Yes. No."),
        ([("好。", False), ("", True), ("OK。", True), ("走。", True)], "好。OK。走。"),
    ],
)
def test_a_space_is_added_only_between_sentences_of_a_spaced_script(pieces, whole):
    spacer = Spacer()
    assert "".join(spacer.spaced(text, final=final) for text, final in pieces) == whole
