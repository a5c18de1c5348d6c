import hashlib
import json
import os
import re
import shutil
import socket
import struct
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import jiwer
import numpy as np
import pytest

from edge_runtime import Draft, Interpreter, Transcript
from edge_runtime.aids import Aids
from edge_runtime.audio.samples import MODEL_RATE, resample, wav_bytes
from edge_runtime.chunker.stream import ChunkerStream
from edge_runtime.recogniser.stream import RecognitionStream
from edge_runtime.settings import Settings
from edge_runtime.translator.engine import Hop
from edge_runtime.translator.resolver import Resolver
from edge_runtime.translator.stream import TranslationStream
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
    path.write_bytes(wav_bytes(samples, rate))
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


class MockCloud(ThreadingHTTPServer):
    """An OpenAI-compatible endpoint. `faults` are taken one a request, and the last stands for all that follow."""

    daemon_threads = True

    def __init__(self, reply=lambda text, facts: f"{facts['start']} Wolke {' '.join(reversed(text.split()))}".strip()):
        super().__init__(("127.0.0.1", 0), _CloudHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.reply, self.requests, self.faults, self.closing = reply, [], [None], threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # the client hangs up on a late answer

    def bodies(self, service):
        return [body for path, _, body in self.requests if path.endswith(service)]


class _CloudHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, b'{"data": [{"id": "only-model"}]}')

    def do_POST(self):
        cloud, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        cloud.requests.append((self.path, dict(self.headers), body))
        fault = cloud.faults.pop(0) if len(cloud.faults) > 1 else cloud.faults[0]
        if fault == "hang":
            cloud.closing.wait()
        elif fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        elif isinstance(fault, int):
            headers = {429: {"Retry-After": "3600"}, 307: {"Location": f"{cloud.url}/elsewhere"}}.get(fault, {})
            self.answer(fault, f"bad key {self.headers['Authorization']}".encode(), **headers)
        elif fault == "junk":
            self.answer(200, b"<html>\xff\x00 gateway</html>")
        elif self.path.endswith("transcriptions"):
            self.answer(200, json.dumps({"text": cloud.reply("", {"start": ""})}).encode())
        elif self.path.endswith("speech"):
            self.answer(200, np.full(12000, 8192, "<i2").tobytes(), **{"Content-Length": "48000"} if fault else {})
        else:
            self.chat(json.loads(body)["messages"], fault)

    def chat(self, messages, fault):
        text = self.server.reply(messages[1]["content"], json.loads(messages[0]["content"].splitlines()[-1]))
        chunks = [{"choices": [{"delta": {"content": piece}}]} for piece in (None, text[:9], text[9:])]
        ends = {"cut": [], "drip": [], "error": [{"error": {"message": "overloaded"}}]}
        chunks += ends.get(fault, [{"choices": [{"delta": {}, "finish_reason": "stop"}]}, {"choices": []}])
        done = "" if fault in ("cut", "drip") else "data: [DONE]\n\n"
        self.answer(200, ("".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + done).encode())
        while fault == "drip" and not self.server.closing.wait(0.02):
            self.wfile.write(b": alive\n\n")

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(is_done, patience_s=120):
    until_s = time.monotonic() + patience_s
    while not (result := is_done()):
        assert time.monotonic() < until_s, "gave up waiting"
        time.sleep(0.02)
    return result


def tool(*names):
    """The first of these programs that is installed. `scripts/setup dev` installs each, where it can."""
    path = os.pathsep.join([str(Path(sys.prefix, "tools/bin")), os.environ["PATH"]])
    return next(filter(None, (shutil.which(name, path=path) for name in names)), None) or pytest.skip(f"no {names[0]}")


def stream_words(translator, sentences, target="de", latency="balanced", **settings):
    """Feed English to a translation stream a word at a time, with the next word as its draft."""
    aids = Aids(Settings("en", (target,), **settings), None)
    hop = Hop("en", target, translator, "" if translator else "cloud")
    stream, events = TranslationStream(target, latency), []
    resolver = Resolver(hop, aids)
    for number, sentence in enumerate(sentences):
        pieces = re.findall(r" \S+", f" {sentence}")
        for at, piece in enumerate(pieces):
            texts = [Transcript("en", piece, at * 0.4, (at + 1) * 0.4, number, at == len(pieces) - 1)]
            texts.append(Draft("en", "".join(pieces[at + 1 : at + 2])))
            events += [event for batch in stream.update(texts, resolver) for event in batch]
    return events


def saved(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(path)


def listen(whisper, audio, lang="en", langs=None, latency="balanced"):
    """Every chunk is dealt with as it arrives, so the result does not depend on this machine's speed."""
    stream, timed = RecognitionStream(whisper, lang, langs or [lang], latency), []
    for chunk in ChunkerStream(MODEL_RATE).push(audio, last=True):
        now_s = (chunk.start_sample + len(chunk.samples)) / MODEL_RATE
        timed += [(now_s, event) for events in stream.update([chunk]) for event in events]
    return [event for _, event in timed], timed
