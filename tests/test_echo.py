import numpy as np
import pytest
from support import TRAIN, WEATHER, blocks, error_rate, robot, text_of

from edge_runtime import InputError, Interpreter, Transcript
from edge_runtime.audio.echo import EchoCanceller

PLAYED = "Das Wetter war heute Morgen kalt, also blieben wir zu Hause und lasen die Zeitung. " * 4


def echo_of(played, delay_ms):
    """6 dB down, with a tail of reflections."""
    tail = np.random.default_rng(0).normal(size=2000) * np.exp(-np.arange(2000) / 500) * 0.01
    return np.convolve(played, np.concatenate([np.zeros(16 * delay_ms), [0.5], tail]))[: len(played)].astype("f")


def heard_in(models, microphone, played):
    with Interpreter("en", asr="whisper-base", models=models) as it, it.open(sample_rate=16000, live=False) as stream:
        events = [e for pair in zip(blocks(microphone), blocks(played), strict=True) for e in stream.push(*pair)]
        return text_of(events + stream.flush(), Transcript)


@pytest.mark.parametrize("delay_ms", [20, 200])
def test_it_does_not_hear_itself_and_hears_a_person_over_it(models, speak, delay_ms):
    played = robot(PLAYED, "de")
    echo, person = echo_of(played, delay_ms), np.concatenate([speak(WEATHER, 1), speak(TRAIN)])
    assert heard_in(models, echo, played) == ""
    both = echo + np.pad(person, (96000, len(echo) - 96000 - len(person))) / 2
    assert error_rate(f"{WEATHER} {TRAIN}", heard_in(models, both, played)) <= 0.05


def test_with_headphones_the_voice_is_untouched(speak):
    person = speak(WEATHER)
    left = EchoCanceller().process(person, robot(PLAYED, "de")[: len(person)], last=True) - person
    assert left.std() < person.std() / 10


def test_it_learns_again_when_the_delay_jumps(speak):
    played = robot(PLAYED, "de")
    person, half = np.resize(speak(WEATHER), len(played)) / 4, len(played) // 2
    echo = np.concatenate([echo_of(played, 40)[:half], echo_of(played, 130)[half:]])
    left = (EchoCanceller().process(echo + person, played, last=True) - person)[-48000:-320]
    assert left.std() < echo.std() / 5


def test_a_reference_of_another_length_is_refused(models):
    with (
        Interpreter("en", models=models) as it,
        it.open(sample_rate=16000) as stream,
        pytest.raises(InputError, match="as many"),
    ):
        stream.push(np.zeros(320, "f"), np.zeros(100, "f"))
