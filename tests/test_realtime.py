"""The client of a remote realtime engine, against mocks of Qwen's two dialects and of OpenAI's."""

import base64
import json
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from support import TRAIN, blocks, free_port, text_of
from websockets.sync.server import serve

from edge_runtime import Interpreter, Notice, Speech, Translation

AUDIO = {"type": "response.audio.delta", "delta": base64.b64encode(np.full(2400, 999, "<i2").tobytes()).decode()}
DONE = {"type": "response.audio_transcript.done", "transcript": "Guten Tag."}
SNAPSHOTS = [{"type": "response.audio_transcript.text", "text": t, "stash": " Abend"} for t in ("Guten", "Guten Tag")]
DELTAS = [{"type": "response.audio_transcript.delta", "delta": delta} for delta in ("Guten", " Tag")]
OPENAI_DELTA = {"type": "session.output_transcript.delta", "delta": "Guten Tag."}


@contextmanager
def endpoint(handler):
    with serve(handler, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}/api-ws/v1/realtime?model="


def interpret(models, url, audio):
    with Interpreter("en", "de", mt="t5-small", voice="espeak", realtime=url, models=models) as interpreter:
        return list(interpreter.run(blocks(audio)))


@pytest.mark.parametrize(
    ("model", "texts", "key"), [("qwen3-l", SNAPSHOTS, "modalities"), ("qwen3.8-l", DELTAS, "output_modalities")]
)
def test_both_dialects_give_text_that_joins_up(models, speak, model, texts, key):
    received = []

    def handler(socket):
        received.extend(iter(lambda: json.loads(socket.recv()), {"type": "session.finish"}))
        for message in (*[*texts, AUDIO, DONE] * 2, {"type": "session.finished"}):
            socket.send(json.dumps(message))

    with endpoint(handler) as url:
        events = interpret(models, url + model, audio := speak(TRAIN))
    assert text_of(events, Translation) == "Guten Tag. Guten Tag."
    assert [event.sentence for event in events if isinstance(event, Translation) and event.final] == [0, 1]
    assert sum(event.duration for event in events if isinstance(event, Speech)) == pytest.approx(0.2)
    assert received[0]["session"]["translation"] == {"language": "de"} and key in received[0]["session"]
    assert sum(len(base64.b64decode(message["audio"])) for message in received[1:]) == 2 * len(audio)


@pytest.mark.parametrize("last_words", [None, "not json", '{"type": "error"}'])
def test_when_it_drops_the_local_engine_gets_what_was_not_answered(models, speak, last_words):
    def handler(socket):
        for message in (*DELTAS, DONE):
            socket.send(json.dumps(message))
        for _ in range(10):
            socket.recv()
        socket.send(last_words) if last_words else None

    with endpoint(handler) as url:
        events = interpret(models, url, speak(TRAIN))
    assert text_of(events, Translation).startswith("Guten Tag. Mein Bruder")
    assert [event.sentence for event in events if isinstance(event, Translation) and event.final] == [0, 1]
    assert [event.code for event in events if isinstance(event, Notice)] == ["fallback"]


def test_an_endpoint_that_is_not_there_costs_nothing(models, speak):
    assert "Bruder" in text_of(
        interpret(models, f"ws://127.0.0.1:{free_port()}/v1/realtime/translations", speak(TRAIN)), Translation
    )


@pytest.mark.parametrize(
    ("path", "finish", "answers"),
    [
        ("/realtime?model=qwen3-l", "session.finish", [*SNAPSHOTS, DONE, {"type": "session.finished"}]),
        ("/translations", "session.close", [OPENAI_DELTA, {"type": "session.closed"}]),
    ],
)
def test_flush_waits_for_the_last_clause_and_more_audio_may_follow(models, speak, path, finish, answers):
    sessions = []

    def handler(socket):
        sessions.append(list(iter(lambda: json.loads(socket.recv()), {"type": finish})))
        for message in answers if len(sessions) < 3 else ():  # the third session drops without a word
            socket.send(json.dumps(message))

    audio = speak(TRAIN)
    with endpoint(handler) as url:
        options = {"mt": "t5-small", "speak": False, "realtime": url.partition("/realtime")[0] + path}
        with Interpreter("en", "de", models=models, **options) as interpreter:
            stream = interpreter.open(sample_rate=16000)
            turns = [stream.push(audio) + stream.flush() + stream.flush() for _ in range(3)]
    assert [text_of(events, Translation) for events in turns[:2]] == ["Guten Tag.", " Guten Tag."]
    assert text_of(turns[2], Translation).count("Bruder") == 1
    ends = [[event for event in events if isinstance(event, Translation)][-1] for events in turns]
    assert [(end.sentence, end.final) for end in ends] == [(0, True), (1, True), (2, True)]
    assert ends[2].end == pytest.approx(3 * len(audio) / 16000, abs=1)
    assert len(sessions) == 3 and sessions[0] == sessions[1]
