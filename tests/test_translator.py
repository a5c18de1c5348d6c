import re
import subprocess
import sys
import threading

import pytest
from support import WEATHER, stream_words, text_of, words

from edge_runtime import Translation
from edge_runtime.data import starter_phrases
from edge_runtime.profiles import usable_cpus
from edge_runtime.translator.capitals import without_emphasis
from edge_runtime.translator.lines import translate_lines


def test_it_commits_in_mid_sentence_and_finishes_each_one(t5):
    events = stream_words(t5, [WEATHER, "Thank you."], "de")
    committed = [event for event in events if isinstance(event, Translation)]
    assert committed[0].end < len(WEATHER.split()) * 0.6 * 0.4
    assert [event.sentence for event in committed if event.final] == [0, 1]
    assert {"wetter", "kalt", "zeitung"} <= set(words(text_of(events, Translation)))
    assert re.fullmatch(r"\w[^.]+\. \w[^.]+\.", text_of(events, Translation))


def test_a_program_may_end_right_after_a_translation(t5):
    program = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # the translator's thread is then the last to run
from edge_runtime import Models
from edge_runtime.profiles import load_profile
from edge_runtime.store.catalogue import find_entry
from edge_runtime.translator.engine import Request
t5 = Models().load(find_entry("t5-small"), load_profile("two-core")).engine
t5.translate([Request("Good morning.")], "en", "de", aligned=True)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.skipif(usable_cpus() < 2, reason="needs two CPUs")
def test_one_language_does_not_wait_for_another(t5):
    is_done, outcomes = threading.Event(), []
    (busy,) = t5._model.translate_batch(
        [["▁Hello", "</s>"]], beam_size=1, asynchronous=True, callback=lambda _: not outcomes.append(is_done.wait(20))
    )
    assert "matin" in translate_lines(t5, [WEATHER], "en", "fr")[0]
    is_done.set()
    busy.result()
    assert outcomes == [True]


def test_without_a_latency_only_whole_sentences_are_translated(t5):
    (event,) = stream_words(t5, [WEATHER], "de", latency=None)
    assert [event.text] == translate_lines(t5, [WEATHER], "en", "de")


def test_no_sentence_of_a_line_is_dropped(t5):
    line = "It is cold. Dr. Smith paid 3.5 million dollars. The dog sleeps. We are going home."
    (german,) = translate_lines(t5, [line], "en", "de")
    assert re.search(r"kalt.*Dr\. Smith.*3[.,]5.*Hund.*Hause", german)


@pytest.mark.parametrize("word", ["Yes", "the", "Well,", "OK", "Hello", "and", "I", "So", "Thanks."])
def test_one_word_does_not_grow_into_a_sentence(t5, word):
    assert 1 <= len(words(translate_lines(t5, [word], "en", "de")[0])) <= 3


def test_lines_without_words_and_letters_that_the_model_lacks_survive(t5):
    empty, dashes, name = translate_lines(t5, ["", "---", "My friend lives in Łódź."], "en", "de")
    assert (empty, dashes) == ("", "---")
    assert "Łódź" in name


def test_a_sentence_in_lower_case_is_translated_and_not_made_up(t5):
    assert "Wetter" in translate_lines(t5, [WEATHER.lower().replace(",", "").rstrip(".")], "en", "de")[0]


@pytest.mark.parametrize(
    ("news", "name"),
    [
        ("Burglars on Tuesday broke into a bakery in Dayton and fled with the till, police said.", "Dayton"),
        ("Rescuers pulled dozens from the rubble after a quake rattled Lombok early Sunday, officials said.", "Lombok"),
        ("Promoted Hamilton stunned Celtic to hand Brendan Rodgers just his third defeat in 20 games.", "Rodgers"),
        ("Officials released video of the confrontation between Hale and Dunn, and police said Hale fled.", "Dunn"),
    ],
)
def test_news_is_translated_whole_and_not_made_up(t5, news, name):
    assert name in translate_lines(t5, [news], "en", "de")[0]
    assert name in text_of(stream_words(t5, [news], "de"), Translation)


def test_letters_that_t5_has_no_token_for_are_written(t5):
    assert "Öffentlichkeit" in translate_lines(t5, ["The public was not informed."], "en", "de")[0]
    assert "Änderung" in translate_lines(t5, ["The amendment was adopted with one change."], "en", "de")[0]


def test_chinese_is_committed_without_spaces_in_either_script(engine, tiny_marian):
    marian, phrases = engine(str(tiny_marian), "translator"), starter_phrases()
    assert text_of(stream_words(marian, phrases["en"][:2], "zh", None), Translation) == "".join(phrases["zh"][:2])
    assert translate_lines(marian, phrases["en"][:1], "en", "zh-Hant") == ["早上好，歡迎參加我們的會議。"]
    live = [event for event in stream_words(marian, phrases["en"][1:2], "zh", "fast") if isinstance(event, Translation)]
    assert not live[0].final
    assert " " not in text_of(live, Translation)


@pytest.mark.parametrize(
    ("said", "read"),
    [
        ("DON'T FEED THE BBC'S 2 MP3 GOATS, I'M TOLD.", "Don't feed the BBC'S 2 MP3 goats, I'm told."),
        ("Do NOT go in, it is DANGEROUS.", "Do not go in, it is dangerous."),
        ("It says KEEP OFF THE GRASS here.", "It says keep off the grass here."),
        ("The US GDP worries NATO, UNESCO, WHO and IT.", "The US GDP worries NATO, UNESCO, WHO and IT."),
        ("我们用AI和IT。", "我们用AI和IT。"),
    ],
)
def test_emphasis_is_read_in_lower_case_and_acronyms_are_not(said, read):
    assert without_emphasis(said) == read


@pytest.mark.parametrize("target", ["de", "fr", "ro"])
def test_capitals_mean_what_lower_case_means(t5, target):
    lines = ["Never leave the children alone in the car.", "Don't drink this water."]
    assert translate_lines(t5, list(map(str.upper, lines)), "en", target) == translate_lines(t5, lines, "en", target)


def test_a_one_word_answer_stays_one(t5):
    assert translate_lines(t5, ["Are you ill? No."], "en", "fr")[0].endswith("? Non.")
    assert text_of(stream_words(t5, ["No."], "fr"), Translation) == "Non."
