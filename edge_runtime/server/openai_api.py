"""OpenAI's HTTP endpoints for audio, and as much of its chat as lets one daemon be another's `--cloud`."""

import asyncio
import csv
import io
import secrets
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import ExitStack, aclosing, closing, suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse, StreamingResponse
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from edge_runtime.audio.samples import NO_SAMPLES, WIRE_RATE, resample, to_pcm
from edge_runtime.audio.speech_file import SpeechEncoder
from edge_runtime.cloud.chat import Question
from edge_runtime.errors import InputError, InterpreterError, SettingsError
from edge_runtime.events import Committed, Transcript
from edge_runtime.languages import ENGLISH, NAMES, language_code
from edge_runtime.memory.rows import Document
from edge_runtime.playout.subtitles import subtitles_of
from edge_runtime.server import limits
from edge_runtime.server.engines import Engines
from edge_runtime.server.hub import Hub
from edge_runtime.server.jobs import Upload, admitted, interpret_file, json_body, on_text, text_field
from edge_runtime.server.limits import RefusalError
from edge_runtime.server.log import as_json
from edge_runtime.settings import AUTO
from edge_runtime.store.catalogue import catalogue
from edge_runtime.text.units import has_words
from edge_runtime.voice.stream import speak_text

MODEL = "edge-interpreter"
_TEXT_FORMATS = ("json", "text", "srt", "vtt", "verbose_json")
_MEDIA_TYPES = {"mp3": "mpeg", "opus": "ogg", "aac": "aac", "flac": "flac", "wav": "wav", "pcm": "pcm"}


class _InMemory(MultiPartParser):
    spool_max_size = limits.UPLOAD_BYTES + 1  # nothing said goes to disk


