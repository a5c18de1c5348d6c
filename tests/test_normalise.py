"""Text as the voices say it. The expected wordings are model-written."""

import random
import re

import numpy as np
import pytest
from support import transcribe

from edge_runtime.audio.samples import resample
from edge_runtime.events import Translation
from edge_runtime.languages import NAMES
from edge_runtime.store.catalogue import ranked
from edge_runtime.voice.espeak import EspeakVoice, phonemise
from edge_runtime.voice.normalise import normalise
from edge_runtime.voice.phrases import Phraser
from edge_runtime.voice.stream import VoiceStream, speak_text

SAID = [
    ("en", "Keep it > 3 and <=7, ±2%", "Keep it greater than 3 and less than or equal to 7, plus minus 2 percent"),
    ("en", "Add 3–4 drops, or 20-25 ml", "Add 3 to 4 drops, or 20 to 25 milliliters"),
    ("en", "Use 3/4 cup and 2½ kg", "Use 3 quarters cup and 2 and one half kilograms"),
    ("en", "It was $7 million, then £2-3bn", "It was 7 million dollars, then 2 to 3 billion pounds"),
    ("en", "Pay €1,204.05 or -$1", "Pay 1204 euros and 5 cents or minus 1 dollar"),
    ("en", "From 6:00 to 7.45 p.m.", "From 6 to 7 45 p.m."),
    ("en", "At 11:00 it was −4°F", "At 11 o'clock it was minus 4 degrees Fahrenheit"),
    ("en", "Give 2 mg/kg or $9/month", "Give 2 milligrams per kilogram or 9 dollars per month"),
    ("en", "So 2 x 10⁴ ≠ 6 - 1 = 5", "So 2 times 10 to the power of 4 not equal to 6 minus 1 equals 5"),
    ("en", "George VI saw Part I and Rocky III", "George the sixth saw Part one and Rocky three"),
    ("en", "Give IV fluids at stage IV", "Give I-V fluids at stage four"),
    ("de", "Von 1.00 bis 6.15 Uhr", "Von ein Uhr bis 6 Uhr 15"),
    ("de", "Nur 1 km für 1 Mio. €", "Nur ein Kilometer für eine Million Euro"),
    ("de", "Etwa 2.5 kg und 12\u202f300 m²", "Etwa 2,5 Kilogramm und 12300 Quadratmeter"),
    ("de", "Es stand 3:1 vorn", "Es stand 3 zu 1 vorn"),
    ("fr", "À 1h05 il fait -7 °C", "À une heure 5 il fait moins 7 degrés Celsius"),
    ("fr", "Au XVe siècle, 3 M€", "Au quinzième siècle, 3 millions d'euros"),
    ("es", "Son $4 millones y 2/3", "Son 4 millones de dólares y 2 tercios"),
    ("ru", "Всего 21 км и 2,5%", "Всего двадцать один километр и две целых пять десятых процента"),
    ("hi", "वज़न < 4 kg", "वज़न 4 किलोग्राम से कम"),
    ("tr", "Tam %40", "Tam yüzde 40"),
    ("zh", "最低-12℃，涨了3～4％", "最低负十二摄氏度，涨了百分之三到四"),
    ("zh", "2031年花$3亿买了2kg", "二零三一年花三亿美元买了两千克"),
    ("zh", "比分10-5，占2/5", "比分十, 五，占五分之二"),
]


@pytest.mark.parametrize(("lang", "written", "said"), SAID)
def test_amounts_are_put_into_words(lang, written, said):
    assert normalise(written, lang) == said


@pytest.mark.parametrize(
    ("lang", "text"),
    [
        ("en", "Call 555-0142, 555-2318 or +44 20 7946 0000 by 2031-04-01 or 4/1/2031."),
        ("en", "We won 4-2 in 2018-19 with a 4-4-2, and flew a 737-800 to COP-28."),
        ("en", "Version 3.10 and v2.0.1 of the 4K build for C++ are under File > Open, 24/7."),
        ("en", "I told George I like the part I read: X-rays of a 6-year-old in the 1980s, size XL."),
        ("en", "Some 5m people had 120/80 in 2 in 3 tests, said XI JINPING and John V. Smith."),
        ("de", "Am 3. Mai oder 4.1.2031 unter 030 123 456, mit 5%iger Lösung."),
        ("fr", "En 2019 l'État a appelé le 06 12 34 56 78. Vie et Ver."),
        ("it", "Il 5° anno, nel 2020 ha vinto."),
    ],
)
def test_ordinary_text_is_left_alone(lang, text):
    assert normalise(text, lang) == text


