"""The recogniser's policies on support, gaps and pairing. They need no model."""

import random

import pytest
from test_policies import DIRECT, TRANSCRIBING, units

from edge_runtime.recogniser import evidence, gaps, pairing
from edge_runtime.recogniser.policy import count_before
from edge_runtime.text.hypothesis import Unit, text_of


def test_unlikely_words_over_likely_silence_are_invented():
    assert evidence.is_invented(units("Thank you .", probability=0.2), 0.7, 3)
    assert not evidence.is_invented(units("Thank you .", probability=0.9), 0.7, 3)
    assert not evidence.is_invented(units("Zarathustra", probability=0.2), 0.05, 1)
    assert not evidence.is_invented(units("the medalist was due to swim", probability=0.2), 0.7, 3)


def test_a_phrase_that_is_as_likely_in_silence_has_no_support():
    least = evidence.least_support(1.2, 0.5)
    habit, heard = units("I'll let you go .", probability=0.29), units("and their own", probability=0.6)
    assert evidence.supported_count(habit, [0.1] * 5, least, is_start=True) == 0
    assert evidence.supported_count(heard, [0.005] * 3, least, is_start=True) == 3


def test_a_made_up_ending_is_dropped_and_a_predictable_one_is_not():
    least = evidence.least_support(8, 0.9)
    start, priors = units("to the university", probability=0.8), [0.01, 0.2, 0.001]
    made_up, predictable = units("of California .", probability=0.3), units("of Oxford .", probability=0.97)
    assert evidence.supported_count(start + made_up, [*priors, 0.6, 0.2, 0.3], least, is_start=True) == 3
    assert evidence.supported_count(start + predictable, [*priors, 0.9, 0.9, 0.3], least, is_start=True) == 6


@pytest.mark.parametrize("seed", range(30))
def test_asking_for_more_support_keeps_no_more_of_a_hopeless_text_and_all_of_a_certain_one(seed):
    generator = random.Random(seed)
    priors = [generator.uniform(0.001, 0.2) for _ in range(8)]
    hopeless = [Unit(" word", (0,), 0, 0, prior) for prior in priors]
    least = evidence.least_support(generator.uniform(0.3, 20), generator.random())
    assert 0 < least <= 1
    assert evidence.supported_count(hopeless, priors, least, is_start=True) == 0
    assert evidence.supported_count(units("word " * 8), priors, least, is_start=True) == 8


def test_one_free_choice_of_wording_does_not_make_a_translation_doubtful():
    words = units("we go", probability=0.8) + units("back", probability=0.2) + units("home now", probability=0.8)
    assert min(evidence.confidences(words, DIRECT)) > 0.5
    assert evidence.confidences(words, TRANSCRIBING)[2] == 0.2
    assert max(evidence.confidences(units("we go back", probability=0.2), DIRECT)) < 0.5


def all_voiced(from_s, to_s):
    return to_s - from_s


def test_words_that_pass_over_speech_leave_a_gap_and_those_that_pass_over_silence_do_not():
    first, second = units("It rains ."), units("We stay .", start=6)

    def with_a_pause(from_s, to_s):
        return max(0, min(1, to_s) - from_s) + max(0, to_s - max(6, from_s))

    assert gaps.first_gap(first + second, 0, all_voiced, checked_s=0, end_s=None) == gaps.Gap(3, 0.3, 6, True)
    assert gaps.first_gap(second, 0, all_voiced, checked_s=0, end_s=None) == gaps.Gap(0, 0, 6, True)
    assert gaps.first_gap(first, 3, all_voiced, checked_s=0, end_s=4) == gaps.Gap(3, 0.3, 4, False)
    assert gaps.first_gap(first + second, 3, with_a_pause, checked_s=0, end_s=7) is None
    assert gaps.first_gap(first + second, 0, all_voiced, checked_s=6, end_s=None) is None


@pytest.mark.parametrize(
    ("found", "missed"),
    [
        ("Our sales in Spain rose .", " Our sales in Spain rose"),
        ("fell our sales in Spain rose by", " our sales in Spain rose"),
        ("Um .", ""),
        ("costs have fell by ten", ""),
        ("the costs fall", ""),
    ],
)
def test_only_new_words_fill_a_gap(found, missed):
    assert text_of(gaps.missed_words(units(found), units("The costs fell ."), units("by ten percent"))) == missed


def test_a_word_whose_attention_strays_stays_with_its_neighbours():
    words = [*units("one two"), Unit(" three", (0,), 9, 9, 1), *units("four five .", start=1), *units("Six", start=5)]
    assert count_before(words, 3) == 6


def test_a_transcript_waits_at_a_clause_end_and_closes_where_the_translation_did():
    pending = units("Llueve , y hace frío . Nos quedamos", step=0.5)
    assert pairing.count_in_step([], pending, lead_s=0.5) == 1
    assert pairing.count_in_step([], pending, lead_s=2) == 5
    assert pairing.count_in_step([], pending, lead_s=4) == len(pending)
    assert pairing.count_in_sentence([], pending, 1.3, "es") == 6
    assert pairing.count_in_sentence([], units("a b c d", step=1), 1.5, "es") == 2
