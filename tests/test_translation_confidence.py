"""A translation is no surer than its model, its source, or what it was when it was learned."""

import sqlite3

import pytest
from support import WEATHER, saved, stream_words

from edge_runtime import Transcript, Translation
from edge_runtime.aids import Aids
from edge_runtime.memory.store import Kind, Phrase, PhraseStore
from edge_runtime.settings import Settings
from edge_runtime.text.hypothesis import Unit
from edge_runtime.translator.confidence import confidence_of, is_untranslated
from edge_runtime.translator.enforcer import Imposed
from edge_runtime.translator.engine import CUT, Hop
from edge_runtime.translator.resolver import Resolver
from edge_runtime.translator.stream import TranslationStream

JUMBLE = "Skint punters blagged yon naff gubbins off wonky spivs."


def translations(events):
    return [event for event in events if isinstance(event, Translation)]


@pytest.mark.parametrize("latency", [None, "balanced"])
def test_plain_text_is_surer_than_a_jumble(t5, latency):
    plain, jumble = (translations(stream_words(t5, [text], latency=latency)) for text in (WEATHER, JUMBLE))
    assert all(0 <= event.confidence < 1 for event in plain + jumble)
    assert sum(event.is_doubtful for event in plain) < len(plain) / 3
    assert any(event.is_doubtful for event in jumble)


def test_confidence_falls_with_each_sign_of_trouble():
    sure = [Unit(" Wort", ("Wort",), 0, 0, 0.9)] * 5
    assert confidence_of([*sure, Unit(" Wort", ("Wort",), 0, 0, 0.05)]) < confidence_of(sure)
    assert confidence_of([*sure, Imposed(" 5", ("5",), 0, 0, 1)]) < confidence_of(sure)
    assert confidence_of([*sure, CUT]) < 0.5
    assert is_untranslated("Bake it for about 5 minutes.", "Bake it for about 5 Minuten.")
    assert not is_untranslated("Anna Maria Smith came in.", "Anna Maria Smith kam in das Haus.")


def test_a_phrase_of_the_user_is_sure_and_a_learned_one_is_as_it_was(t5, tmp_path):
    book = saved(tmp_path / "book.csv", "en,de\nHello there.,Grüß Gott.\n")
    events = stream_words(t5, ["Hello there.", JUMBLE, JUMBLE], latency=None, phrasebooks=(book,))
    own, first, again = translations(events)
    assert own.confidence == 1
    assert (again.origin, again.confidence) == ("cache", first.confidence)


def test_a_stored_phrase_keeps_its_confidence_and_an_older_one_is_sure(tmp_path):
    store = PhraseStore(tmp_path / "cache.sqlite")
    store.put(Phrase("en>de", "", str(value), "a", "b", Kind.LEARNED, value) for value in (0.0, 0.37, 1.0))
    with sqlite3.connect(tmp_path / "cache.sqlite") as older:
        older.execute("INSERT INTO phrases VALUES ('en>de', '', 'old', 'a', 'b', 2, 1700000000)")
    assert [store.get("en>de", "", key).confidence for key in ("0.0", "0.37", "1.0", "old")] == [0, 0.37, 1, 1]


@pytest.mark.parametrize("latency", [None, "balanced"])
def test_a_translation_is_no_surer_than_the_words_it_came_from(t5, latency):
    sentence = "The children play in the garden and the dog sleeps in the house all day."
    words = sentence.split()
    resolver = Resolver(Hop("en", "de", t5), Aids(Settings("en", ("de",)), None))
    stream, events = TranslationStream("de", latency), []
    for at, word in enumerate(words):
        confidence = 0.1 if word in ("dog", "sleeps") else 0.9
        heard = Transcript("en", f" {word}", at, at + 1, 0, at == len(words) - 1, confidence=confidence)
        events += [event for batch in stream.update([heard], resolver) for event in translations(batch)]
    assert all(event.confidence <= 0.9 for event in events)
    assert next(event for event in events if "Hund" in event.text).is_doubtful
    assert not latency or not events[0].is_doubtful
