"""A remote speech-to-speech engine, OpenAI's or Qwen's, with the local one behind it.

Audio is kept until the remote has had time to answer it. The local engine is given silence in its place, which keeps
its clock; if the remote drops, it is given what was kept, and all that follows.
"""

import base64
import json
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from edge_runtime.audio.samples import NO_SAMPLES, WIRE_RATE, Resampler, from_pcm, to_pcm
from edge_runtime.buffer import BufferClosedError
from edge_runtime.events import Committed, Event, Notice, Samples, Speech, Transcript, Translation
from edge_runtime.languages import spoken
from edge_runtime.playout.pacing import Pacer
from edge_runtime.settings import Settings, key_for
from edge_runtime.text.script import Writer
from edge_runtime.text.sentences import ends_sentence

_PACKET_S = 0.1
_ANSWER_LAG_S = 3.0  # speech this far before its last words may not have been translated yet
_KEPT_S = 30.0
_CONNECT_S, _PING_S, _FINISH_S = 5, 2, 15


class Dialect:
    """Qwen's older models send snapshots of a sentence, and its newer ones send additions, as OpenAI does."""

    def __init__(self, url: str, settings: Settings) -> None:
        self.is_openai = url.partition("?")[0].rstrip("/").endswith("/translations")
        self.input_rate = WIRE_RATE if self.is_openai else 16000
        self.append = "session.input_audio_buffer.append" if self.is_openai else "input_audio_buffer.append"
        self.finish, self.finished = (
            ("session.close", "session.closed") if self.is_openai else ("session.finish", "session.finished")
        )
        language, modalities = spoken(settings.targets[0]), ["text", "audio"] if settings.speak else ["text"]
        session: dict[str, Any]
        if self.is_openai:
            heard = {"input": {"transcription": {"model": "gpt-realtime-whisper"}}} if settings.source_text else {}
            session = {"audio": {"output": {"language": language}, **heard}}
        elif "qwen3-" in url or "qwen3.5-" in url:
            session = {"modalities": modalities, "input_audio_format": "pcm16", "output_audio_format": "pcm24"}
            if len(settings.sources) == 1:
                session["input_audio_transcription"] = {"language": spoken(settings.source)}
        else:
            session = {"output_modalities": modalities}
        self.update = {
            "type": "session.update",
            "session": session | ({} if self.is_openai else {"translation": {"language": language}}),
        }


class _Text:
    def __init__(self, make: Callable[..., Committed], lang: str) -> None:
        self._make, self._lang, self._writer = make, lang, Writer(lang)
        self.sentence, self._sentence_text, self._item_text, self._end_s = 0, "", "", 0.0

    def take(self, message: dict[str, Any], now_s: float) -> Iterator[Committed]:
        kind = message["type"].rpartition(".")[2]
        whole = (
            self._item_text + message["delta"]
            if kind == "delta"
            else message.get("transcript") or message.get("text", "")
        )
        new = whole[len(self._item_text) :] if whole.startswith(self._item_text) else ""
        is_done = kind in ("done", "completed")
        spaced = f" {new}" if new and not self._item_text and not new[0].isspace() and not self._sentence_text else new
        if spaced and ends_sentence(self._sentence_text, spaced, self._lang):
            yield from self.close(now_s)
        self._item_text = "" if is_done else (self._item_text + new)
        self._item_text = self._item_text[-1:] if kind == "delta" and "session." in message["type"] else self._item_text
        if spaced:
            self._sentence_text += spaced
            yield self._event(spaced, now_s, final=False)
        if is_done:
            yield from self.close(now_s)

    def close(self, now_s: float) -> Iterator[Committed]:
        if self._sentence_text:
            yield self._event("", now_s, final=True)
            self.sentence, self._sentence_text = self.sentence + 1, ""

    def restart(self, sentence: int) -> None:
        """A new session's text does not go on from the last one's."""
        self.sentence = sentence
        self._item_text = ""

    def _event(self, text: str, now_s: float, *, final: bool) -> Committed:
        start_s, self._end_s = max(self._end_s, now_s - _ANSWER_LAG_S), now_s
        return self._make(self._lang, self._writer.write(text), start_s, now_s, self.sentence, final)


