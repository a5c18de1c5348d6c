import numpy as np
import pytest
from support import INTO_GERMAN, blocks, cli, error_of, saved, stream_words, text_of

from edge_runtime import InputError, Interpreter, Notice, Speech, Transcript, Translation
from edge_runtime.memory.glossary import Glossary
from edge_runtime.memory.rows import Document
from edge_runtime.recogniser.bias import TermTree

TERMS = """en,de,zh,aliases,pronunciation
heat,Hitze,热
heat pump,Wärmepumpe,热泵,HP|heatpump
policy,Richtlinie,政策
IT,EDV,信息技术
C++,,
SQL,SQL,SQL,,sequel
"""


def glossary(text=TERMS, langs=("en", "de", "zh")):
    return Glossary(Document("terms.csv", text.encode()).rows(langs), langs)


@pytest.mark.parametrize(
    ("pair", "text", "found"),
    [
        ("en de", "Heat-Pumps need heat, and preheating.", ["Wärmepumpe", "Hitze"]),
        ("en de", "Our POLICIES: it is for IT.", ["Richtlinie", "EDV"]),
        ("en de", "An HP in C++, not C.", ["Wärmepumpe", "C++"]),
        ("de en", "Zwei Wärmepumpen", ["heat pump"]),
        ("zh en", "这个热泵很热，用ＳＱＬ。", ["heat pump", "heat", "SQL"]),
        ("zh-Hant en", "這個熱泵", ["heat pump"]),
    ],
)
def test_terms_are_found_longest_first_in_both_directions(pair, text, found):
    assert [match.term.targets[0] for match in glossary().terms(*pair.split()).find(text)] == found


NAMES = """en,de
Bill,Bill
Teams,Teams
SMART,SMART
Turkey,Türkei
Red Cross,Rotes Kreuz
Grafana,Grafana
mean,Mittelwert
valve,Ventil
pump,Pumpe
Gasket,Dichtung
hose,Schlauch
seal,Siegel
"""


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Both teams paid the bill for a smart turkey with a red cross.", []),
        ("Bill me later. Teams can meet here. Smart move!", []),
        ('She said, "Bill them."', []),
        ("PAY THE BILL TODAY", []),
        ("We have the means.", []),
        ("Ask Bill in Teams about SMART goals in Turkey.", ["Bill", "Teams", "SMART", "Türkei"]),
        ("Bill called. Teams is down. Turkey's coast. Dr. Bill, hello.", ["Bill", "Teams", "Türkei", "Bill"]),
        ("SMART goals help. Red Cross staff came.", ["SMART", "Rotes Kreuz"]),
        ("Grafana shows it, and grafana alerts.", ["Grafana", "Grafana"]),
        ("Valves, gaskets and PUMPS", ["Ventil", "Dichtung", "Pumpe"]),
    ],
)
def test_a_name_does_not_capture_an_ordinary_word(text, found):
    assert [match.term.targets[0] for match in glossary(NAMES, ("en", "de")).terms("en", "de").find(text)] == found


@pytest.mark.parametrize("write", [str.title, str.upper])
def test_capitals_on_every_entry_do_not_make_names(write):
    terms = glossary(write("valve,Ventil\nheat pump,Wärmepumpe\n"), ("en", "de")).terms("en", "de")
    assert len(terms.find("a valve for the heat pump")) == 2


def test_a_first_word_that_may_be_a_name_waits_for_the_next():
    terms = glossary(NAMES, ("en", "de")).terms("en", "de")
    assert terms.unfinished_from(" Bill") == 1
    assert terms.unfinished_from("Ask Bill") == len("Ask Bill")


def test_names_in_other_languages_and_in_pronunciations():
    terms = glossary("de,en,de pronunciation\nEssen,Essen,Ässen\nLeben,life\n", ("de", "en"))
    found = terms.terms("de", "en").find("Leben heißt in Essen essen und leben.")
    assert [match.term.targets[0] for match in found] == ["life", "Essen"]
    assert terms.respelled("Essen lässt uns essen", "de") == "Ässen lässt uns essen"


def test_a_file_with_no_term_for_the_run_is_refused_at_start_on_upload_and_on_reload(tmp_path):
    useless = "valve,soupape,EN,FR\nVentil,soupape,DE,FR\n"
    path = tmp_path / "t.csv"
    path.write_text(useless)
    with pytest.raises(InputError, match=r"t\.csv has no term .* English and German"):
        Interpreter("en", "de", glossary=path)
    assert Interpreter("en", glossary=path).aids.glossary.get()[0].spellings("en") == ["valve"]
    aids = Interpreter("en", ["de", "fr"], glossary=path).aids
    with pytest.raises(InputError, match="no term"):
        aids.glossary.add([Document("t.csv", b"valve,valvola,EN,IT\nVentil,soupape,DE,FR\n")])
    path.write_text("valve,valvola,EN,IT\nVentil,soupape,DE,FR\n")
    assert aids.glossary.get()[0].terms("en", "fr").find("a valve")


