import json

import numpy as np
import pytest
from support import TRAIN, cli, error_of, saved, write_wav

from edge_runtime.evaluation.recordings import Recording, Segment, find_recordings
from edge_runtime.evaluation.report import plot
from edge_runtime.evaluation.scores import all_figures, arrivals

GERMAN = "Mein Bruder nimmt den Zug täglich zur Arbeit."


def event(kind, lang, text, seen, **more):
    return {"type": kind, "lang": lang, "text": text, "seen": seen, "sentence": 0, "end": 0, "final": False} | more


def test_a_word_arrives_with_its_last_letter():
    events = [event("transcript", "en", text, at) for at, text in enumerate(["A b", "ig", ", dog"])]
    assert arrivals(events, "transcript", "en") == [("A", 0), ("big,", 1), ("dog", 2)]
    assert arrivals([event("transcript", "zh", "你好", 3)], "transcript", "zh") == [("你", 3), ("好", 3)]


def test_known_events_give_known_figures_and_late_words_count(tmp_path):
    segments = {"en": [Segment(1, 3, "the dog runs fast")], "de": [Segment(1, 3, "der Hund rennt schnell")]}
    recording = Recording(tmp_path / "a.wav", "en", segments, [("the", 1.5), ("dog", 2), ("runs", 2.5), ("fast", 3)])

    def figures(last_s):
        events = [event("transcript", "en", "The dog", 2.5), event("transcript", "en", " ran fast.", 4)]
        events += [event("translation", "de", "der Hund", 3), event("translation", "de", " rennt schnell", last_s)]
        return all_figures([*events, event("speech", "de", "", 3, duration=2)], recording, "de", tmp_path)

    wanted = {"wer": 25, "word_lag_s": 2.5 / 3, "chrf": 100, "speech_start_s": 2, "speech_end_s": 2}
    assert {name: figures(4)[name] for name in wanted} == pytest.approx(wanted)
    assert figures(24)["translation_lag_s"] - figures(4)["translation_lag_s"] == pytest.approx(10)
    assert (
        plot({"fast": figures(4), "careful": figures(24)}, tmp_path / "plot.png") and (tmp_path / "plot.png").exists()
    )


def test_subtitles_are_references_however_they_were_saved(tmp_path):
    write_wav(tmp_path / "A.WAV", np.zeros(99, "f"))
    saved(tmp_path / "a.EN.srt", "\ufeff1\r\n00:00:01,000 --> 00:00:02,500\r\n<i>Hello</i>\r\nthere\r\n\r\n")
    saved(tmp_path / "a.de-DE.vtt", "WEBVTT\n\n00:01.000 --> 00:02.500 line:0\nHallo".encode("utf-16"))
    (recording,) = find_recordings(tmp_path, "en")
    assert recording.segments == {"de": [Segment(1, 2.5, "Hallo")], "en": [Segment(1, 2.5, "Hello there")]}
    assert "--from" in error_of("eval", tmp_path)
    saved(tmp_path / "a.json", '{"lang": "en"}')
    assert "a.json needs" in error_of("eval", tmp_path)


def test_the_command_measures_a_folder(t5, speak, tmp_path):
    write_wav(tmp_path / "a.wav", audio := speak(TRAIN))
    segment = {"start": 0, "end": len(audio) / 16000, "text": TRAIN, "translations": {"de": GERMAN}}
    saved(tmp_path / "a.json", json.dumps({"lang": "en", "segments": [segment]}))
    options = ["--to", "de", "--mt", "t5-small", "--voice", "espeak", "--latency", "careful", "--judge", "whisper-base"]
    output = cli("eval", tmp_path, *options, "--report", tmp_path / "report").stdout
    figures = json.loads((tmp_path / "report/figures.json").read_text())["figures"]["careful"]["mean"]
    assert (
        figures["wer"] == 0 and figures["chrf"] > 60 and figures["peak_mb"] > 100 and figures["heard_as_written"] > 20
    )
    assert "careful a.wav" in output and "translation_lag_s" in output
    assert "Bruder" in json.loads((tmp_path / "report/careful/a.wav/instances.log").read_text())["prediction"]
