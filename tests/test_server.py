import base64
import io
import json
import signal
import socket as sockets
import ssl
import struct
import subprocess
from unittest.mock import Mock

import av
import numpy as np
import psutil
import pytest
import requests
from daemon import MODELS, TOKEN, closes, read_until, redis_server, running, said, send_audio
from support import (
    TRAIN,
    WEATHER,
    error_of,
    error_rate,
    free_port,
    json_events,
    saved,
    text_of,
    transcribe,
    wait_until,
    write_wav,
)
from websockets.exceptions import InvalidStatus

from edge_runtime import Cloud, InputError, Interpreter, Speech, Translation
from edge_runtime.audio.samples import resample
from edge_runtime.events import DOUBTFUL_BELOW
from edge_runtime.memory.rows import Document
from edge_runtime.server.engines import Engines


@pytest.fixture(scope="module")
def daemon(engine, t5):
    engine("whisper-base")
    with running(*MODELS, "--capacity", "100") as daemon:
        yield daemon
        assert "brother" not in daemon.log().lower()


@pytest.fixture(scope="module")
def talk(speak):
    return np.concatenate([speak(TRAIN, 1.6), speak(WEATHER, 1.6)])


def refusal(connect):
    with pytest.raises(InvalidStatus) as caught, connect():
        pass
    response = caught.value.response
    return response.status_code, json.loads(response.body)["error"]["code"], response.headers.get("Retry-After")


def test_a_room_translates_only_what_is_listened_to_and_listeners_resume(daemon, talk):
    room = daemon.open_room("hall", ["de", "fr"])
    with daemon.listener(room, "lang=de") as steady, daemon.listener(room, "lang=de", max_queue=1) as dead:
        heard = daemon.say("/rooms/hall/speak", talk)
        whole = read_until(steady, closes("translation", 1))
        dead.socket.close()
    assert error_rate(f"{TRAIN} {WEATHER}", said(heard, "transcript")) < 0.1
    assert "Bruder" in said(whole) and {event.get("lang") for event in heard} == {None, "en", "de"}
    assert {event["type"] for event in whole} <= {"ready", "draft", "translation"}
    kept = [event for event in whole if "id" in event]
    assert all(0 <= event["confidence"] <= 1 for event in kept) and whole[0]["doubtful_below"] == DOUBTFUL_BELOW
    with daemon.listener(room, f"lang=de&after={kept[0]['id']}") as back:
        assert [event for event in read_until(back, closes("translation", 1)) if "id" in event] == kept[1:]
    again = [event for event in daemon.say("/rooms/hall/speak", talk) if event["type"] == "transcript"]
    assert (again[0]["sentence"], again[0]["text"][0]) == (2, " ") and again[0]["start"] > len(talk) / 16000
    assert "de: Mein Bruder" in daemon.ask("GET", "/rooms/hall/transcript.txt").text
    assert daemon.ask("GET", "/rooms/hall/transcript.vtt?lang=de").text.startswith("WEBVTT\n\n1\n")
    assert daemon.metric('edge_lag_seconds_count{type="translation"}') > 0
    assert daemon.metric('edge_stage_seconds_count{stage="recogniser"}') > 0


def test_every_listener_gets_the_same_small_opus_clips(daemon, speak):
    room = daemon.open_room("opus")
    with daemon.listener(room, "lang=de&audio=opus") as one, daemon.listener(room, "lang=de&audio=opus") as other:
        daemon.say("/rooms/opus/speak", speak(WEATHER, 1))
        clips, same = ([e for e in read_until(s, closes("speech")) if e["type"] == "speech"] for s in (one, other))
    seconds = sum(clip["duration"] for clip in clips)
    assert clips == same and sum(len(json.dumps(clip)) for clip in clips) * 8 / seconds < 40_000
    decoded = 0
    for clip in clips:
        with av.open(io.BytesIO(base64.b64decode(clip["audio"]))) as container:
            decoded += sum(frame.samples for frame in container.decode(audio=0)) / 48000 - clip["lead"]
    assert decoded == pytest.approx(seconds, abs=0.05)


