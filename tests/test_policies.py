import random

import pytest

from edge_runtime.events import Translation
from edge_runtime.playout.pacing import MAX_RATE, Pacer
from edge_runtime.recogniser import policy as hearing
from edge_runtime.text.hypothesis import Unit, text_of
from edge_runtime.translator import policy as translating
from edge_runtime.voice.phrases import Phraser

TRANSCRIBING, DIRECT = hearing.POLICIES[False, "balanced"], hearing.POLICIES[True, "balanced"]


def units(text, step=0.3, probability=1.0, start=0.0):
    return [
        Unit(word if word in ",." else f" {word}", (n,), start + n * step, start + n * step, probability)
        for n, word in enumerate(text.split())
    ]


def heard(previous, current, edge_s):
    return text_of(current[: hearing.committable(previous, current, edge_s, TRANSCRIBING)])


def test_words_are_committed_once_agreed_and_clear_of_the_edge():
    current = units("we went home today")
    assert heard(units("We want home"), current, 5) == " we"
    assert heard(current, current, 1.1) == " we went home"
    assert heard([], current, 5) == ""


def test_a_doubtful_word_waits_longer():
    doubtful = units("we went home today", probability=0.3)
    assert heard(doubtful, doubtful, 1.1) == ""
    assert heard(doubtful, doubtful, 4) == " we went home today"


def test_a_word_that_never_settles_holds_up_the_rest_only_until_they_are_overdue():
    current = [Unit(" um", (0,), 9.9, 9.9, 0.2), *units("we went home", start=3), *units("today", start=9.8)]
    assert hearing.committable(current, current, 10, DIRECT) == 0
    assert hearing.overdue_count(current, 10, DIRECT) == 4


def test_a_full_stop_waits_for_the_next_word():
    assert heard(units("yes ."), units("yes ."), 5) == " yes"
    assert heard(units("yes we"), units("yes . We"), 5) == " yes. We"


@pytest.mark.parametrize("text", ["no , no , no , no", "it is late it is late it is late", "1 2 3 4 5 6 7 8"])
def test_repeats_that_take_time_are_not_loops(text):
    assert hearing.loop_start(units(text), 0) == len(text.split())


def test_repeats_that_stand_still_are_loops():
    looping = units("it is late") + units("it is late") + units("it is late")
    assert hearing.loop_start(looping, 0) == 3
    assert hearing.loop_start(units("so so so so so", step=0.01), 0) == 2


def test_the_window_is_cut_at_a_clause_and_only_when_long():
    committed = units("one two three , four five six seven", step=1)
    assert hearing.choose_cut(committed, 11.5, [], "en", TRANSCRIBING) is None
    assert hearing.choose_cut(committed, 13, [], "en", TRANSCRIBING).units == 4
    assert hearing.choose_cut(units("a b c d e f g h i j k l m n", step=1), 17, [], "en", TRANSCRIBING).units == 12


def test_a_slow_machine_gets_a_shorter_window():
    committed = units("one two three , four five six seven", step=1)
    assert hearing.choose_cut(committed, 9, [], "en", TRANSCRIBING.for_pace(0.26)) is None
    assert hearing.choose_cut(committed, 9, [], "en", TRANSCRIBING.for_pace(0.6)).units == 4


def test_a_direct_translation_is_cut_in_the_pause_between_sentences():
    committed = units("It rains .") + units("We stay", start=2)
    assert hearing.choose_cut(committed, 4, [1.5], "en", DIRECT) == hearing.Cut(3, 1.5, 1.5)
    assert hearing.choose_cut(committed, 4, [], "en", DIRECT) is None


def test_a_translation_is_committed_behind_the_source_and_never_to_its_end():
    current, balanced = units("Wir gehen nach Hause .", step=1, start=1), translating.POLICIES["balanced"]
    assert translating.committable(current, current, 1, 1, balanced) == 0
    assert text_of(current[: translating.committable(current, current, 30, 30, balanced)]) == " Wir gehen nach"
    assert translating.committable(current, current, 2, 30, balanced) == 2


def test_pace_rises_gently_to_its_limit_and_comes_back():
    pacer = Pacer()
    assert [pacer.next_rate(backlog_s, "") for backlog_s in (0, 9, 9, 9, 0, 0)] == [1, 1.15, 1.3, MAX_RATE, 1.15, 1]


def piece(text, final=False):
    return Translation("en", text, 0, 0, 0, final)


def test_single_words_gather_into_phrases():
    phraser, spoken = Phraser(), []
    for word in [" We", " stayed", " at", " home", ",", " and"]:
        phraser.add(piece(word))
        spoken += [phrase.text for phrase in phraser.take(0)]
    assert spoken == [" We stayed", " at home", ","]
    phraser.add(piece(" read the paper"))
    assert phraser.take(backlog_s=2) == []


def test_a_lone_word_is_spoken_if_the_draft_ends_its_clause():
    phraser = Phraser()
    phraser.add(piece("Hello"))
    assert phraser.take(0, " there, Ann") == []
    assert [phrase.text for phrase in phraser.take(0, ", this is")] == ["Hello"]


@pytest.mark.parametrize("seed", range(20))
def test_phrases_add_up_to_the_text(seed):
    generator, phraser, said, spoken = random.Random(seed), Phraser(), "", ""
    for step in range(60):
        text = generator.choice([" word", ",", "好", "。", " 3.5", ""])
        phraser.add(piece(text, final=step == 59 or generator.random() < 0.1))
        said += text
        spoken += "".join(phrase.text for phrase in phraser.take(generator.choice([0, 2])))
    assert spoken == said
