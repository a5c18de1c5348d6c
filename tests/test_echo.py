from contextlib import ExitStack
from itertools import islice
from unittest.mock import Mock

import numpy as np
import pytest
from support import TRAIN, WEATHER, blocks, error_rate, text_of

from edge_runtime import InputError, Interpreter, Microphone, Speaker, Speech, Transcript
from edge_runtime.audio.devices import Device
from edge_runtime.audio.echo import EchoCanceller
from edge_runtime.audio.samples import resample
from edge_runtime.data import starter_phrases

PLAYED = " ".join(starter_phrases()["en"][:5])  # slowed down, it is another voice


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
    played = resample(speak(PLAYED), 16000, 19000)
    echo, person = echo_of(played, delay_ms), np.concatenate([speak(TRAIN, 1), speak(WEATHER)])
    assert heard_in(models, echo, played) == ""
    both = echo + np.pad(person, (96000, len(echo) - 96000 - len(person))) / 2
    assert error_rate(f"{TRAIN} {WEATHER}", heard_in(models, both, played)) <= 0.05


def test_with_headphones_the_voice_is_untouched(speak):
    person = speak(WEATHER)
    played = np.pad(resample(speak(PLAYED), 16000, 19000), (16000, 0))[: len(person)]  # it follows the first words
    assert (EchoCanceller().process(person, played, last=True) - person).std() < person.std() / 10


def test_it_learns_again_when_the_delay_jumps(speak):
    played = resample(speak(PLAYED), 16000, 19000)
    person, half = np.resize(speak(WEATHER), len(played)) / 4, len(played) // 2
    echo = np.concatenate([echo_of(played, 40)[:half], echo_of(played, 130)[half:]])
    left = (EchoCanceller().process(echo + person, played, last=True) - person)[-48000:-320]
    assert left.std() < echo.std() / 5


def recorded(monkeypatch, heard, played):
    """What a `Microphone` gives while a `Speaker` plays each of `played`. The test stands in for PortAudio."""
    callbacks = []

    def port(device, callback):
        callbacks.append(callback)
        return Mock(open=run_devices) if device.direction == "input" else Mock()

    def run_devices():
        *plays, record = callbacks
        for block, *sounds in zip(blocks(heard), *map(blocks, played), strict=True):
            for speaker, play, sound in zip(speakers, plays, sounds, strict=True):
                speaker.write(Speech("en", "", 0.02, 1, 0, 0, False, 16000, sound))
                play(np.zeros((len(sound), 1), "f"), len(sound), None, None)
            record(block, len(block), None, Mock(input_overflow=False))

    for module in ("edge_runtime.audio.microphone", "edge_runtime.audio.speaker"):
        monkeypatch.setattr(f"{module}.Port", port)
        monkeypatch.setattr(f"{module}.locate", lambda side, _: Device(0, side, side, 1, 16000, True))
    with ExitStack() as stack:
        speakers = [stack.enter_context(Speaker()) for _ in played]
        output = (block for block in Microphone(speakers=speakers) if isinstance(block, np.ndarray))
        return np.concatenate(list(islice(output, len(blocks(heard)))))


@pytest.mark.parametrize("at_once", [False, True], ids=["in turn", "at once"])
def test_two_speakers_are_cancelled_and_a_person_is_heard_over_them(monkeypatch, speak, at_once):
    one, other = (np.resize(resample(speak(PLAYED), 16000, rate), 192000) for rate in (19000, 14000))
    played = [one, other] if at_once else [np.pad(one, (0, len(other))), np.pad(other, (len(one), 0))]
    echo = echo_of(played[0], 40) + echo_of(played[1], 20)
    person = np.pad(speak(WEATHER)[:64000], (len(echo) - 64000, 0)) / 2
    heard = recorded(monkeypatch, echo + person, played)
    left = heard - person[: len(heard)]
    assert left[:-64000].std() < echo.std() / 30 and left[-48000:].std() < person[-48000:].std() / 5


def test_a_reference_of_another_length_is_refused(models):
    with (
        Interpreter("en", models=models) as it,
        it.open(sample_rate=16000) as stream,
        pytest.raises(InputError, match="as many"),
    ):
        stream.push(np.zeros(320, "f"), np.zeros(100, "f"))