class RemoteEngine:
    """Neither protocol has a flush: a remote gives its last words only when its session is finished.

    So a session lasts until the caller ends an utterance, and the audio that follows opens the next.
    """

    def __init__(self, settings: Settings, sample_rate: int, report: Callable[[Event], None]) -> None:
        from websockets.exceptions import WebSocketException

        assert settings.realtime
        self._settings = settings
        self._url = settings.realtime
        self._key = key_for(self._url)
        self._rate = sample_rate
        self._report = report
        self._dialect = Dialect(self._url, settings)
        self._failures = (OSError, WebSocketException)
        self._resampler = Resampler(sample_rate, self._dialect.input_rate)
        self._packet = NO_SAMPLES
        self._kept: deque[tuple[float, Samples]] = deque()
        self._sent_s = 0.0
        self._answered_s = 0.0
        self._heard = _Text(Transcript, settings.languages[0])
        self._said = _Text(partial(Translation, origin="cloud"), settings.targets[0])
        self._pacer = Pacer()
        self._problem = ""
        self._has_finished = False
        self.is_local = False
        self._socket: Any = None
        self._receiver: threading.Thread | None = None  # None between sessions
        self._begin_session()

    @property
    def sentences(self) -> int:
        return max(self._said.sentence, self._heard.sentence)

    def divert(self, block: Samples) -> list[Samples]:
        """What the local engine is to get."""
        if self.is_local:
            return [block]
        if not (self._receiver or self._problem):
            self._begin_session()
        self._sent_s += len(block) / self._rate
        self._kept.append((self._sent_s, block))
        self._packet = np.concatenate([self._packet, self._resampler.process(block)])
        if len(self._packet) >= _PACKET_S * self._dialect.input_rate:
            self._send_packet()
        if self._problem:
            return self._fall_back()
        settled = []
        while self._kept and self._kept[0][0] < max(self._answered_s - _ANSWER_LAG_S, self._sent_s - _KEPT_S):
            settled.append(0 * self._kept.popleft()[1])
        return settled

    def end_utterance(self) -> list[Samples]:
        """Wait for the remote's last words. Returns what the local engine is to get."""
        if self.is_local:
            return []
        if self._receiver:
            self._finish_session(self._receiver)
        if self._problem:
            return self._fall_back()
        sentence = self.sentences  # the two sides find their own sentence ends, and here both have reached one
        for text in (self._heard, self._said):
            text.restart(sentence)
        return [0 * block for block in self._take_kept()]

    def close(self) -> None:
        self._problem = self._problem or "the stream was closed"  # so that no further session is begun
        self._hang_up()

    def _begin_session(self) -> None:
        from websockets.sync.client import connect

        self._has_finished = False
        try:
            self._socket = connect(
                self._url,
                additional_headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
                max_size=2**23,
                open_timeout=_CONNECT_S,
                ping_interval=_PING_S,
                ping_timeout=_PING_S,
                close_timeout=0.2,
            ).__enter__()
            self._socket.send(json.dumps(self._dialect.update))
        except self._failures as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            self._problem = f"it answered {status}" if status else f"it cannot be reached ({type(error).__name__})"
            return
        self._receiver = threading.Thread(target=self._receive, name="edge-realtime", daemon=True)
        self._receiver.start()

    def _finish_session(self, receiver: threading.Thread) -> None:
        self._packet = np.concatenate([self._packet, self._resampler.process(NO_SAMPLES, last=True)])
        self._resampler = Resampler(self._rate, self._dialect.input_rate)
        self._send_packet()
        self._send({"type": self._dialect.finish})
        if not self._problem:
            receiver.join(_FINISH_S)
        if self._has_finished:
            receiver.join()  # it may still be handing over the last words
            self._receiver = None
        else:
            self._problem = self._problem or "it did not finish"

    def _hang_up(self) -> None:
        if self._socket:
            self._socket.close()

    def _fall_back(self) -> list[Samples]:
        self.is_local = True
        self._hang_up()
        if self._receiver:
            self._receiver.join()
        self._report(
            Notice("fallback", f"going on with the local models, as the realtime endpoint failed: {self._problem}")
        )
        return self._take_kept()

    def _take_kept(self) -> list[Samples]:
        kept, self._kept = self._kept, deque()
        return [block for _, block in kept]

    def _send_packet(self) -> None:
        audio, self._packet = base64.b64encode(to_pcm(self._packet)).decode(), NO_SAMPLES
        if audio:
            self._send({"type": self._dialect.append, "audio": audio})

    def _send(self, message: dict[str, Any]) -> None:
        try:
            if not self._problem:
                self._socket.send(json.dumps(message))
        except self._failures:
            self._problem = "the connection dropped"

    def _receive(self) -> None:
        with suppress(BufferClosedError):
            try:
                for data in self._socket:
                    if (message := json.loads(data))["type"] == self._dialect.finished:
                        self._has_finished = True
                        break
                    if message["type"] == "error":  # its words might echo the key
                        self._problem = "it reported an error"
                        break
                    for event in self._events(message):
                        self._report(event)
            except (*self._failures, ValueError, LookupError, TypeError, AttributeError, RecursionError):
                pass
            for event in (*self._heard.close(self._sent_s), *self._said.close(self._sent_s)):
                self._report(event)
        self._problem = self._problem or ("" if self._has_finished else "the connection dropped")
        self._hang_up()

    def _events(self, message: dict[str, Any]) -> Iterator[Event]:
        kind, now_s = message["type"].rpartition(".")[0], self._sent_s
        if kind in ("session.input_transcript", "conversation.item.input_audio_transcription"):
            yield from self._heard.take(message, now_s)
        elif kind in ("session.output_transcript", "response.audio_transcript", "response.text"):
            self._answered_s = now_s
            yield from self._said.take(message, now_s)
        elif kind in ("session.output_audio", "response.audio") and "delta" in message and self._settings.speak:
            samples = from_pcm(base64.b64decode(message["delta"]))
            if samples.any():  # OpenAI sends silence while it is idle
                duration_s, lang = len(samples) / WIRE_RATE, self._settings.targets[0]
                start_s = self._pacer.schedule(now_s, duration_s)
                yield Speech(lang, "", duration_s, 1.0, start_s, self._said.sentence, False, WIRE_RATE, samples)