def test_the_start_of_a_longer_term_is_known():
    terms = glossary().terms("en", "de")
    assert terms.unfinished_from("We sell a heat") == len("We sell a ")
    assert terms.unfinished_from("a heat wave") == len("a heat wave")


def test_a_term_crosses_english_on_the_way_between_two_other_languages():
    terms = glossary("es,de\nbomba de calor,Wärmepumpe\n", ("es", "de"))
    (first,) = terms.terms("es", "en").find("una bomba de calor")
    assert terms.terms("en", "de").find(f"a {first.term.targets[0]}")[0].term.targets == ("Wärmepumpe",)


def test_a_pronunciation_is_used_where_the_term_is_spelt_that_way():
    assert glossary().respelled("Wir nutzen SQL.", "de") == "Wir nutzen sequel."


@pytest.mark.parametrize("latency", [None, "fast", "balanced"])
def test_terms_are_enforced_also_across_commits(t5, tmp_path, latency):
    terms = "heat pump,Zauberofen\nboard of directors,Großer Rat der Weisen\nApple Watch\nwinter,寒冬\n"
    sentence = "The board of directors bought a heat pump and an Apple Watch for the long winter at home."
    events = stream_words(t5, [sentence], latency=latency, glossaries=(saved(tmp_path / "t.csv", terms),))
    german = text_of(events, Translation)
    for term in ("Zauberofen", "Rat der Weisen", "Apple Watch", "寒冬"):
        assert german.count(term) == 1, german
    assert "Wärme" not in german and "(" not in german
    assert not latency or len([event for event in events if isinstance(event, Translation)]) > 1


def test_every_kind_of_translator_is_made_to_use_a_term(models, smol, tiny_marian, tmp_path):
    path = saved(tmp_path / "t.csv", "meeting,Powwow\n")
    for name, target in ((smol.folder, "de"), (tiny_marian, "zh")):
        interpreter = Interpreter("en", target, mt=name, glossary=path, models=models)
        assert "Powwow" in interpreter.translate(["Good morning, and welcome to our meeting."])[0]


def test_a_changed_file_is_reloaded_and_a_broken_one_is_not(models, tmp_path):
    path, notices = tmp_path / "t.csv", []
    interpreter = Interpreter("en", "de", mt="t5-small", glossary=saved(path, "dog,Wauwau\n"), models=models)
    for content, term in (("dog,Wauwau\n", "Wauwau"), ("dog,Bellotier\n", "Bellotier"), ("dog,a,b,c\n", "Bellotier")):
        if content != path.read_text():
            path.write_text(content)
        assert term in interpreter.translate(["The dog sleeps."], on_notice=notices.append)[0]
    assert [notice.code for notice in notices] == ["glossary"] * 2
    assert "line 1" in notices[1].message


def test_the_tree_raises_only_tokens_that_begin_or_continue_a_term():
    tree = TermTree(["AB", "AC"], lambda text: [ord(character) for character in text])
    assert np.flatnonzero(tree.boosted(np.zeros(99), [7])).tolist() == [32]
    assert np.flatnonzero(tree.boosted(np.zeros(99), [7, 32, 65])).tolist() == [32, 66, 67]


def test_a_name_is_heard_translated_and_spoken_as_the_glossary_says(models, speak, tmp_path):
    audio = blocks(speak("We moved the service to Zyntrava last week.", 1))

    def interpret(**options):
        with Interpreter("en", "de", mt="t5-small", voice="espeak", models=models, **options) as interpreter:
            return list(interpreter.run(audio))

    assert "Zyntrava" not in text_of(interpret(), Transcript)
    events = interpret(glossary=saved(tmp_path / "t.csv", f"en,de,pronunciation\nZyntrava,,{'la ' * 30}\n"))
    assert all("Zyntrava" in text_of(events, kind) for kind in (Transcript, Translation, Speech))
    assert sum(event.duration for event in events if isinstance(event, Speech)) > 5


def test_direct_says_that_it_cannot_enforce_terms(models, tmp_path):
    path = saved(tmp_path / "t.csv", "reunión,powwow\n")
    with Interpreter("es", "en", asr="whisper-base", mt="direct", speak=False, glossary=path, models=models) as it:
        assert any("cannot be made" in event.message for event in it.run([]) if isinstance(event, Notice))


def test_the_commands_take_a_glossary_and_refuse_a_bad_one_first(t5, tmp_path):
    path = saved(tmp_path / "t.csv", "dog;Köter\n".encode("cp1252"))
    assert "--encoding" in error_of("run", "-", *INTO_GERMAN, "--no-speak", "--glossary", path)
    options = ["--from", "en", "--to", "de", "--mt", "t5-small", "--glossary", path, "--encoding", "cp1252"]
    assert "Köter" in cli("translate", *options, stdin=b"The dog sleeps.\n").stdout
