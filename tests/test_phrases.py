import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from support import TRAIN, WEATHER, blocks, cli, error_of, robot, saved, stream_words, text_of

from edge_runtime import InputError, Interpreter, Models, OutputError, Speech, Translation
from edge_runtime.aids import Aids
from edge_runtime.memory.keys import phrase_key
from edge_runtime.memory.recent import Recent
from edge_runtime.memory.store import Kind, Phrase, PhraseStore
from edge_runtime.settings import Settings

PAIR = ["--from", "en", "--to", "de", "--mt", "t5-small"]
BOOK = "en\tde\nThank you very much for coming here today.\tDanke fürs Kommen!\nHi. Sit down.\tMoin. Setzt euch.\n"


def origins(events):
    return [event.origin for event in events if isinstance(event, Translation)]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Good  morning, all.", "ＧＯＯＤ MORNING all"),
        ("我 有 ３ 个？", "我有3个?"),
        ("Don’t go!", "don't go"),
        ("¿Sí?", "sí ?"),
    ],
)
def test_keys_ignore_case_spacing_and_width(one, other):
    assert phrase_key(one) == phrase_key(other)


def test_keys_keep_digits_negation_and_questions():
    texts = "take 3.5|take 35|take 3 5|take -35|take .35|take 35%|take $35|take 35?|10²|102|we're|were|now here|nowhere"
    texts += "|No, more tea|No more tea|不，去|不去|I can|I can't|I can not"
    assert len(set(map(phrase_key, texts.split("|")))) == len(texts.split("|"))


def test_the_key_of_some_first_words_begins_the_key_of_all():
    rng = random.Random(1)
    for _ in range(300):
        words = rng.choices(["No,", "no", "3.5", "it's", "好", "A-b", "so?", "(x)", "Éa"], k=5)
        assert phrase_key(" ".join(words)).startswith(phrase_key(" ".join(words[: rng.randrange(5)])))


def test_a_phrase_waits_for_its_end_and_never_fires_on_the_start_of_a_longer_sentence(t5, tmp_path):
    book = {"phrasebooks": (saved(tmp_path / "b.tsv", BOOK),), "latency": "fast"}
    events = stream_words(t5, ["thank you very much for coming here today", "Hi.", "Sit down."], **book)
    assert (text_of(events, Translation), origins(events)) == ("Danke fürs Kommen! Moin. Setzt euch.", ["cache"] * 3)
    longer = stream_words(t5, ["Thank you very much for coming here today with your dog and your cat."], **book)
    assert set(origins(longer)) == {"local"} and len(origins(longer)) > 1
    assert "Hund" in text_of(longer, Translation)
    assert set(origins(stream_words(t5, ["Sit down?"], **book))) == {"local"}


@pytest.mark.parametrize("latency", [None, "fast"])
def test_a_repeated_sentence_comes_from_the_cache_with_the_same_words(t5, latency):
    events = [event for event in stream_words(t5, [WEATHER] * 2, latency=latency) if isinstance(event, Translation)]
    assert [event.origin for event in events if event.final] == ["local", "cache"]
    assert len({"".join(e.text for e in events if e.sentence == number).strip() for number in (0, 1)}) == 1


def test_a_phrase_for_two_other_languages_crosses_english(tmp_path):
    settings = Settings("es", ("de",), phrasebooks=("travel",))
    phrases = Aids(settings, None).phrases
    assert phrases.user_phrase(phrases.user_phrase("cuánto cuesta?", "es", "en"), "en", "de") == "Wie viel kostet das?"
    phrases = Aids(Settings("es", ("de",), phrasebooks=(saved(tmp_path / "b.csv", "Hola,Moin\n"),)), None).phrases
    assert phrases.user_phrase(phrases.user_phrase("hola", "es", "en"), "en", "de") == "Moin"
    with pytest.raises(InputError, match="line 2: the phrase has no translation"):
        Aids(Settings("es", ("de",), phrasebooks=(saved(tmp_path / "b.csv", "Hola,Moin\nAdiós,\n"),)), None)


@pytest.mark.parametrize("live", [True, False])
def test_a_phrase_takes_the_place_of_what_direct_makes_of_it(models, tmp_path, live):
    audio = np.concatenate([robot("Buenos días.", "es", 2), robot("Muchas gracias por todo.", "es", 1)])
    book = saved(tmp_path / "b.csv", "es,en\nBuenos días,Top of the morning.\n")
    with Interpreter("es", "en", asr="whisper-small", mt="direct", speak=False, phrasebook=book, models=models) as it:
        english = text_of(it.run(blocks(audio), live=live), Translation)
    assert english.startswith("Top of the morning. Thank") and "Good" not in english


