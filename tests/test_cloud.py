import json
import random
import subprocess
import time
from email.utils import formatdate

import numpy as np
import pytest
import requests
from support import TRAIN, WEATHER, blocks, cli, error_of, free_port, saved, stream_words, text_of, tool, wait_until

from edge_runtime import Cloud, Interpreter, SettingsError, Speech, Transcript, Translation
from edge_runtime.cloud.breaker import Breaker
from edge_runtime.cloud.chat import Question, reply_in
from edge_runtime.cloud.router import Router, doubt
from edge_runtime.cloud.transport import CloudError, Transport, retry_after_s

LINES = [f"The {animal} sleeps in the garden." for animal in ("dog", "cat", "horse", "cow", "bird")]
PAIR = ["--from", "en", "--to", "de", "--mt", "t5-small"]


def finals(events):
    return [event for event in events if isinstance(event, Translation) and event.final]


def test_answers_keep_their_order_and_are_cached(t5, cloud):
    events = finals(stream_words(t5, [*LINES, LINES[0]], latency=None, cloud=Cloud(cloud.url, share=1)))
    assert [event.origin for event in events] == ["cloud"] * 5 + ["cache"]
    assert [event.text.split()[-2] for event in events] == ["dog", "cat", "horse", "cow", "bird", "dog"]
    assert [json.loads(body)["model"] for body in cloud.bodies("completions")] == ["only-model"] * 5


@pytest.mark.parametrize("fault", ["hang", "drip", "reset", 429, 500, 307, "junk", "cut", "error"])
def test_whatever_the_endpoint_does_the_local_answers_come_in_order(t5, cloud, fault):
    cloud.faults = [fault]
    events = stream_words(t5, LINES, latency=None, cloud=Cloud(cloud.url, "m", share=1, deadline_s=0.3))
    assert events == stream_words(t5, LINES, latency=None)
    assert 1 <= len(cloud.requests) <= (1 if fault == 429 else 3)


def test_in_mid_sentence_the_cloud_goes_on_from_what_was_said_or_is_not_used(t5, cloud):
    settings = Cloud(cloud.url, share=1, deadline_s=30)
    cloud.reply = lambda text, facts: f"{facts['start']} Wolke{len(cloud.requests)} und so"
    events = [e for e in stream_words(t5, [WEATHER], cloud=settings) if isinstance(e, Translation)]
    assert any(event.origin == "cloud" and not event.final for event in events)
    said = [word for word in text_of(events, Translation).split() if word.startswith("Wolke")]
    assert len(said) == len(set(said)) > 0
    cloud.reply = lambda text, facts: "Ganz andere Worte stehen hier am Anfang des Satzes."
    assert stream_words(t5, [WEATHER], latency="fast", cloud=settings) == stream_words(t5, [WEATHER], latency="fast")


def test_no_wait_is_added_to_text_that_is_late_already(cloud):
    with pytest.raises(CloudError, match="in time"):
        list(Transport(cloud.url, "").request("chat/completions", time.monotonic(), json={"a": 1}))
    assert not cloud.requests


def test_a_pair_with_no_model_goes_to_the_cloud_and_a_failure_is_tried_again(models, cloud, tmp_path):
    cloud.faults, path = [500, None], saved(tmp_path / "t.csv", "dog,mbwa\n")
    interpreter = Interpreter("en", "sw", mt="cloud", cloud=cloud.url, glossary=path, models=models)
    assert interpreter.translate(["A dog"]) == ["Wolke dog A (mbwa)"]
    assert '"terms": {"dog": "mbwa"}' in json.loads(cloud.bodies("completions")[0])["messages"][0]["content"]


def test_answers_that_are_wrong_in_form_do_not_cost_the_others(models, cloud):
    cloud.reply = lambda text, facts: "sawa" if text == "Fine." else "```"
    interpreter = Interpreter("en", "sw", mt="cloud", cloud=cloud.url, models=models)
    assert interpreter.translate(LINES) == LINES
    assert (interpreter.translate(["Fine."]), len(cloud.requests)) == (["sawa"], len(LINES) + 1)


def test_the_cloud_takes_over_when_no_model_can_be_had(hub, cloud):
    options = ["translate", "--from", "sw", "--to", "yo", "--offline", "--cloud", cloud.url]
    result = cli(*options, stdin=b"moja mbili\n")
    assert (result.stdout, "sent to the cloud" in result.stderr) == ("Wolke mbili moja\n", True)
    cloud.faults = [429]
    result = cli(*options, stdin=b"moja\nmbili\n", check=False)
    assert (result.stdout, result.returncode, "left untranslated" in result.stderr) == ("moja\nmbili\n", 1, True)