def test_uploads_and_learned_phrases_stay_in_their_room(daemon, speak):
    def translation(name):
        events = daemon.say(f"/rooms/{name}/speak?to=de", speak(TRAIN, 1))
        return said(events), [event["origin"] for event in events if event["type"] == "translation"][-1]

    for name in ("one", "two"):
        daemon.open_room(name)
    assert [translation(name)[1] for name in ("one", "two")] == ["local", "local"]
    assert "line 2" in daemon.ask("PUT", "/rooms/one/glossary", data="en,de\na,b,c").json()["error"]["message"]
    assert daemon.ask("PUT", "/rooms/one/glossary?name=../t.csv", data="train,Bimmelbahn").json()["glossary"] == "t.csv"
    assert "Bimmelbahn" in translation("one")[0] and "Bimmelbahn" not in translation("two")[0]


@pytest.mark.parametrize(
    ("decision", "expected"), [({}, "Bruder"), ({"text": "My dog runs."}, "Hund"), ({"text": ""}, "")]
)
def test_review_holds_a_sentence_and_those_after_it(daemon, talk, decision, expected):
    room = daemon.open_room(name := f"review{expected}", review=["brothers", "Brother"])
    with daemon.listener(room, "lang=de") as listener:
        (held,) = [event for event in daemon.say(f"/rooms/{name}/speak", talk) if event["type"] == "held"]
        assert (held["text"], daemon.ask("GET", f"/rooms/{name}/transcript.txt").text) == (TRAIN, "")
        assert daemon.ask("POST", f"/rooms/{name}/review/0", json=decision).status_code == 204
        events = read_until(listener, closes("translation", 1))
    assert expected in said(events).partition("Wetter")[0] and ("Bruder" in said(events)) == (expected == "Bruder")
    assert "draft" not in {event["type"] for event in events}


def test_a_recordings_notices_come_back_with_its_text(daemon, talk, tmp_path):
    data = write_wav(tmp_path / "cut.wav", talk).read_bytes()[:100_000]
    events = json_events(daemon.ask("POST", "/v1/files/interpret?from=en", data=data).text)
    assert "truncated" in [event["code"] for event in events if event["type"] == "notice"]
    assert all("progress" in event for event in events[:-1]) and events[-1]["type"] == "end"


def test_bad_messages_get_typed_errors_and_the_stream_goes_on(daemon, speak):
    with daemon.socket("/v1/stream?from=en") as stream:
        for message in (b"abc", "{", "[" * 5000, '{"type": "dance"}', bytes(1_000_002)):
            stream.send(message)
        send_audio(stream, speak(TRAIN))
        stream.send('{"type": "flush"}')
        events = read_until(stream, closes("transcript"))
    codes = [event["error"]["code"] for event in events if event["type"] == "error"]
    assert codes == ["odd_bytes", "bad_json", "bad_json", "unknown_type", "too_large"]
    assert said(events, "transcript") == TRAIN


def test_who_may_do_what(daemon):
    room = daemon.open_room("guarded")

    def code(method="GET", path="/rooms", **options):
        return daemon.ask(method, path, **options).json()["error"]["code"]

    assert code(headers={}) == code(headers={"Authorization": f"Bearer {room['key']}"}) == "bad_token"
    assert code(headers=daemon.headers | {"Origin": "https://other.example"}) == "bad_origin"
    assert code(headers=daemon.headers | {"Host": "rebound.example"}) == "bad_host"
    assert refusal(lambda: daemon.socket(f"/rooms/guarded/speak?token={room['key']}", additional_headers={}))[0] == 401
    assert refusal(lambda: daemon.socket("/rooms/guarded/speak", origin="null"))[1] == "bad_origin"
    assert refusal(lambda: daemon.listener(room | {"key": daemon.open_room("other")["key"]}, "lang=de"))[0] == 404
    assert refusal(lambda: daemon.listener(room, "lang=fr"))[1] == "bad_setting"
    with daemon.listener(room, "lang=de") as listener:
        listener.send(bytes(320))
        assert read_until(listener, lambda event: event["type"] == "error")[-1]["error"]["code"] == "listen_only"
    with daemon.socket("/rooms/guarded/speak"):
        assert refusal(lambda: daemon.socket("/rooms/guarded/speak"))[1] == "room_busy"
    for body in (
        {"from": "en", "asr": "/etc"},
        {"from": "en", "name": "../x"},
        {"from": "en", "to": 3},
        {"to": ["de"]},
    ):
        assert code("POST", json=body) == "bad_setting"
    assert code("POST", "/admin/models", json={"asr": "openai/whisper-tiny"}) == "bad_setting"
    assert code("POST", data=b"{") == "bad_json"
    assert code("POST", data=bytes(200_000)) == code("POST", data=iter([bytes(60_000)] * 3)) == "too_large"
    assert code("POST", "/v1/files/interpret?from=en", data=b"not audio") == "bad_input"


