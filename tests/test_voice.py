import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from support import WEATHER, error_rate, transcribe

from edge_runtime import ModelError
from edge_runtime.audio.samples import resample
from edge_runtime.store.catalogue import find_entry, ranked
from edge_runtime.voice.espeak import EspeakVoice, phonemise
from edge_runtime.voice.stream import speak_text

VOICE = "en_US-ljspeech-medium"


@pytest.fixture(scope="module")
def reference():
    from piper import PiperVoice

    entry = find_entry(VOICE)
    hf_hub_download(entry.repo, f"{entry.file}.json", revision=entry.revision)
    return PiperVoice.load(hf_hub_download(entry.repo, entry.file, revision=entry.revision))


@pytest.mark.parametrize("text", [WEATHER, "Lee paid 3.5 dollars; why?", "one moment"])
def test_phonemes_are_those_that_piper_uses(engine, reference, text):
    (phonemes,) = reference.phonemize(text)
    assert engine(VOICE).phoneme_ids(text) == reference.phonemes_to_ids(phonemes)


@pytest.mark.parametrize("text", [WEATHER, "No.", "a"])
def test_chunks_join_into_exactly_the_whole(engine, reference, text):
    inputs = engine(VOICE).inputs(text, noise=False)
    chunks = list(engine(VOICE).render(inputs))
    np.testing.assert_allclose(np.concatenate(chunks), reference.session.run(None, inputs)[0].ravel(), atol=1e-3)
    assert len(chunks[0]) < 0.5 * engine(VOICE).sample_rate


def test_the_fastest_rate_is_exact_and_still_understood(engine, models):
    voice = engine(VOICE)
    normal, fast = (np.concatenate(list(voice.render(voice.inputs(WEATHER, noise=False), rate))) for rate in (1, 1.3))
    assert 1.28 < len(normal) / len(fast) <= 1.3
    assert error_rate(WEATHER, transcribe(models, resample(fast, voice.sample_rate))) < 0.15


def test_speech_events_carry_the_whole_text_back_to_back():
    speech = list(speak_text(EspeakVoice("de"), "de", ["Guten Tag. Wie geht es?", "", "..."]))
    assert "".join(piece.text for piece in speech) == "Guten Tag. Wie geht es?"
    assert [piece.sentence for piece in speech if piece.final] == [0, 1]
    assert speech[-1].start == pytest.approx(sum(piece.duration for piece in speech[:-1]))


def test_text_is_never_a_command_to_espeak():
    assert phonemise("[[h@'loU]]", "en") != phonemise("hello", "en")
    plain, commanded = (len(next(EspeakVoice("en").speak(text))) for text in (" 80S one two", "\x0180S one two"))
    assert commanded == pytest.approx(plain, rel=0.02)


def test_espeak_can_stand_in_for_every_voice_in_the_catalogue():
    for lang in {entry.lang for entry in ranked("voice")} - {""}:
        assert np.abs(next(EspeakVoice(lang).speak("1, 2, 3"))).max() > 0.1
    with pytest.raises(ModelError, match="cannot read Japanese"):
        EspeakVoice("ja")
