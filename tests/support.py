import hashlib
import json
import re
import subprocess
import sys
import threading
import wave
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import jiwer
import numpy as np

from edge_runtime import Interpreter, Transcript
from edge_runtime.audio.samples import MODEL_RATE, resample, to_int16
from edge_runtime.voice.espeak import EspeakVoice

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "edge_runtime"]
# Named, so that no test depends on which models the hub will serve.
INTO_GERMAN = ["--from", "en", "--to", "de", "--asr", "whisper-base", "--mt", "t5-small", "--voice", "espeak"]
WEATHER = "The weather was cold this morning, so we stayed at home and read the newspaper."
TRAIN = "My brother takes the train to work every day."


def cli(*arguments, stdin=b"", check=True):
    result = subprocess.run([*COMMAND, *map(str, arguments)], input=stdin, capture_output=True, timeout=500)
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert "Traceback" not in result.stderr, result.stderr
    assert not check or result.returncode == 0, result.stderr
    return result


def error_of(*arguments, stdin=b""):
    result = cli(*arguments, stdin=stdin, check=False)
    assert result.returncode != 0
    (line,) = [line for line in result.stderr.splitlines() if line.startswith("error: ")]
    assert result.stderr.endswith(line + "\n")
    return line


def json_events(output):
    return [json.loads(line) for line in output.splitlines()]


def text_of(events, kind, lang=None):
    return "".join(event.text for event in events if isinstance(event, kind) and lang in (None, event.lang))


def words(text):
    return re.findall(r"\w+", text.lower())


def error_rate(said, heard):
    return jiwer.wer(" ".join(words(said)), " ".join(words(heard)))


def blocks(samples, size=320):
    return [samples[first : first + size] for first in range(0, len(samples), size)]


def silence(seconds):
    return np.zeros(round(seconds * MODEL_RATE), np.float32)


def robot(text, lang, pause_s=0.0):
    voice = EspeakVoice(lang, "m3")
    return np.concatenate(
        [resample(np.concatenate(list(voice.speak(text, 0.85))), voice.sample_rate), silence(pause_s)]
    )


def transcribe(models, audio):
    with Interpreter("en", asr="whisper-base", models=models) as interpreter:
        return text_of(interpreter.run(audio), Transcript)


def write_wav(path, samples, rate=MODEL_RATE):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(to_int16(samples).tobytes())
    return path


class MockHub(ThreadingHTTPServer):
    """Serves folders as repositories. `fault` is "cut" or "flip" to spoil weights, or a status to answer with."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _HubHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.requests, self.fault = {}, [], None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append(self.path)
        repo, name = re.fullmatch(r"/(.+?)/resolve/[^/]+/(.+)", unquote(self.path)).groups()
        if isinstance(hub.fault, int):
            return self.send_error(hub.fault)
        if repo not in hub.repos or not (hub.repos[repo] / name).exists():
            return self.send_error(404 if repo in hub.repos else 403)
        data = (hub.repos[repo] / name).read_bytes()
        self.send_response(200)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("X-Repo-Commit", "c0ffee")
        self.send_header("X-Linked-ETag", f'"{hashlib.sha256(data).hexdigest()}"')
        self.end_headers()
        if name.endswith(".safetensors"):
            data = {"cut": data[:1000], "flip": data[:-1] + bytes([data[-1] ^ 1])}.get(hub.fault, data)
        self.wfile.write(data)

    def log_message(self, *_):
        pass