def test_a_recording_that_is_too_long_is_refused_at_once(daemon):
    file = io.BytesIO()
    with av.open(file, "w", format="flac") as container:
        stream = container.add_stream("flac", rate=4000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 4000 * 15000), np.int16), format="s16", layout="mono")
        frame.sample_rate = 4000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    assert daemon.ask("POST", "/v1/files/interpret?from=en", data=file.getvalue()).json()["error"]["code"] == "too_long"


def test_abrupt_drops_leave_nothing_behind(daemon, speak):
    room, process, audio = daemon.open_room("drops"), psutil.Process(daemon.process.pid), speak("Hello there")

    def churn(count):
        for number in range(count):
            with (
                daemon.listener(room, "lang=de") if number % 2 else daemon.socket("/v1/stream?from=en&to=de") as socket
            ):
                send_audio(socket, audio[: 8000 * (not number % 2)])
                socket.socket.setsockopt(sockets.SOL_SOCKET, sockets.SO_LINGER, struct.pack("ii", 1, 0))
                socket.socket.shutdown(sockets.SHUT_RDWR)
        wait_until(lambda: not (daemon.metric("edge_streams") or daemon.metric("edge_listeners")))

    churn(6)
    load, threads, descriptors = daemon.metric("edge_load_ratio"), process.num_threads(), process.num_fds()
    churn(30)
    wait_until(lambda: process.num_threads() <= threads + 3 and process.num_fds() <= descriptors + 1, 20)
    assert daemon.metric("edge_load_ratio") == load


def test_capacity_a_swap_in_mid_sentence_and_a_drain(engine, t5, talk, tmp_path):
    engine("whisper-small")
    settings = saved(tmp_path / "s.toml", 'asr = "whisper-base"')
    with running("--settings", settings, "--offline", "--capacity", "1") as daemon:
        with daemon.socket("/v1/stream?from=en") as stream:
            assert refusal(lambda: daemon.socket("/v1/stream?from=en")) == (503, "at_capacity", "5")
            send_audio(stream, talk[:32000])
            assert daemon.ask("POST", "/admin/models", json={"asr": "whisper-small"}).status_code == 204
            send_audio(stream, talk[32000:110000])
            saved(tmp_path / "s.toml", "asr = 3 3")
            daemon.process.send_signal(signal.SIGHUP)
            wait_until(lambda: "stay as they were" in daemon.log())
            saved(tmp_path / "s.toml", 'asr = "whisper-base"')
            assert daemon.ask("POST", "/admin/reload").status_code == 204
            send_audio(stream, talk[110000:-20000])
            stream.send("{}")  # its error shows that all before it has been read
            events = read_until(stream, lambda event: event["type"] == "error")
            wait_until(lambda: not daemon.metric("edge_backlog_seconds"))
            daemon.process.terminate()
            events += read_until(stream, lambda event: event["type"] == "end")
        assert daemon.process.wait() == 0
    notices = [event["message"] for event in events if event["type"] == "notice" and event["code"] != "governor"]
    assert notices == ["whisper-small", "whisper-base", "the daemon is shutting down"]
    assert error_rate(f"{TRAIN} {WEATHER}", said(events, "transcript")) < 0.1


def test_a_headless_room_comes_back_with_the_same_link(virtual_devices, own_home, speak, tmp_path):
    options = [*MODELS, "--from", "en", "--to", "de", "--microphone", "--input-device", "pulse"]
    with running(*options, token="") as daemon:
        (before,) = daemon.ask("GET", "/rooms").json()["rooms"]
        daemon.process.kill()
    with running(*options, "--play", "de", "--output-device", "pulse", token="") as daemon:
        wait_until(lambda: daemon.metric("edge_streams"))
        with daemon.listener(before, "lang=de") as listener:
            subprocess.run(
                ["paplay", "-d", "mic", write_wav(tmp_path / "a.wav", np.pad(speak(TRAIN, 1), 16000))], check=True
            )
            assert "Bruder" in said(read_until(listener, closes("translation")))
        assert daemon.ask("GET", "/rooms", headers={"Host": "192.168.1.9"}).status_code == 403