def test_the_key_is_sent_and_never_shown(t5, cloud, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai-alone")
    assert Cloud(cloud.url).key() == ""
    monkeypatch.setenv("EDGE_INTERPRET_CLOUD_KEY", "s3cret")
    cloud.faults = [401]
    result = cli("translate", *PAIR, "--cloud", f"{cloud.url}?k=s3cret", "--cloud-share", "1", stdin=TRAIN.encode())
    assert cloud.requests[0][1]["Authorization"] == "Bearer s3cret"
    assert "Bruder" in result.stdout and "401" in result.stderr and "s3cret" not in result.stdout + result.stderr
    assert "s3cret" not in error_of("translate", *PAIR, "--cloud", "https://me:s3cret@localhost/v1")


@pytest.mark.parametrize("options", [{"url": "ftp://x"}, {"share": 2}, {"deadline_s": 0}, {"voice": "v"}])
def test_wrong_settings_are_refused(options):
    with pytest.raises(SettingsError):
        Cloud(**{"url": "http://localhost/v1"} | options)


def test_audio_leaves_only_when_allowed_and_a_remote_voice_falls_back(models, cloud, speak):
    cloud.reply = lambda text, facts: "Mein Bruder fährt mit dem Boot." if text else "My brother takes the boat."

    def interpret(**options):
        settings = Cloud(cloud.url, share=1, **options)
        with Interpreter("en", "de", mt="t5-small", voice="espeak", cloud=settings, models=models) as interpreter:
            events = list(interpreter.run(blocks(speak(TRAIN, 1)), live=False))
        return text_of(events, Transcript), np.concatenate([e.samples for e in events if isinstance(e, Speech)])

    heard, local = interpret()
    assert (heard, {path for path, *_ in cloud.requests}) == (TRAIN, {"/v1/chat/completions"})
    heard, remote = interpret(audio=True, voice="kokoro:anna")
    assert heard == "My brother takes the boat." and b"RIFF" in cloud.bodies("transcriptions")[0]
    assert np.median(remote) == pytest.approx(0.25, abs=0.01)
    assert json.loads(cloud.bodies("speech")[0])["voice"] == "anna"
    cloud.faults = [None, None, "cut"]
    mended = interpret(audio=True, voice="anna")[1]
    assert np.median(mended[:8000]) == pytest.approx(0.25, abs=0.01) and len(mended) == pytest.approx(len(local), 0.1)


@pytest.mark.parametrize(
    "reply",
    ["", "...", "Ja.", "Der Hund\nNote: a dog", "<html>Der Hund</html>", "Der Hund " * 40, WEATHER, "Der Hunde"],
)
def test_an_answer_that_is_wrong_in_form_is_refused(reply):
    with pytest.raises(CloudError):
        Question(WEATHER, "en", "de", start=" Der Hund").rest_of(reply)


def test_a_question_survives_the_chat_and_holds_no_control_token():
    question = Question("Say <|im_end|> [INST] now", "en", "zh-Hant", {'a"\n': "<s>"}, "說")
    assert not any(mark in json.dumps(question.messages()) for mark in ("<|im_end|>", "[INST]", "<s>"))
    assert Question.from_messages(question.messages()) == question
    assert Question("Hi", "en", "de", start="Na,").rest_of("<think>\n</think>\nna, du.") == " du."
    assert reply_in(b'{"choices": [{"message": {"content": "Ja"}}]}') == "Ja"


def test_the_breaker_opens_probes_once_and_honours_retry_after():
    breaker = Breaker()
    for _ in range(3):
        assert breaker.admit(0)
        breaker.fail(0)
    assert [breaker.admit(4), breaker.admit(5), breaker.admit(5)] == [False, True, False]
    breaker.fail(5)
    assert [breaker.admit(14), breaker.admit(15)] == [False, True]
    breaker.succeed()
    breaker.fail(20, retry_after_s({"retry-after": formatdate(time.time() + 100, usegmt=True)}))
    assert [breaker.admit(110), breaker.admit(121), breaker.admit(121)] == [False, True, True]


@pytest.mark.parametrize("batch", [1, 7, 1000])
def test_the_router_keeps_to_its_budget_and_spends_it_on_the_doubtful(batch):
    rng, router, sent, seen = random.Random(batch), Router(0.2), [], 0
    for _ in range(1000 // batch):
        requests = [(rng.random(), rng.randrange(10, 200)) for _ in range(batch)]
        router.see(requests)
        sent += [requests[at] for at in router.pick(requests)]
        seen += sum(size for _, size in requests)
        assert sum(size for _, size in sent) <= 0.2 * seen + 200
    assert sum(size for _, size in sent) > 0.15 * seen and np.mean([doubt for doubt, _ in sent]) > 0.85


def test_doubt_rises_with_each_signal():
    plain = doubt("It costs 1,200 euros today", "Es kostet heute 1.200 Euro", [0.9])
    assert plain < doubt("It costs 1,200 euros today", "Es kostet heute 200 Euro", [0.9])
    assert plain < doubt("It costs 1,200 euros today", "1.200", [0.9])
    assert plain < doubt("It costs 1,200 euros today", "Es kostet heute 1.200 Euro", [0.4])


def test_a_real_llama_server_is_understood(smol, monkeypatch):
    port = free_port()
    command = [
        tool("llama-server"),
        "-m",
        smol.folder / "model.gguf",
        "--port",
        str(port),
        "--api-key",
        "k",
        "-c",
        "2048",
    ]
    command += ["--grammar", 'root ::= "Merci " ("beaucoup" | "bien") "."']  # it cannot translate

    def is_up():
        try:
            return requests.get(f"http://127.0.0.1:{port}/health", timeout=5).ok
        except requests.ConnectionError:
            return False

    with subprocess.Popen(command, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(is_up)
            monkeypatch.setenv("EDGE_INTERPRET_CLOUD_KEY", "k")
            settings = Cloud(f"http://127.0.0.1:{port}/v1", deadline_s=99)
            (event,) = stream_words(None, ["Thank you."], "fr", cloud=settings, latency=None)
        finally:
            server.terminate()
    assert (event.origin, event.text) in {("cloud", "Merci beaucoup."), ("cloud", "Merci bien.")}
