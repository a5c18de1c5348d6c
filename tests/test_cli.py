import json
import signal
import subprocess

import numpy as np
import pytest
from support import (
    COMMAND,
    INTO_GERMAN,
    TRAIN,
    WEATHER,
    cli,
    error_of,
    error_rate,
    json_events,
    silence,
    transcribe,
    words,
    write_wav,
)

from edge_runtime import AudioFile
from edge_runtime.audio.samples import MODEL_RATE, to_int16
from edge_runtime.cli.main import parse

CAPTIONS = ["--from", "en", "--asr", "whisper-base"]


@pytest.fixture
def talk(speak, tmp_path):
    return write_wav(tmp_path / "talk.wav", np.concatenate([speak(WEATHER, 1), speak(TRAIN)]))


def joined(events, kind):
    return "".join(event["text"] for event in events if event["type"] == kind)


def length_s(path):
    return sum(map(len, AudioFile(path))) / MODEL_RATE


def test_a_file_gives_lines_speech_and_subtitles(talk, tmp_path):
    output = cli("run", talk, *INTO_GERMAN, "--out", tmp_path / "de.mp3", "--subtitles", tmp_path / "de.srt").stdout
    assert [words(line[4:]) for line in output.splitlines() if line.startswith("en: ")] == [
        words(WEATHER),
        words(TRAIN),
    ]
    assert "Bruder" in (tmp_path / "de.srt").read_text(encoding="utf-8")
    assert length_s(tmp_path / "de.mp3") == pytest.approx(length_s(talk), abs=2)


def test_standard_input_raw_or_with_a_header(talk, speak):
    for arguments, data in ((["--raw", MODEL_RATE], to_int16(speak(TRAIN)).tobytes()), ([], talk.read_bytes())):
        events = json_events(cli("run", "-", *arguments, *CAPTIONS, "--json", stdin=data).stdout)
        assert events[0]["type"] == "ready"
        assert words(joined(events, "transcript"))[-9:] == words(TRAIN)


def test_digital_silence_gives_no_text_and_no_speech(tmp_path):
    quiet = write_wav(tmp_path / "quiet.wav", silence(20))
    events = json_events(cli("run", quiet, *INTO_GERMAN, "--json", "--out", tmp_path / "out.wav").stdout)
    assert [event["type"] for event in events] == ["ready"]
    assert length_s(tmp_path / "out.wav") < 0.01


def test_ctrl_c_finishes_the_sentence_and_closes_files_whole(speak, tmp_path):
    files = ["--out", tmp_path / "out.m4a", "--subtitles", tmp_path / "out.vtt"]
    command = [*COMMAND, "run", "-", "--raw", "16000", *INTO_GERMAN, "--json", *files]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        events = [json.loads(child.stdout.readline())]
        child.stdin.write(to_int16(speak(TRAIN)).tobytes())
        child.stdin.flush()
        while "day" not in events[-1].get("text", ""):
            events.append(json.loads(child.stdout.readline()))
        child.send_signal(signal.SIGINT)  # while standard input is still open
        events += json_events(child.stdout.read().decode())
        assert (child.wait(), b"Traceback" in child.stderr.read()) == (0, False)
    assert words(joined(events, "transcript")) == words(TRAIN)
    assert joined(events, "speech") == joined(events, "translation")
    assert "Bruder" in (tmp_path / "out.vtt").read_text(encoding="utf-8")
    assert length_s(tmp_path / "out.m4a") > 2


def test_the_demo_needs_no_microphone_or_recording(tmp_path):
    events = json_events(cli("demo", *INTO_GERMAN, "--json", "--out", tmp_path / "demo.wav").stdout)
    assert {"morgen", "projekt", "fragen"} <= set(words(joined(events, "speech")))


def test_translate_answers_line_for_line_however_the_file_was_saved():
    arguments = ["translate", "--from", "en", "--to", "de", "--mt", "t5-small"]
    clean = cli(*arguments, stdin=b"The house is small.\n\nThank you.\n").stdout
    assert clean.splitlines()[:2] == ["Das Haus ist klein.", ""]
    assert cli(*arguments, stdin=b"\xef\xbb\xbfThe house is small. \r\n\r\nThank you.").stdout == clean
    assert "line 2 is not UTF-8" in error_of(*arguments, stdin=b"Hello.\nCaf\xe9\n")
    assert "line 1 is longer" in error_of(*arguments, stdin=b"a" * 200_000)


def test_say_is_understood(models, tmp_path):
    cli("say", "--lang", "en", "--voice", "en_US-ljspeech-medium", "--out", tmp_path / "a.wav", WEATHER)
    assert error_rate(WEATHER, transcribe(models, tmp_path / "a.wav")) < 0.15


def test_nothing_but_the_output_is_written_and_no_telemetry_starts(talk, engine, tmp_path, monkeypatch):
    engine("whisper-base")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.chdir(elsewhere)
    for name in ("HOME", "XDG_CACHE_HOME", "TMPDIR"):
        monkeypatch.setenv(name, str(elsewhere))
    assert "newspaper" in cli("run", talk, *CAPTIONS).stdout
    assert list(elsewhere.rglob("*")) == []


def test_options_come_from_a_settings_file_and_the_command_line_wins(tmp_path):
    path = tmp_path / "settings.toml"
    path.write_text('\ufefffrom = "en"\nto = ["de", "fr"]\nno_speak = true\nlatency = "fast"\nlang = "de"\n', "utf-8")
    args = parse(["run", "--latency", "careful", "--settings", str(path)])
    assert (args.source, args.to, args.no_speak, args.latency) == ("en", ("de", "fr"), True, "careful")
    assert parse(["models", "pull", "--settings", str(path)]).sources == ("en",)
    path.write_text('form = "en"')
    assert "unknown setting 'form'" in error_of("run", "--settings", path)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run missing.wav --from en", "cannot read missing.wav: No such file"),
        ("run empty.wav --from en", "empty.wav is empty"),
        ("run junk.mp3 --from en", "junk.mp3 is not audio"),
        ("run header.wav --from en", "header.wav holds no sound"),
        ("run . --from en", "Is a directory"),
        ("run good.wav --from xx", "unknown language 'xx'"),
        ("run good.wav", "--from"),
        ("run good.wav --from en --to en", "both the source and a target"),
        ("run good.wav --from en --asr t5-small", "t5-small is a translator, not a recogniser"),
        ("run good.wav --from en --asr wisper", "unknown model 'wisper'"),
        ("run good.wav --from en --profile toaster", "unknown profile 'toaster'"),
        ("run good.wav --from en --raw 7", "7 Hz"),
        ("run good.wav --from en --to de --out good.wav", "good.wav is the input"),
        ("run good.wav --from en --to de --out nowhere/a.wav", "there is no folder nowhere"),
        ("run good.wav --from en --subtitles a.txt", ".srt or .vtt"),
        ("run --from en --input-device nothing", "no microphone is called 'nothing'"),
        ("say --lang en --output-device nothing hello", "no speaker is called 'nothing'"),
        ("say --lang de --voice en_US-john-medium --out a.wav Hallo", "speaks English, not German"),
        ("translate --from es --to en --mt direct", "speech, not text"),
    ],
)
def test_bad_input_gives_one_clear_line_before_any_download(hub, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.wav").touch()
    (tmp_path / "junk.mp3").write_text("not audio at all\n" * 100)
    write_wav(tmp_path / "header.wav", silence(0))
    before = write_wav(tmp_path / "good.wav", silence(1)).read_bytes()
    assert cause in error_of(*arguments.split())
    assert (hub.requests, (tmp_path / "good.wav").read_bytes()) == ([], before)