def test_configured_rooms_open_past_capacity_and_no_other_does(engine):
    engine("whisper-base")
    with running("--asr", "whisper-base", "--offline", "--from", "en", "--room", "a,b", "--capacity", "1") as daemon:
        assert [room["name"] for room in daemon.ask("GET", "/rooms").json()["rooms"]] == ["a", "b"]
        assert daemon.ask("POST", "/rooms", json={"from": "en"}).json()["error"]["code"] == "at_capacity"
        assert daemon.say("/rooms/b/speak", np.zeros(1600, "f"))[0]["type"] == "ready"
        assert "2 of 1 units" in daemon.log()


def test_the_daemons_files_are_read_once_and_a_swap_does_not_drop_a_bad_one(models, t5, tmp_path, monkeypatch):
    glossary, read = saved(tmp_path / "t.csv", "train,Bimmelbahn\n"), Mock(wraps=Document.read)
    monkeypatch.setattr(Document, "read", read)
    engines = Engines({"mt": "t5-small", "glossary": glossary}, models, "en", ("de",))
    assert "Bimmelbahn" in engines.for_text("en", "de").translate([TRAIN])[0] and read.call_count == 1
    saved(tmp_path / "t.csv", "en,de\na,b,c\n")
    with pytest.raises(InputError, match="line 2"):
        engines.with_options({"asr": "whisper-small"})


def test_it_is_not_exposed_without_a_token(monkeypatch):
    monkeypatch.delenv("EDGE_INTERPRET_TOKEN", raising=False)
    assert "needs a token" in error_of("serve", "--host", "0.0.0.0")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    cert, key = folder / "cert.pem", folder / "key.pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert, *subject]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key


def test_tls_alone_opens_no_plain_port(t5, certificate):
    cert, key = certificate
    with running(*MODELS, "--from", "en", "--tls-cert", cert, "--tls-key", key) as daemon:
        connections = psutil.Process(daemon.process.pid).net_connections()
        (port,) = [own.laddr.port for own in connections if own.status == psutil.CONN_LISTEN]
        (room,) = daemon.ask("GET", "/rooms", verify=cert).json()["rooms"]
        assert room["link"].startswith(f"https://127.0.0.1:{port}/listen/main#")
        assert requests.get(room["link"], verify=cert, timeout=9).ok


def test_with_tls_listeners_get_a_plain_port_of_their_own(t5, certificate):
    cert, key = certificate
    port = free_port()
    with running(
        *MODELS, "--from", "en", "--to", "de", "--tls-cert", cert, "--tls-key", key, "--listener-port", port
    ) as daemon:
        assert f"plain HTTP, unencrypted, on http://127.0.0.1:{port}" in daemon.log()
        (room,) = daemon.ask("GET", "/rooms", verify=cert).json()["rooms"]
        assert (
            room["link"].startswith(f"http://127.0.0.1:{port}/listen/main#")
            and requests.get(room["link"], timeout=9).ok
        )
        assert requests.get(f"http://127.0.0.1:{port}/rooms", headers=daemon.headers, timeout=9).status_code == 403
        with daemon.socket("/rooms/main/speak", ssl=ssl.create_default_context(cafile=cert)) as speaker:
            assert json.loads(speaker.recv())["type"] == "ready"


def test_two_replicas_share_a_room_its_glossary_and_its_events(t5, speak, tmp_path):
    with redis_server(tmp_path) as (server, url):
        shared = {"EDGE_INTERPRET_REDIS": url}
        with running(*MODELS, **shared) as first, running(*MODELS, **shared) as second:
            room = first.open_room("both")
            wait_until(lambda: second.ask("GET", "/rooms/both").ok)
            second.ask("PUT", "/rooms/both/glossary", data="train,Bimmelbahn")
            second.ask("PUT", "/rooms/both/phrasebook", data="Thank you.,Firma dankt.")
            wait_until(lambda: first.ask("GET", "/rooms/both").json()["phrasebook"])
            with second.listener(room, "lang=de") as listener, first.socket("/rooms/both/speak") as speaker:
                assert refusal(lambda: second.socket("/rooms/both/speak"))[1] == "room_busy"
                send_audio(speaker, np.concatenate([speak(TRAIN, 1.6), speak("Thank you.", 2)]))
                events = read_until(listener, closes("translation", 1))
            assert "Bimmelbahn" in said(events) and said(events).endswith("Firma dankt.")
            with first.listener(room, "lang=de&after=0") as moved:
                assert said(read_until(moved, closes("translation", 1))) == said(events)
            server.terminate()
            assert said(first.say("/v1/stream?from=en", speak(TRAIN)), "transcript") == TRAIN


