import json
import re
from itertools import groupby

import numpy as np
import pytest
from support import TRAIN, WEATHER, blocks, cli, error_of, robot, silence, text_of, write_wav

from edge_runtime import Controls, Interpreter, Notice, Speech, Transcript, Translation
from edge_runtime.data import starter_phrases
from edge_runtime.playout.subtitles import subtitles_of
from edge_runtime.playout.transcript import Pairs
from edge_runtime.recogniser.language import decide
from edge_runtime.speakers.clusters import Clusters
from edge_runtime.voice.reshaped import Reshaped

GERMAN = starter_phrases()["de"]
MODELS = {"asr": "whisper-small", "mt": ["t5-small", "direct"], "voice": "espeak"}


@pytest.fixture(scope="module")
def dialogue(speak):
    return np.concatenate([speak(TRAIN, 0.8), robot(GERMAN[1], "de", 0.8), speak("OK.", 1), speak(WEATHER, 1)])


class Tone:
    sample_rate = 16000

    def speak(self, text, rate):
        yield np.sin(np.arange(round(16000 / rate)) * 2 * np.pi / 80).astype("f")


def turns(events, kind):
    return [lang for lang, _ in groupby(event.lang for event in events if isinstance(event, kind))]


def test_each_turn_is_spoken_in_the_other_language(models, dialogue):
    with Interpreter(["en", "de"], ["en", "de"], source_text=True, models=models, **MODELS) as interpreter:
        events = list(interpreter.run(blocks(dialogue)))
    assert turns(events, Transcript) == ["en", "de", "en"]
    assert turns(events, Translation) == ["de", "en", "de"] and set(turns(events, Speech)) == {"de", "en"}
    assert re.search(r"Bruder.*\. \w.*Wetter", text_of(events, Translation, "de"))
    assert "project" in text_of(events, Translation, "en")
    assert len([event for event in events if isinstance(event, Notice) and event.code == "language"]) == 3
    numbers = [event.sentence for event in events if isinstance(event, Transcript) and event.final]
    assert numbers == sorted(set(numbers))


def test_auto_follows_the_speaker_and_leaves_the_target_language_alone(models, speak):
    audio = np.concatenate([robot(starter_phrases()["es"][1], "es", 1), speak(TRAIN, 1)])
    with Interpreter("auto", "en", asr="whisper-small", speak=False, models=models) as interpreter:
        events = list(interpreter.run(audio))
    assert "project" in text_of(events, Translation) and "brother" not in text_of(events, Translation)
    assert text_of(events, Transcript, "en").strip() == TRAIN


def test_the_direction_can_be_forced_and_the_input_paused(models, speak):
    with Interpreter(["en", "de"], asr="whisper-base", models=models) as interpreter:
        assert turns(interpreter.run(speak(TRAIN), controls=Controls(source="de")), Transcript) == ["de"]
        assert turns(interpreter.run(speak(TRAIN), controls=Controls(paused=True)), Transcript) == []


def test_a_switch_needs_length_and_certainty():
    sure, likely = {"en": 0.001, "de": 0.999}, {"en": 0.05, "de": 0.95}
    assert decide("en", sure, 0.4, is_last=True) == decide("en", likely, 1.0, is_last=True) == "en"
    assert decide("en", sure, 0.9, is_last=False) is None  # it may be a borrowed word
    assert decide("en", sure, 1.6, is_last=False) == decide("en", likely, 2.6, is_last=True) == "de"


def test_the_command_writes_a_file_a_language_and_appends_pairs(models, dialogue, tmp_path):
    options = ["--between", "en,de", "--asr", "whisper-small", "--mt", "t5-small,direct", "--voice", "espeak"]
    (tmp_path / "log.jsonl").write_text('{"earlier": 1}\n')
    files = ["--out", tmp_path / "a.wav", "--subtitles", tmp_path / "a.srt", "--transcript", tmp_path / "log.jsonl"]
    cli("run", write_wav(tmp_path / "in.wav", dialogue), *options, *files)
    assert {path.name for path in tmp_path.glob("a.*")} == {"a.de.srt", "a.en.srt", "a.de.wav", "a.en.wav"}
    earlier, first, second, *_ = map(json.loads, (tmp_path / "log.jsonl").read_text().splitlines())
    assert (earlier, first["text"]["en"], second["source"]) == ({"earlier": 1}, TRAIN, "de")
    assert "Bruder" in first["text"]["de"] and "project" in second["text"]["en"] and second["start"] > first["end"]
    assert "two languages" in error_of("run", "--between", "en,English")


def test_a_pair_is_written_as_soon_as_it_is_whole():
    pairs = Pairs(["de"])
    assert pairs.add(Transcript("en", "Hi.", 1, 2, 0, True, speaker=2)) == ""
    written = pairs.add(Translation("de", "Hallo.", 1, 2, 0, True, speaker=2))
    assert (written, pairs.finish()) == ("[00:00:01.0 - 00:00:02.0] Speaker 2\nen: Hi.\nde: Hallo.\n\n", "")


def test_speakers_keep_their_number_and_get_a_voice_of_their_own(models, speak):
    audio = np.concatenate([speak(WEATHER, 1), robot(starter_phrases()["en"][1], "en", 1), speak(TRAIN, 1), silence(1)])
    with Interpreter("en", "de", mt="t5-small", voice="espeak", speakers=True, models=models) as interpreter:
        events = list(interpreter.run(audio))
    for kind in (Transcript, Translation, Speech):
        assert [number for number, _ in groupby(e.speaker for e in events if isinstance(e, kind))] == [1, 2, 1]

    def sound_of(speaker):
        return np.concatenate(list(Reshaped(Tone(), 16000, speaker).speak("")))

    assert len({np.abs(np.fft.rfft(sound_of(speaker), 16000)).argmax() for speaker in (1, 2, 3, 4)}) == 4
    assert [len(sound_of(speaker)) for speaker in (1, 2, 3, 4)] == pytest.approx([16000] * 4, abs=2)
    heard = [event for event in events if isinstance(event, Transcript)]
    assert "<v Speaker 2>" in subtitles_of(heard, is_vtt=True) and "[2] " in subtitles_of(heard, is_vtt=False)


def test_there_are_at_most_four_and_one_strange_sound_is_no_speaker():
    clusters, voices = Clusters(), np.eye(6)
    assert [clusters.assign(voices[at], is_reliable=True) for at in (0, 5, 0)] == [1, 1, 1]
    last = [[clusters.assign(voice, is_reliable=True) for _ in range(5)][-1] for voice in voices]
    assert last[:4] == [1, 2, 3, 4] and max(last) == 4
