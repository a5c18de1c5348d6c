"""The real command, through PortAudio, with a virtual microphone and speaker."""

import fcntl
import os
import pty
import re
import signal
import struct
import subprocess
import termios
import time

import numpy as np
from support import COMMAND, INTO_GERMAN, WEATHER, cli, robot, transcribe, words, write_wav

from edge_runtime.audio.samples import MODEL_RATE, to_mono
from edge_runtime.data import starter_phrases


def test_spanish_into_the_microphone_is_heard_in_english_before_it_ends(virtual_devices, models, tmp_path):
    spanish = np.concatenate([robot(line, "es", 0.7) for line in starter_phrases()["es"][:3]])
    assert re.search(r"input +pulse", cli("devices").stdout)
    options = "--from es --to en --asr whisper-small --mt direct --voice en_US-ljspeech-medium --json"
    devices = ["--input-device", "pulse", "--output-device", "pulse"]
    record = ["parec", "-d", "speaker.monitor", "--rate=16000", "--channels=1", "--format=s16le", "--latency-msec=30"]
    recording = tmp_path / "played.raw"
    with subprocess.Popen([*COMMAND, "run", *options.split(), *devices], stdout=subprocess.PIPE) as child:
        assert b'"ready"' in child.stdout.readline()
        with recording.open("wb") as file, subprocess.Popen(record, stdout=file) as recorder:
            try:
                time.sleep(1)
                subprocess.run(["paplay", "-d", "mic", write_wav(tmp_path / "es.wav", spanish)], check=True)
                samples_before_the_end = recording.stat().st_size // 2 - MODEL_RATE
                time.sleep(0.5)
            finally:
                child.send_signal(signal.SIGINT)
                child.communicate()
                time.sleep(0.5)
                recorder.terminate()
    assert child.returncode == 0
    played = to_mono(np.fromfile(recording, "<i2"))
    assert np.abs(played[:samples_before_the_end]).max() > 0.1
    expected = {"morning", "welcome", "meeting", "today", "project", "plan", "year", "please", "end"}
    assert len(expected & set(words(transcribe(models, played)))) >= 6


def test_a_terminal_shows_dimmed_drafts_a_level_meter_and_the_lag(virtual_devices, speak, tmp_path):
    talk, (ours, theirs), screen = write_wav(tmp_path / "en.wav", speak(WEATHER, 1)), pty.openpty(), b""
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    command = [*COMMAND, "run", *INTO_GERMAN, "--no-speak", "--input-device", "pulse"]
    with subprocess.Popen(command, stdout=theirs, env=os.environ | {"TERM": "xterm"}) as child:
        os.close(theirs)
        try:
            while b"Ctrl-C" not in screen:
                screen += os.read(ours, 4096)
            time.sleep(1)
            with subprocess.Popen(["paplay", "-d", "mic", talk]):
                while not re.search(rb"de: [^\x1b]*\.\r\n", screen):
                    screen += os.read(ours, 4096)
        finally:
            child.send_signal(signal.SIGINT)
    os.close(ours)
    assert re.search(r"en: The weather[^\x1b]*\x1b\[2m ?\w+", screen.decode(errors="ignore"))
    assert re.search(r"\[█+·*\] lag \d+\.\d s", screen.decode(errors="ignore"))
