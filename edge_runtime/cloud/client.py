"""Asks the endpoint. A failure is never the caller's problem: it gets nothing, by its deadline, and uses its own."""

import json
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain
from typing import Any

from edge_runtime.audio.samples import MODEL_RATE, from_pcm_pieces, wav_bytes
from edge_runtime.cloud.breaker import Breaker
from edge_runtime.cloud.chat import Question, reply_in
from edge_runtime.cloud.transport import CloudError, Transport
from edge_runtime.events import Samples
from edge_runtime.languages import spoken
from edge_runtime.reports import Reports
from edge_runtime.settings import Cloud

# Not every server takes these, so they are left out after a refusal.
_OPTIONAL = {"temperature": 0, "chat_template_kwargs": {"enable_thinking": False}}
_ANY_MODEL = "default"
_ATTEMPTS, _RETRY_S = 3, 0.25
_NOTICE_INTERVAL_S = 60


class CloudClient:
    def __init__(self, cloud: Cloud, reports: Reports) -> None:
        self.settings, self._reports = cloud, reports
        self._transport = Transport(cloud.url, cloud.key())
        self._model, self._optional = cloud.model, _OPTIONAL
        self._breakers: dict[str, Breaker] = defaultdict(Breaker)  # a server may lack one service and have another
        self._told_at_s: dict[str, float] = {}
        self._lock = threading.Lock()

    def close(self) -> None:
        self._transport.close()

    def is_available(self, service: str = "translation") -> bool:
        return time.monotonic() >= self._breakers[service].open_until_s

    def translate(
        self, question: Question, until_s: float, accept: Callable[[str], bool], *, insist: bool = False
    ) -> str | None:
        """The rest of the translation. With `insist`, failures are tried again while there is time."""
        reply = self._ask(question, until_s)
        for _ in range(_ATTEMPTS - 1 if insist else 0):
            if reply is None and self._wait_for_turn(until_s):
                reply = self._ask(question, until_s)
        try:
            rest = None if reply is None else question.rest_of(reply)
        except CloudError as error:  # the endpoint works, so this does not count against it
            with self._lock:
                self._tell(f"a translation from the cloud was not used: {error}")
            return None
        return rest if rest is not None and accept(rest) else None

    def transcribe(self, samples: Samples, lang: str, until_s: float) -> str | None:
        form = {"model": self.settings.asr_model, "language": spoken(lang), "response_format": "json"}
        files = {"file": ("speech.wav", wav_bytes(samples, MODEL_RATE), "audio/wav")}
        with suppress(CloudError), self._attempt("recognition"):
            body = b"".join(self._transport.request("audio/transcriptions", until_s, data=form, files=files))
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                return " ".join(json.loads(body)["text"].encode().decode().split())
            raise CloudError("its answer is not a transcription")
        return None

    def speak(self, text: str, rate: float, until_s: float) -> Iterator[Samples]:
        """At `WIRE_RATE`. This one raises CloudError, since the caller must know how far it got."""
        model, _, voice = (self.settings.voice or "").rpartition(":")
        body = {"model": model or "tts-1", "voice": voice, "input": text, "response_format": "pcm", "speed": rate}
        pieces = self._transport.request("audio/speech", until_s, per_piece=True, json=body)
        with self._attempt("speech"), closing(pieces):
            if not (first := next(pieces, b"")):
                raise CloudError("its answer is empty")
            if first.startswith((b'{"', b"<!", b"<h", b"RIFF", b"ID3", b"OggS")):
                raise CloudError("its answer is not raw PCM")
            yield from from_pcm_pieces(chain([first], pieces))

    def _ask(self, question: Question, until_s: float) -> str | None:
        with suppress(CloudError), self._attempt("translation"):
            self._reports.count("cloud_characters", len(question.text))
            return self._chat(question, until_s)
        return None

    def _wait_for_turn(self, until_s: float) -> bool:
        """Until the endpoint may be tried again, if that is in time."""
        breaker = self._breakers["translation"]
        while max(time.monotonic() + _RETRY_S, breaker.open_until_s) < until_s:
            time.sleep(_RETRY_S)
            if self.is_available() and not breaker.is_probing:
                return True
        return False

    def _chat(self, question: Question, until_s: float) -> str:
        optional = self._optional
        body = {"model": self._chosen_model(until_s), "messages": question.messages(), "stream": True}
        try:
            return reply_in(b"".join(self._transport.request("chat/completions", until_s, json=body | optional)))
        except CloudError as error:
            if error.status not in (400, 422) or not optional:
                raise
        reply = reply_in(b"".join(self._transport.request("chat/completions", until_s, json=body)))
        self._optional = {}
        return reply

    def _chosen_model(self, until_s: float) -> str:
        """A server with one model needs no name from the user. Of several, none is guessed: they differ in price."""
        if self._model is None:
            models: Any = ()
            try:
                with suppress(ValueError, LookupError, TypeError, RecursionError):
                    listing = json.loads(b"".join(self._transport.request("models", until_s)))
                    models = [str(model["id"]) for model in listing["data"]]
            except CloudError as error:
                if not error.status:
                    raise
            self._model = models[0] if len(models) == 1 else _ANY_MODEL
        return self._model

    @contextmanager
    def _attempt(self, service: str) -> Iterator[None]:
        breaker, failure = self._breakers[service], None
        with self._lock:
            if not breaker.admit(time.monotonic()):
                raise CloudError("it is being left alone")
        try:
            yield
        except CloudError as error:
            failure = error
            raise
        finally:
            with self._lock:
                if failure:
                    breaker.fail(time.monotonic(), failure.retry_after_s)
                    self._tell(f"no {service} from the cloud: {failure}")
                else:
                    breaker.succeed()

    def _tell(self, message: str) -> None:
        self._reports.count("cloud_failures")
        if time.monotonic() - self._told_at_s.get(message, -_NOTICE_INTERVAL_S) >= _NOTICE_INTERVAL_S:
            self._told_at_s[message] = time.monotonic()
            self._reports.notify("cloud", message)