def test_nothing_stays_on_disk_unless_asked_and_what_does_is_tied_to_its_glossary(own_home, speak, tmp_path):
    models, audio = Models(), speak(TRAIN, 1)

    def interpret(**options):
        with Interpreter("en", "de", mt="t5-small", voice="espeak", models=models, **options) as interpreter:
            return origins(interpreter.run(audio))

    assert interpret() == interpret() == ["local"]
    assert [path.name for path in own_home.iterdir()] == ["models"]
    assert [interpret(remember=True), interpret()] == [["local"], ["cache"]]
    assert (own_home / "cache.sqlite").stat().st_mode & 0o077 == 0
    assert interpret(glossary=saved(tmp_path / "t.csv", "train,Bimmelbahn\n")) == ["local"]
    cli("cache", "clear")
    assert b"brother" not in b"".join(path.read_bytes() for path in own_home.glob("cache*"))


def test_warmed_text_is_neither_translated_nor_synthesised_again(own_home, speak, monkeypatch):
    assert (
        "2 sentences" in cli("cache", "warm", "-", *PAIR, "--voice", "espeak", stdin=f"Hello. {TRAIN}".encode()).stdout
    )
    with Interpreter("en", "de", mt="t5-small", voice="espeak") as interpreter:
        monkeypatch.setattr("edge_runtime.voice.espeak.EspeakVoice.speak", None)
        events = list(interpreter.run(speak(TRAIN, 1)))
    assert origins(events) == ["cache"]
    assert sum(event.duration for event in events if isinstance(event, Speech)) > 1


def test_an_interpreter_uses_what_it_has_warmed_and_keeps_nothing_else(own_home):
    with closing(Interpreter("en", "de", mt="t5-small", speak=False)) as interpreter:
        interpreter.warm([TRAIN])
        interpreter.translate([TRAIN, "The cat sleeps."])
        assert interpreter.aids.reports.counts()["cache_hits"] == 1
    with closing(PhraseStore(own_home / "cache.sqlite")) as store:
        assert store.counts() == [("en>de", Kind.WARMED, 1)]


def test_imported_phrases_beat_learned_ones_and_survive_an_export(own_home, tmp_path):
    cli("translate", *PAIR, "--remember", stdin=b"Sit down.\nGood night.\n")
    assert "line 3" in error_of("cache", "import", saved(tmp_path / "bad.csv", "en,de\nGood night.,Nein\na,b,c\n"))
    cli("cache", "import", saved(tmp_path / "b.tsv", BOOK + "=SUM(A1)\t=SUMME(A1)\n"))
    cli("cache", "export", tmp_path / "out.csv")
    assert "'=SUMME(A1),'=SUM(A1)" in (tmp_path / "out.csv").read_text()
    assert "en>de  5         0       2" in cli("cache", "stats").stdout
    assert "en>de  5         0       0" in cli("cache", "clear").stdout
    assert "en>de" not in cli("cache", "clear", "--all").stdout
    cli("cache", "import", tmp_path / "out.csv")
    output = cli("translate", *PAIR, stdin=b"sit down\nHi. Sit down.\n=SUM(A1)\nGood night.\n").stdout
    assert output.splitlines() == ["Setzt euch.", "Moin. Setzt euch.", "=SUMME(A1)", "Gute Nacht."]


def test_only_learned_phrases_are_evicted(monkeypatch):
    monkeypatch.setattr("edge_runtime.memory.store.MAX_LEARNED_PHRASES", 10)
    store = PhraseStore()
    store.put(Phrase("en>de", "", f"{kind} {n}", "", "", kind) for kind in Kind for n in range(50))
    assert [count for *_, count in store.counts()] == [50, 50, 10]
    recent = Recent(2)
    for key in "abac":
        recent.put(key, key, 1)
    assert [recent.get(key) for key in "abc"] == ["a", None, "c"]


def test_a_kill_in_mid_write_loses_nothing_that_was_stored(tmp_path):
    script = """
import itertools, pathlib, sys
from edge_runtime.memory.store import *
def phrases(numbers):
    for n in numbers:
        n == 100_000 and print(flush=True)
        yield Phrase("en>de", "", str(n), "x" * 100, "first" if numbers == range(9) else "second", Kind.USER)
store = PhraseStore(pathlib.Path(sys.argv[1]))
store.put(phrases(range(9)))
store.put(phrases(itertools.count()))
"""
    with subprocess.Popen([sys.executable, "-c", script, tmp_path / "c.sqlite"], stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        child.kill()
    assert [target for _, target in PhraseStore(tmp_path / "c.sqlite").phrases("en>de")] == ["first"] * 9


def test_a_newer_or_damaged_file_is_named_and_left_alone(tmp_path):
    sqlite3.connect(tmp_path / "new").execute("PRAGMA user_version = 2")
    with pytest.raises(OutputError, match="format 2; upgrade"):
        PhraseStore(tmp_path / "new")
    saved(tmp_path / "bad", "x" * 200)
    with pytest.raises(OutputError, match="bad: file is not a database"):
        PhraseStore(tmp_path / "bad")
