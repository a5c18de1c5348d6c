"""What the host's page asks for."""

import asyncio
import io
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, aclosing
from pathlib import PurePosixPath
from typing import Any

import segno
from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse, StreamingResponse

from edge_runtime.errors import InterpreterError, SettingsError
from edge_runtime.events import Committed, Notice
from edge_runtime.memory.rows import Document
from edge_runtime.playout.subtitles import subtitles_of
from edge_runtime.playout.transcript import Pairs
from edge_runtime.server import limits
from edge_runtime.server.hub import Hub
from edge_runtime.server.jobs import Upload, admitted, interpret_file, json_body, text_field
from edge_runtime.server.limits import RefusalError
from edge_runtime.server.log import as_json
from edge_runtime.server.room import Room, Spec
from edge_runtime.settings import AUTO
from edge_runtime.text.units import has_words


def routes(hub: Hub, listener_base: Callable[[str], str]) -> APIRouter:
    """`listener_base` gives the address for listeners, from the host name that the host's browser used."""
    router = APIRouter()

    def described(room: Room, request: Request) -> dict[str, Any]:
        spec, link = room.spec, f"{listener_base(request.url.hostname or '')}/listen/{room.name}#{room.spec.key}"
        listeners = {lang: sum(n for (own, _), n in room.listeners.items() if own == lang) for lang in room.languages}
        files = {kind: file.name if (file := getattr(spec, kind)) else None for kind in ("glossary", "phrasebook")}
        state = {"review": spec.review, "speaking": room in hub.speaking, "listeners": listeners}
        return (
            {"name": room.name, "from": spec.source, "to": spec.targets, "key": spec.key, "link": link} | state | files
        )

    @router.get("/rooms")
    async def rooms(request: Request) -> dict[str, Any]:
        return {"rooms": [described(room, request) for room in hub.rooms.values()]}

    @router.post("/rooms", status_code=201)
    async def create(request: Request) -> dict[str, Any]:
        body = await json_body(request)
        if unknown := set(body) - {"name", "from", "to", "review"}:
            raise SettingsError(f"a room has a name, from, to and review, and no {min(unknown)[:40]!r}")
        review = body.get("review") or []
        if not (
            isinstance(review, list)
            and all(isinstance(term, str) and has_words(term) and len(term) < 200 for term in review)
        ):
            raise SettingsError("`review` must be a list of terms")
        name = limits.room_name(str(body.get("name") or secrets.token_hex(4)))
        spec = Spec(*limits.languages(body.get("from"), body.get("to")), secrets.token_urlsafe(16), tuple(review))
        return described(await hub.create(name, spec), request)

    @router.get("/rooms/{name}")
    async def room(request: Request, name: str) -> dict[str, Any]:
        found = described(hub.room(name), request)
        return found | {"qr": segno.make(found["link"]).svg_data_uri(scale=6, light="#fff")}

    @router.delete("/rooms/{name}", status_code=204)
    async def delete(name: str) -> None:
        await hub.delete(hub.room(name))

    async def upload_table(request: Request, name: str, kind: str) -> dict[str, Any]:
        """The file's name gives only its format."""
        query, data = request.query_params, await request.body()
        file_name = PurePosixPath(query.get("name", f"{kind}.csv")[-100:]).name
        await hub.change(
            hub.room(name), **{kind: Document(file_name, data, query.get("encoding") or None) if data else None}
        )
        return described(hub.room(name), request)

    @router.put("/rooms/{name}/glossary")
    async def glossary(request: Request, name: str) -> dict[str, Any]:
        return await upload_table(request, name, "glossary")

    @router.put("/rooms/{name}/phrasebook")
    async def phrasebook(request: Request, name: str) -> dict[str, Any]:
        return await upload_table(request, name, "phrasebook")

    @router.post("/rooms/{name}/review/{sentence}", status_code=204)
    async def decide(request: Request, name: str, sentence: int) -> None:
        body = await json_body(request)
        text = None if body.get("text") is None else text_field(body, "text")
        if await hub.room(name).decide(sentence, text):
            return
        if not hub.sharing:
            raise RefusalError(404, "not_held", f"sentence {sentence} is not being held")
        hub.sharing.send(name, "decide", {"sentence": sentence, "text": text})

    @router.get("/rooms/{name}/transcript.{kind}")
    async def transcript(name: str, kind: str, lang: str = "") -> Response:
        room = hub.room(name)
        if kind not in ("txt", "jsonl", "srt", "vtt") or (kind in ("srt", "vtt") and lang not in room.languages):
            raise SettingsError(
                f"ask for .txt or .jsonl, or for .srt or .vtt with a `lang` of {', '.join(room.languages)}"
            )
        return PlainTextResponse(await asyncio.to_thread(lambda: _written(room.spec, room.pieces(), kind, lang)))

    @router.post("/v1/files/interpret")
    async def interpret(request: Request) -> Response:
        query = request.query_params
        with ExitStack() as stack:
            stack.enter_context(admitted(hub))
            spec = (
                hub.room(query["room"]).spec
                if "room" in query
                else Spec(*limits.languages(query.get("from"), query.get("to")), "")
            )
            upload = await asyncio.to_thread(Upload, io.BytesIO(await request.body()))
            interpreter = await asyncio.to_thread(spec.open, hub.engines)
            held = stack.pop_all()

        async def lines() -> AsyncIterator[str]:
            pieces = []
            progress = 0.0
            with held:
                try:
                    async with aclosing(interpret_file(hub, interpreter, upload)) as events:
                        async for event in events:
                            if isinstance(event, Committed):
                                pieces.append(event)
                                progress = round(min(1.0, event.end / (upload.duration_s or float("inf"))), 3)
                            if isinstance(event, Committed | Notice):
                                yield as_json(event.to_dict() | {"progress": progress}) + "\n"
                except (InterpreterError, RefusalError) as error:
                    yield as_json({"type": "error", **RefusalError.of(error).body()}) + "\n"
            files = {
                f"{lang}.srt": _written(spec, pieces, "srt", lang) for lang in dict.fromkeys(p.lang for p in pieces)
            }
            yield as_json({"type": "end", "files": files | {"txt": _written(spec, pieces, "txt", "")}}) + "\n"

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    return router


def _written(spec: Spec, pieces: list[Committed], kind: str, lang: str) -> str:
    if kind in ("srt", "vtt"):
        return subtitles_of((piece for piece in pieces if piece.lang == lang), is_vtt=kind == "vtt")
    is_source_known = spec.source != AUTO and "," not in spec.source
    pairs = Pairs((), as_json=kind == "jsonl", source=spec.source if is_source_known else None)
    for piece in pieces:
        pairs.keep(piece)
    return pairs.finish()