def test_every_voice_has_words_for_every_sign():
    for lang in {entry.lang for entry in ranked("voice")} - {"", "en"}:
        said = normalise("<2; ≥3; -4 °C; 5–6 km; 7%; $8; €9; 2/7; 2³; 3 mg", lang)
        assert not re.search(r"[<≥°–%$€/³]|-\d|\b(km|mg|USD|EUR|than)\b", said), (lang, said)


def test_any_text_can_be_normalised_and_keeps_its_words():
    chance = random.Random(3)
    pieces = [*"0123456789" * 3, *" -–~.,:/%$€<>=+x½²°hmIV", "000", "Mio.", "km", "Uhr", "万", "٣", "9" * 29]
    for lang in [*chance.sample(sorted(NAMES), 6), "en", "de", "fr", "ru", "zh"]:
        for _ in range(400):
            text = "".join(chance.choices(pieces, k=chance.randint(1, 10)))
            assert re.fullmatch(r"(?s)qq .* zz", normalise(f"qq {text} zz", lang)), (lang, text)


def test_arabic_gets_vowels_and_keeps_its_letters():
    text = "ذهب أحمد إلى المدرسة مع Zoé"
    said = normalise(text, "ar")
    assert re.sub("[\u064b-\u0652]", "", said) == text
    assert "ðahaba" in re.sub("[ˈˌ]", "", phonemise(said, "ar"))
    assert normalise("كُتُب", "ar") == "كُتُب"


def piece(text, *, final=False):
    return Translation("en", text, 0, 0, 0, final)


@pytest.mark.parametrize("has_draft", [False, True])
@pytest.mark.parametrize(("lang", "written", "said"), SAID)
def test_text_that_comes_word_by_word_is_said_the_same(lang, written, said, has_draft):
    phraser, phrases = Phraser(lang), []
    words = re.findall(r"\s?(?:[\u3400-\u9fff]|[^ \u3400-\u9fff]+)", written)
    for count, word in enumerate(words, 1):
        phraser.add(piece(word, final=count == len(words)))
        phrases += phraser.take(0, "".join(words[count:]) if has_draft else "")
    assert "".join(phrase.text for phrase in phrases) == written
    assert "".join(normalise(phrase.text, lang) for phrase in phrases).replace(" ", "") == said.replace(" ", "")


def test_only_the_amount_waits_and_only_for_the_next_word():
    phraser = Phraser("en")
    phraser.add(piece("They paid $4"))
    assert [phrase.text for phrase in phraser.take(0, " for it")] == ["They paid"]
    phraser.add(piece(" each"))
    assert [phrase.text for phrase in phraser.take(0)] == [" $4 each"]
    phraser.add(piece(" or 3"))
    assert [phrase.text for phrase in phraser.take(0, ", and")] == [" or 3"]


def test_a_long_sentence_is_not_cut_inside_an_amount():
    class Recorder:
        sample_rate = 16000

        def speak(self, text, rate):
            parts.append(text)
            return iter(())

    parts, text = [], "word " * 79 + "$42 million more"
    list(speak_text(Recorder(), "en", [text]))
    assert parts == [text.removesuffix(" $42 million more"), " $42 million more"]


def test_espeak_says_the_words_and_events_keep_the_writing():
    def spoken(text):
        stream = VoiceStream(EspeakVoice("fr"), "fr", None)
        return [speech for events in stream.update([piece(text, final=True)]) for speech in events]

    written, in_words = spoken("-7 °C"), spoken("moins sept degrés Celsius")
    assert "".join(speech.text for speech in written) == "-7 °C"
    assert sum(part.duration for part in written) == pytest.approx(sum(part.duration for part in in_words), rel=0.1)


def test_a_piper_voice_is_heard_to_say_the_amount(engine, models):
    voice = engine("en_US-ljspeech-medium")
    samples = np.concatenate(list(voice.speak("The box must weigh < 40 kg when it is full.")))
    assert "less than" in transcribe(models, resample(samples, voice.sample_rate))