def test_the_official_client_is_served(daemon, speak, models, tmp_path):
    import openai

    client, wav = (
        openai.OpenAI(base_url=f"{daemon.url}/v1", api_key=TOKEN),
        write_wav(tmp_path / "a.wav", speak(TRAIN, 1)),
    )
    hear = client.audio.transcriptions.create
    assert [model.id for model in client.models.list()] == ["edge-interpreter"]
    assert hear(model="whisper-1", file=wav).text == client.audio.translations.create(model="x", file=wav).text == TRAIN
    assert "--> 00:00:0" in hear(model="x", file=wav, language="en", response_format="srt")
    assert hear(model="x", file=wav, response_format="verbose_json").language == "english"
    assert list(hear(model="x", file=wav, language="en", stream=True))[-1].text == TRAIN
    for kind in ("mp3", "opus", "aac", "flac", "wav"):
        audio = client.audio.speech.create(model="x", voice="en_US-ljspeech-medium", input=TRAIN, response_format=kind)
        assert error_rate(TRAIN, transcribe(models, saved(tmp_path / f"a.{kind}", audio.content))) < 0.3
    with pytest.raises(openai.BadRequestError, match="only takes the translation"):
        client.chat.completions.create(model="x", messages=[{"role": "user", "content": "Hi"}])
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
    with client.realtime.translations.connect(model="gpt-realtime-translate") as connection:
        audio = {"output": {"language": "de"}, "input": {"transcription": {"model": "x"}}}
        connection.send({"type": "session.update", "session": {"audio": audio}})
        pcm = (resample(speak(TRAIN, 1), 16000, 24000) * 32767).astype("<i2").tobytes()
        for data in ("!", *(base64.b64encode(pcm[at : at + 9600]).decode() for at in range(0, len(pcm), 9600))):
            connection.send({"type": "session.input_audio_buffer.append", "audio": data})
        connection.send({"type": "session.close"})
        events = list(connection)
    assert [event.type for event in (*events[:3], events[-1])] == [
        "session.created",
        "session.updated",
        "error",
        "session.closed",
    ]
    heard, german, sound = (
        [event.delta for event in events if event.type == f"session.{kind}.delta"]
        for kind in ("input_transcript", "output_transcript", "output_audio")
    )
    assert "".join(heard) == TRAIN and "Bruder" in "".join(german) and sum(map(len, sound)) > 64000


def test_one_daemon_is_anothers_cloud_and_realtime_engine(daemon, models, speak, monkeypatch, tmp_path):
    monkeypatch.setenv("EDGE_INTERPRET_CLOUD_KEY", TOKEN)
    cloud = Cloud(f"{daemon.url}/v1", share=1, deadline_s=60, audio=True, voice="de")
    glossary = saved(tmp_path / "t.csv", "train,Bimmelbahn")
    realtime = f"{daemon.url.replace('http', 'ws')}/v1/realtime/translations?from=en"
    for options in ({"cloud": cloud, "mt": "cloud", "glossary": glossary}, {"realtime": realtime, "mt": "t5-small"}):
        with Interpreter("en", "de", voice="espeak", models=models, **options) as interpreter:
            events = list(interpreter.run(speak(TRAIN, 1)))
        pieces = [event for event in events if isinstance(event, Translation)]
        assert {piece.origin for piece in pieces} == {"cloud"} and "notice" not in {event.type for event in events}
        assert ("Bimmelbahn" if "glossary" in options else "Bruder") in "".join(piece.text for piece in pieces)
        assert sum(event.duration for event in events if isinstance(event, Speech)) > 1


def test_flush_gets_each_clause_from_a_daemon_that_is_the_realtime_engine(daemon, models, speak, monkeypatch):
    monkeypatch.setenv("EDGE_INTERPRET_CLOUD_KEY", TOKEN)
    realtime = f"{daemon.url.replace('http', 'ws')}/v1/realtime/translations?from=en"
    with Interpreter("en", "de", mt="t5-small", speak=False, realtime=realtime, models=models) as interpreter:
        stream = interpreter.open(sample_rate=16000)
        for text, word in ((TRAIN, "Arbeit"), ("The house is small.", "klein")):
            pieces = [event for event in stream.push(speak(text)) + stream.flush() if isinstance(event, Translation)]
            assert word in text_of(pieces, Translation) and pieces[-1].final
            assert {piece.origin for piece in pieces} == {"cloud"}
