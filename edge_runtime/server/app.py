"""Puts the routes together, with the page and those for operators."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from edge_runtime.errors import InterpreterError, SettingsError
from edge_runtime.languages import NAMES
from edge_runtime.server import openai_api, realtime, room_api, sockets
from edge_runtime.server.hub import Hub
from edge_runtime.server.jobs import json_body
from edge_runtime.server.limits import RefusalError
from edge_runtime.store.catalogue import catalogue

_WEB = Path(__file__).parent / "web"
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css"}
_ROLES = {"asr": "recogniser", "mt": "translator", "voice": "voice"}
_COUNTS = ("cache_hits", "cache_misses", "characters", "cloud_characters", "cloud_failures")


def make_app(hub: Hub, listener_base: Callable[[str], str], reload: Callable[[], Awaitable[None]]) -> FastAPI:
    app = FastAPI(openapi_url=None)  # its documentation pages load from a CDN
    for router in (
        room_api.routes(hub, listener_base),
        sockets.routes(hub),
        realtime.routes(hub),
        openai_api.routes(hub),
    ):
        app.include_router(router)
    for kind in (RefusalError, InterpreterError, HTTPException, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _refuse)
    static = {path.name: path for path in _WEB.iterdir() if path.suffix in _MEDIA_TYPES}

    @app.get("/")
    async def host_page() -> Response:
        return FileResponse(_WEB / "host.html")

    @app.get("/listen/{_name}")
    async def listener_page(_name: str) -> Response:
        return FileResponse(_WEB / "listen.html")

    @app.get("/static/{name}")
    async def asset(name: str) -> Response:
        if name not in static:
            raise HTTPException(404)
        return FileResponse(static[name], media_type=_MEDIA_TYPES[static[name].suffix])

    @app.get("/languages")
    async def languages() -> dict[str, str]:
        return NAMES

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/readyz")
    async def readiness() -> dict[str, str]:
        """A full daemon stays ready, since listeners still need it."""
        hub.capacity.refuse_if_draining()
        return {"status": "ready"}

    @app.get("/metrics")
    async def metrics() -> Response:
        counts, capacity = hub.engines.counts(), hub.capacity
        gauges = {
            "streams": len(hub.speaking),
            "listeners": hub.listener_count,
            "file_jobs": hub.job_count,
            "load_ratio": capacity.used_units / capacity.total_units,
            "backlog_seconds": max((room.run.backlog_s for room in hub.speaking if room.run), default=0),
            "cloud_share_ratio": counts["cloud_characters"] / max(1, counts["characters"]),
        }
        return Response(
            hub.metrics.text(gauges, {name: counts[name] for name in _COUNTS}), media_type=CONTENT_TYPE_LATEST
        )

    @app.post("/admin/reload", status_code=204)
    async def reload_settings() -> None:
        await reload()

    @app.post("/admin/models", status_code=204)
    async def swap_models(request: Request) -> None:
        changes: dict[str, Any] = await json_body(request)
        for option, name in changes.items():
            entry = catalogue().get(name) if isinstance(name, str) else None
            if not entry or entry.role != _ROLES.get(option):
                raise SettingsError("give `asr`, `mt` or `voice`, each as a name from the catalogue")
        options = {key: name if key == "asr" else [name] for key, name in changes.items()}
        await asyncio.shield(hub.use(await asyncio.to_thread(hub.engines.with_options, options)))

    return app


async def _refuse(_request: Any, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = RefusalError(
            error.status_code, "not_found" if error.status_code == 404 else "bad_request", error.detail
        )
    elif isinstance(error, RequestValidationError | ClientDisconnect):
        error = RefusalError(400, "bad_request", "the request is not whole, or has a value of the wrong type")
    refusal = RefusalError.of(error)
    return JSONResponse(refusal.body(), refusal.status, refusal.headers())
