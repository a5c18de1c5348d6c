"""The real command as a daemon, and clients for it."""

import json
import os
import re
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import requests
from support import COMMAND, blocks, free_port, tool, wait_until
from websockets.sync.client import connect

from edge_runtime.audio.samples import to_int16

TOKEN = "a-token-for-the-tests"
MODELS = ["--asr", "whisper-base", "--mt", "t5-small", "--voice", "espeak", "--offline"]


class Daemon:
    def __init__(self, process, log, token):
        self.process, self._log, self.headers = process, log, {"Authorization": f"Bearer {token}"} if token else {}
        wait_until(lambda: "serving on" in self.log() or process.poll() is not None)
        assert process.poll() is None, self.log()
        self.url = re.search(r"serving on (\S+)", self.log())[1]

    def log(self):
        return self._log.read_text()

    def ask(self, method, path, **options):
        return requests.request(method, self.url + path, timeout=120, **{"headers": self.headers} | options)

    def open_room(self, name, to=("de",), **more):
        response = self.ask("POST", "/rooms", json={"name": name, "from": "en", "to": to, **more})
        assert response.status_code == 201, response.text
        return response.json()

    def socket(self, path, **options):
        options = {"additional_headers": self.headers, "max_queue": None, "max_size": None} | options
        return connect(self.url.replace("http", "ws") + path, proxy=None, **options)

    def listener(self, room, query, **options):
        return self.socket(f"/rooms/{room['name']}/listen?key={room['key']}&{query}", additional_headers={}, **options)

    def say(self, path, samples):
        with self.socket(path) as socket:
            send_audio(socket, samples)
            socket.send('{"type": "end"}')
            return read_until(socket, lambda event: event["type"] == "end")

    def metric(self, name):
        return float(re.search(rf"(?m)^{re.escape(name)} (\S+)", self.ask("GET", "/metrics").text)[1])


@contextmanager
def running(*options, token=TOKEN, **variables):
    environment = os.environ | {"EDGE_INTERPRET_TOKEN": token} | variables
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        command = [*COMMAND, "serve", "--port", "0", "--drain", "0", *map(str, options)]
        with subprocess.Popen(command, stderr=log, stdout=log, env=environment) as process:
            try:
                yield (daemon := Daemon(process, Path(log.name), token))
            finally:
                process.terminate()
        assert not re.search(f"Traceback|background failed|{TOKEN}", daemon.log()), daemon.log()


@contextmanager
def redis_server(folder):
    """Gives the process and its address."""
    port = free_port()
    command = [tool("valkey-server", "redis-server"), "--port", str(port), "--bind", "127.0.0.1", "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=folder) as server:
        try:
            next(line for line in server.stdout if b"eady to accept" in line)
            yield server, f"redis://127.0.0.1:{port}"
        finally:
            server.terminate()


def send_audio(socket, samples):
    for block in blocks(to_int16(samples), 1600):
        socket.send(block.tobytes())


def read_until(socket, is_last):
    events = [json.loads(socket.recv(45))]
    while not is_last(events[-1]):
        events.append(json.loads(socket.recv(45)))
    return events


def closes(kind, sentence=0):
    return lambda event: event["type"] == kind and event["final"] and event["sentence"] >= sentence


def said(events, kind="translation"):
    return "".join(event["text"] for event in events if event["type"] == kind)