def routes(hub: Hub) -> APIRouter:
    router = APIRouter(prefix="/v1")

    @router.get("/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [{"id": MODEL, "object": "model", "created": 0, "owned_by": MODEL}]}

    @router.post("/audio/transcriptions")
    async def transcriptions(request: Request) -> Response:
        return await _from_audio(hub, request, ())

    @router.post("/audio/translations")
    async def translations(request: Request) -> Response:
        return await _from_audio(hub, request, (ENGLISH,))

    @router.post("/audio/speech")
    async def speech(request: Request) -> Response:
        body = await json_body(request)
        text, kind, rate = text_field(body, "input"), body.get("response_format") or "mp3", body.get("speed") or 1
        if not has_words(text):
            raise InputError("there are no words to say")
        if str(kind) not in _MEDIA_TYPES or not (isinstance(rate, int | float) and 0.25 <= rate <= 4):
            raise SettingsError(f"`response_format` must be one of {', '.join(_MEDIA_TYPES)}, and `speed` 0.25 to 4")
        audio = await on_text(hub, lambda: _spoken(hub.engines, text, str(body.get("voice"))[:80], rate, kind))
        return Response(audio, media_type=f"audio/{_MEDIA_TYPES[kind]}")

    @router.post("/chat/completions")
    async def chat(request: Request) -> Response:
        body = await json_body(request)
        try:
            question = Question.from_messages(body.get("messages", ()))
        except ValueError:
            raise InputError("this chat only takes the translation requests that `--cloud` sends") from None
        text_field({"content": question.text}, "content")
        reply = {"role": "assistant", "content": await on_text(hub, lambda: _translated(hub.engines, question))}
        head = {"id": f"chatcmpl-{secrets.token_hex(8)}", "created": round(time.time()), "model": MODEL}
        choice = {"index": 0, "finish_reason": "stop", "delta" if body.get("stream") else "message": reply}
        if not body.get("stream"):
            return JSONResponse(head | {"object": "chat.completion", "choices": [choice]})
        chunk = as_json(head | {"object": "chat.completion.chunk", "choices": [choice]})
        return Response(f"data: {chunk}\n\ndata: [DONE]\n\n", media_type="text/event-stream")

    return router


async def _from_audio(hub: Hub, request: Request, targets: tuple[str, ...]) -> Response:
    with ExitStack() as stack:
        stack.enter_context(admitted(hub))
        try:
            form = await _InMemory(request.headers, request.stream(), max_files=1, max_fields=30).parse()
        except (MultiPartException, KeyError, ValueError):
            form = None
        if not (form and isinstance(file := form.get("file"), UploadFile)):
            raise InputError("send multipart/form-data with one `file`")
        if (kind := str(form.get("response_format") or "json")) not in _TEXT_FORMATS:
            raise SettingsError(f"`response_format` must be one of {', '.join(_TEXT_FORMATS)}")
        source = limits.languages(form.get("language") or AUTO, ())[0]
        targets = () if (source,) == targets else targets
        upload = await asyncio.to_thread(Upload, file.file)
        interpreter = await asyncio.to_thread(hub.engines.for_speech, source, targets, source_text=False)

        async def pieces() -> AsyncGenerator[Committed, None]:
            async with aclosing(interpret_file(hub, interpreter, upload)) as events:
                async for event in events:
                    if isinstance(event, Committed) and event.lang in (targets or (event.lang,)):
                        yield event

        if form.get("stream") == "true":
            return StreamingResponse(_deltas(pieces(), stack.pop_all()), media_type="text/event-stream")
        found = []
        async with aclosing(pieces()) as coming:
            async for piece in coming:
                found.append(piece)
                if await request.is_disconnected():
                    break
        return _formatted(found, kind, upload.read_s)


async def _deltas(pieces: AsyncGenerator[Committed, None], held: ExitStack) -> AsyncIterator[str]:
    with held:
        texts = []
        try:
            async with aclosing(pieces):
                async for piece in pieces:
                    texts.append(piece.text)
                    yield f"data: {as_json({'type': 'transcript.text.delta', 'delta': piece.text})}\n\n"
        except (InterpreterError, RefusalError) as error:
            yield f"data: {as_json(RefusalError.of(error).body())}\n\n"
            return
        yield f"data: {as_json({'type': 'transcript.text.done', 'text': ''.join(texts)})}\n\n"


def _formatted(pieces: Sequence[Committed], kind: str, duration_s: float) -> Response:
    text = "".join(piece.text for piece in pieces)
    if kind in ("json", "text"):
        return JSONResponse({"text": text}) if kind == "json" else PlainTextResponse(text + "\n")
    if kind != "verbose_json":
        return PlainTextResponse(subtitles_of(pieces, is_vtt=kind == "vtt"))
    sentences = [list(group) for _, group in groupby(pieces, lambda piece: piece.sentence)]
    segments = [
        {"id": at, "start": round(own[0].start, 3), "end": round(own[-1].end, 3), "text": "".join(p.text for p in own)}
        for at, own in enumerate(sentences)
    ]
    heard = Counter(piece.lang for piece in pieces if isinstance(piece, Transcript))
    language = NAMES[max(heard, key=heard.__getitem__, default=ENGLISH)].lower()
    return JSONResponse({"text": text, "language": language, "duration": round(duration_s, 3), "segments": segments})


def _spoken(engines: Engines, text: str, voice_name: str, rate: float, kind: str) -> bytes:
    """The voice is a language or one of the catalogue's. Any other, such as OpenAI's own, speaks English."""
    entry, lang = catalogue().get(voice_name), ENGLISH
    entry = entry if entry and entry.role == "voice" and entry.lang else None
    with suppress(SettingsError):
        lang = entry.lang if entry else language_code(voice_name)
    pieces = list(speak_text(engines.voice(lang, entry.name if entry else None), lang, text.splitlines(), rate))
    samples = resample(
        np.concatenate([NO_SAMPLES, *(piece.samples for piece in pieces)]), pieces[0].sample_rate, WIRE_RATE
    )
    if kind == "pcm":
        return to_pcm(samples)
    buffer = io.BytesIO()
    with closing(SpeechEncoder(buffer, f".{kind}")) as encoder:
        encoder.write(replace(pieces[0], samples=samples, sample_rate=WIRE_RATE))
    return buffer.getvalue()


def _translated(engines: Engines, question: Question) -> str:
    interpreter = engines.for_text(question.source, question.target)
    if question.terms:
        table = io.StringIO()
        csv.writer(table, "excel-tab").writerows([(question.source, question.target), *question.terms.items()])
        interpreter.aids.glossary.add([Document("terms.tsv", table.getvalue().encode())])
    return interpreter.translate([" ".join(question.text.split())], start=question.start)[0]
