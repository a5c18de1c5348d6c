import random

import pytest
from support import stream_words, text_of

from edge_runtime import Translation
from edge_runtime.text.disfluency import breaks_off, fluent


@pytest.mark.parametrize(
    ("lang", "said", "meant"),
    [
        ("en", " Um, we need, uh, more time.", " We need, more time."),
        ("en", "It is the, um, the the second door.", "It is the second door."),
        ("en", "I I think we need we need to go.", "I think we need to go."),
        ("en", "The pro- problem is that I was... I went home.", "The problem is that I went home."),
        ("en", "It is, you know, late.", "It is late."),
        ("en", "It is spent on... boiling things down.", "It is spent on boiling things down."),
        ("en", "Uh...", ""),
        ("en", "It is 85, sorry, 58.", "It is 85, or rather, 58."),
        ("en", "It is 85, I mean, 58.", "It is 85, or rather, 58."),
        ("de", "Wir, äh, wir kommen um acht.", "Wir kommen um acht."),
        ("fr", "Euh, je je pars.", "Je pars."),
        ("zh", "嗯，我我觉得呃可以。", "我觉得可以。"),
        ("ja", "えーと、明日です。", "明日です。"),
    ],
)
def test_fillers_stutters_and_false_starts_are_left_out(lang, said, meant):
    assert fluent(said, lang) == meant


@pytest.mark.parametrize(
    ("lang", "said"),
    [
        ("en", "No, no, no."),
        ("en", "The code is 4444, or four four four four, or 4 4 4 4."),
        ("en", "It is 85, sorry, I must go."),
        ("en", "It is very very late, and I know that that is bad."),
        ("en", "Take him to the ER."),
        ("en", "The gap is 5 um wide."),
        ("en", "Uh-huh."),
        ("en", "As you know, cats like fish."),
        ("en", "We need an A A battery."),
        ("de", "Wer müde ist, ist langsam, sagt er um acht."),
        ("pt", "Quero um café."),
        ("zh", "嗯。"),
        ("zh", "谢谢，大家和和气气的。"),
    ],
)
def test_real_repeats_corrections_and_words_like_fillers_stay(lang, said):
    assert fluent(said, lang) == said


@pytest.mark.parametrize("seed", range(40))
def test_no_number_negation_or_noun_is_ever_left_out(seed):
    generator = random.Random(seed)
    vocabulary = ["er", "uh", "the", "we", "I", "to", "not", "4", "85", "four", "boiler"]
    said = "".join(f" {generator.choice(vocabulary)}{generator.choice(['', '', ',', '...'])}" for _ in range(12))
    before, after = ({word.strip(",.").lower() for word in text.split()} for text in (said, fluent(said, "en")))
    assert after == before - {"er", "uh"}


@pytest.mark.parametrize(
    ("lang", "text", "is_sure_of_stop", "is_hesitation"),
    [
        ("en", "It has to be spent on.", False, True),
        ("en", "Let us move on.", True, False),
        ("en", "We went to the.", True, True),
        ("en", "We could...", True, True),
        ("en", "It costs, um.", True, True),
        ("en", "What is it for?", False, False),
        ("en", "We take plan A.", False, False),
        ("es", "Fui a la universidad, a.", True, True),
        ("zh", "我们迟到了，因为。", True, True),
        ("zh", "我们迟到了。", True, False),
    ],
)
def test_a_sentence_that_breaks_off_is_told_from_one_that_ends(lang, text, is_sure_of_stop, is_hesitation):
    assert breaks_off(text, lang, is_sure_of_stop=is_sure_of_stop) == is_hesitation


@pytest.mark.parametrize("latency", ["balanced", None])
def test_a_stumbled_sentence_is_translated_as_a_fluent_one(t5, latency):
    stumbled = stream_words(t5, ["Um, the the house is, uh, very old.", "Uh..."], latency=latency)
    assert text_of(stumbled, Translation) == "Das Haus ist sehr alt."
    assert [event.sentence for event in stumbled if isinstance(event, Translation) and event.final] == [0, 1]
