"""With real weights: the recogniser says what was said, all of it and nothing else."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from support import TRAIN, WEATHER, blocks, listen, robot, silence, text_of, words

from edge_runtime import Interpreter, Notice, Transcript, Translation
from edge_runtime.audio.samples import MODEL_RATE
from edge_runtime.chunker.stream import ChunkerStream
from edge_runtime.data import starter_phrases
from edge_runtime.recogniser.bias import TermTree
from edge_runtime.recogniser.stream import RecognitionStream
from edge_runtime.text.hypothesis import Unit
from edge_runtime.text.hypothesis import text_of as text_of_units

LIVE_AND_FILE = pytest.mark.parametrize("latency", ["balanced", None])


@pytest.fixture(scope="module")
def base(engine):
    return engine("whisper-base")


def sentences(events, kind):
    texts = {}
    for event in (event for event in events if isinstance(event, kind)):
        texts[event.sentence] = texts.get(event.sentence, "") + event.text
    return texts


def codes(events):
    return [event.code for event in events if isinstance(event, Notice)]


@LIVE_AND_FILE
def test_words_that_the_model_passes_over_are_heard_again(base, speak, monkeypatch, latency):
    """The model is made to skip the start of a sentence whenever it has heard the sentence before."""
    skipped, decode = base.vocabulary.encode(" The sales of our company in Spain"), base.decode

    def skipping(encoded, start, forced, draft, **options):
        decoded = decode(encoded, start, forced, draft, **options)
        at = next((at for at in range(max(1, len(forced)), len(decoded.tokens)) if decoded.tokens[at] == skipped[0]), 0)
        if not at:
            return decoded
        lists = {name: getattr(decoded, name) for name in ("tokens", "times_s", "probabilities")}
        return replace(decoded, **{name: own[:at] + own[at + len(skipped) :] for name, own in lists.items()})

    monkeypatch.setattr(base, "decode", skipping)
    said = "The sales of our company in Spain rose by a third last year."
    events, _ = listen(base, np.concatenate([speak(TRAIN, 0.2), speak(said, 2)]), latency=latency)
    assert words(text_of(events, Transcript)) == words(f"{TRAIN} {said}")


@LIVE_AND_FILE
@pytest.mark.parametrize("pause_s", [1.0, 2.5])
def test_a_hesitation_does_not_end_the_sentence(base, speak, latency, pause_s):
    start = speak("Most of the time has to be spent on,", pause_s)
    events, _ = listen(base, np.concatenate([start, speak("boiling things down.", 2)]), latency=latency)
    (sentence,) = sentences(events, Transcript).values()
    assert words(sentence) == words("Most of the time has to be spent on boiling things down")
    assert max(event.end for event in events if isinstance(event, Transcript)) > len(start) / MODEL_RATE


@pytest.mark.parametrize("silence_s", [2, 6])
def test_a_sentence_that_is_never_finished_is_closed_by_silence_or_the_end(base, speak, silence_s):
    events, timed = listen(base, audio := speak("I would like to talk about our,", silence_s))
    (closed_s,) = [now_s for now_s, event in timed if isinstance(event, Transcript) and event.final]
    assert words(text_of(events, Transcript)) == words("I would like to talk about our")
    assert closed_s < len(audio) / MODEL_RATE - silence_s + 4


def test_the_verb_survives_a_hesitation(models, speak):
    audio = np.concatenate([speak("The money has to be spent on,", 2), speak("new schools.", 1)])
    with Interpreter("en", "de", asr="whisper-base", mt="t5-small", speak=False, models=models) as interpreter:
        (sentence,) = sentences(interpreter.run(blocks(audio)), Translation).values()
    assert {"schulen", "ausgegeben"} <= set(words(sentence))


@LIVE_AND_FILE
def test_another_language_is_named_and_not_transcribed(base, speak, latency):
    spanish = [robot(line, "es", 0.8) for line in starter_phrases()["es"][:2]]
    events, _ = listen(base, np.concatenate([speak(TRAIN, 0.8), *spanish, speak(WEATHER, 2)]), latency=latency)
    (notice,) = [event for event in events if isinstance(event, Notice)]
    assert notice.code == "other_language" and "Spanish" in notice.message
    assert words(text_of(events, Transcript)) == words(f"{TRAIN} {WEATHER}")


def test_english_in_a_spanish_talk_reaches_the_english_listener(base, speak):
    events, _ = listen(base, speak(WEATHER, 2), "es", ["en", "es"])
    assert words(text_of(events, Translation)) == words(WEATHER)
    assert (text_of(events, Transcript), codes(events)) == ("", ["other_language"])


def test_scraps_of_speech_give_no_stock_phrases(engine):
    speech = robot(" ".join(starter_phrases()["es"][:4]), "es")
    scraps = [speech[first : first + MODEL_RATE // 2] for first in range(MODEL_RATE // 3, 9 * MODEL_RATE, MODEL_RATE)]
    audio = np.concatenate([part for scrap in scraps for part in (silence(4), scrap)])
    said = words(text_of(listen(engine("whisper-small"), audio, "es", ["en"], None)[0], Translation))
    assert len(said) <= len(scraps)
    assert not {"thank", "sorry", "watching", "video"} & set(said)


def test_a_short_answer_is_still_translated(engine):
    audio = np.concatenate([robot(text, "es", 4) for text in ("Muchas gracias.", "Lo siento.")])
    events, _ = listen(engine("whisper-small"), audio, "es", ["en"], None)
    assert {"thank", "sorry"} <= set(words(text_of(events, Translation)))


@LIVE_AND_FILE
def test_a_transcript_and_its_direct_translation_share_their_sentences(engine, latency):
    spanish = starter_phrases()["es"][:3]
    audio = np.concatenate([robot(line, "es", 0.3) for line in spanish])
    events, _ = listen(engine("whisper-small"), audio, "es", ["en", "es"], latency)
    sources, translations = sentences(events, Transcript), sentences(events, Translation)
    assert len(sources) > 1 and list(sources) == list(translations)
    for spanish_word, english_word in (("proyecto", "project"), ("año", "year")):
        (number,) = [number for number, text in sources.items() if spanish_word in words(text)]
        assert english_word in words(translations[number])
    finals = Counter((event.type, event.sentence) for event in events if getattr(event, "final", False))
    assert set(finals.values()) == {1} and len(finals) == 2 * len(sources)


@LIVE_AND_FILE
def test_a_word_that_is_guessed_at_is_doubtful_and_clear_words_are_not(base, speak, latency):
    events, _ = listen(base, speak("My brother takes the train to Zwyrglopf every day.", 2), latency=latency)
    pieces = [event for event in events if isinstance(event, Transcript)]
    doubtful = words("".join(piece.text for piece in pieces if piece.is_doubtful))
    assert doubtful and not set(doubtful) & {"brother", "takes", "train", "day"}
    assert all(0 <= piece.confidence <= 1 for piece in pieces)


def test_a_glossary_does_not_capture_ordinary_words(base, speak):
    said = "She wears hearing aids, and will close the windows after the weather report."
    tree = TermTree(["AIDS", "Will", "Windows", "weather balloon", "hearing officer"], base.vocabulary.encode)
    stream = RecognitionStream(base, "en", ["en"], None, lambda *_: tree)
    chunks = ChunkerStream(MODEL_RATE).push(speak(said, 2), last=True)
    heard = text_of([event for events in stream.update(chunks) for event in events], Transcript)
    assert heard.replace(",", "") == said.replace(",", "")


@pytest.mark.parametrize(
    ("leaning", "plain", "kept"),
    [
        ("业绩变化", "气候变化", "气候变化"),
        ("业绩业绩业绩", "业绩很好", "业绩很好"),
        ("业绩很好", "夜祭很好", "业绩很好"),
    ],
)
def test_a_term_stands_only_where_it_sounds_like_what_was_heard(leaning, plain, kept):
    def units(text):
        return [Unit(character, (ord(character),), 0, 0, 0.4) for character in text]

    tree = TermTree(["业绩"], lambda text: list(map(ord, text)))
    assert text_of_units(tree.vetted([], units(leaning), units(plain), "zh")) == kept
