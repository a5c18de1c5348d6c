"""Echo, calls, keys and lost devices, through PortAudio."""

import json
import os
import pty
import signal
import subprocess
import time
from contextlib import contextmanager

import numpy as np
import pytest
from support import COMMAND, INTO_GERMAN, TRAIN, WEATHER, error_of, error_rate, robot, write_wav

from edge_runtime import Microphone, Notice, Speaker, Speech
from edge_runtime.audio.devices import Device, hears
from edge_runtime.data import starter_phrases

pytestmark = pytest.mark.usefixtures("virtual_devices")
DEVICES = ["--input-device", "pulse", "--output-device", "pulse"]


def pactl(*arguments):
    return subprocess.check_output(["pactl", *arguments], text=True)


def play(path, samples, sink="mic"):
    subprocess.run(["paplay", "-d", sink, write_wav(path / "played.wav", samples)], check=True)


@contextmanager
def recording(source, path, channels=1):
    command = ["parec", "-d", source, "--rate=16000", f"--channels={channels}", "--format=s16le", "--latency-msec=30"]
    with path.open("wb") as file, subprocess.Popen(command, stdout=file) as recorder:
        try:
            yield lambda: np.abs(np.fromfile(path, "<i2")[: path.stat().st_size // 4 * 2].reshape(-1, channels) / 32768)
        finally:
            recorder.terminate()


@contextmanager
def started(*arguments, **options):
    """It yields a function that reads events up to one with some fields. Afterwards that has all of them."""
    with subprocess.Popen([*COMMAND, *arguments, "--json"], stdout=subprocess.PIPE, **options) as child:

        def until(**fields):
            for line in child.stdout:
                until.events.append(json.loads(line))
                if fields.items() <= until.events[-1].items():
                    return until.events[-1]
            raise AssertionError(until.events)

        until.events = []
        try:
            until(type="ready")
            time.sleep(0.5)
            yield until
        finally:
            child.send_signal(signal.SIGINT)
            until.events += map(json.loads, child.communicate()[0].splitlines())
    assert child.returncode == 0


def test_an_open_speaker_is_not_heard_again(t5, speak, tmp_path):
    pactl("load-module", "module-loopback", "source=speaker.monitor", "sink=mic", "latency_msec=100", "adjust_time=0")
    pactl("set-sink-input-volume", pactl("list", "short", "sink-inputs").split()[0], "0.5")
    with started("run", *INTO_GERMAN, *DEVICES) as until:
        play(tmp_path, np.concatenate([speak(TRAIN, 3.5), speak(WEATHER)]))
        until(type="speech", sentence=1, final=True)
        time.sleep(3)
    heard = "".join(event["text"] for event in until.events if event["type"] == "transcript")
    # The server's timing varies, so how fast a room is learned is left to test_echo. By the second sentence it is.
    assert error_rate(TRAIN, heard[: len(TRAIN)]) <= 0.25 and error_rate(WEATHER, heard[-len(WEATHER) :]) <= 0.25, heard


def test_its_own_output_is_refused_as_input(t5):
    assert "would interpret itself" in error_of(
        "run", *INTO_GERMAN, *DEVICES, "--input-device", "pulse:speaker.monitor"
    )

    def loops(microphone, speaker):
        return hears(Device(0, microphone, "input", 2, 48000, True), Device(1, speaker, "output", 2, 48000, True))

    assert loops("BlackHole 2ch", "BlackHole 2ch") and loops("Stereo Mix (Realtek)", "Speakers (Realtek)")
    assert not loops("CABLE-B Output (VB-Audio)", "CABLE-A Input (VB-Audio)") and not loops("Jabra 40", "Jabra 40")


def test_keys_pause_and_replay_and_a_language_has_its_channel(t5, speak, tmp_path):
    ours, theirs = pty.openpty()

    def take_terminal():
        os.setsid()
        os.close(os.open(os.ttyname(0), os.O_RDWR))

    options = [*INTO_GERMAN, "--input-device", "pulse", "--output-device", "de=pulse:speaker@right"]
    with started("run", *options, stdin=theirs, preexec_fn=take_terminal) as until:
        os.write(ours, b" ")
        assert "paused" in until(code="keys")["message"]
        play(tmp_path, speak("Hello there.", 0.3))
        os.write(ours, b" m")
        play(tmp_path, speak("Thank you very much.", 0.5))
        until(type="speech", final=True)
        time.sleep(2)
        with recording("speaker.monitor", tmp_path / "again.raw", 2) as levels:
            os.write(ours, b"mr")
            time.sleep(1.5)
            left, right = levels().max(axis=0)
    assert left == 0 and right > 0.1
    assert "Hello" not in str(until.events)


def test_a_call_is_carried_both_ways_and_its_devices_go_afterwards(engine, t5, speak, tmp_path):
    engine("whisper-small")
    models = ["--asr", "whisper-small", "--mt", "t5-small,direct", "--voice", "espeak"]
    with (
        started("call", "--from", "en", "--to", "de", *models) as until,
        recording("interpreter_microphone", tmp_path / "them.raw") as to_them,
        recording("speaker.monitor", tmp_path / "me.raw") as to_me,
    ):
        play(tmp_path, speak(TRAIN))
        until(type="speech", lang="de", final=True)
        time.sleep(0.5)
        assert to_them().max() > 0.1 and to_me().max() == 0
        play(tmp_path, robot(starter_phrases()["de"][0], "de"), "interpreter_speaker")
        until(type="speech", lang="en", final=True)
        time.sleep(0.5)
        assert to_me().max() > 0.1
    assert "interpreter" not in pactl("list", "short", "sources")


def test_a_muted_microphone_is_named_and_lost_devices_come_back(monkeypatch):
    for module in ("microphone", "speaker"):
        monkeypatch.setattr(f"edge_runtime.audio.{module}.STALL_S", 0.7)
        monkeypatch.setattr(f"edge_runtime.audio.{module}.RETRY_S", 0.1)
    monkeypatch.setattr("edge_runtime.audio.microphone._FIRST_SILENCE_S", 0.2)
    told, microphone = [], Microphone("pulse")
    with Speaker("pulse", on_notice=told.append) as speaker:
        notices = (block for block in microphone if isinstance(block, Notice))
        assert "not muted" in next(notices).message
        monkeypatch.setenv("PULSE_SERVER", "unix:" + os.environ["XDG_RUNTIME_DIR"] + "/absent")
        for port in (microphone._port, speaker._port):
            port._stream.abort()  # its callbacks stop, as when a cable is pulled
        assert next(notices).code == "device_lost"
        speaker.write(Speech("de", "", 0.2, 1, 0, 0, True, 16000, np.zeros(3200, "f")))
        time.sleep(0.5)
        monkeypatch.setenv("PULSE_SERVER", "unix:" + os.environ["XDG_RUNTIME_DIR"] + "/pulse/native")
        assert next(notices).code == "device_back"
        microphone.close()
        while len(told) < 2:
            time.sleep(0.05)
    assert [notice.code for notice in told[:2]] == ["device_lost", "device_back"]
    assert speaker.played_s() == pytest.approx(0.2, abs=0.01)
