"""Every request passes here first. Without a token it gets no further, and none of its body is read."""

import time

from prometheus_client import Histogram
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from casereel.access import tokens
from casereel.access.log import log, log_bug
from casereel_api.routes.tus import PREFIX, VERSION
from casereel_api.service import Service

OPEN = ("/healthz", "/readyz", "/docs", "/openapi.json")
ASSETS = "/assets"
_PROTECTIVE = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' data: blob:; frame-ancestors 'none'",
}


class Gate:
    def __init__(self, app: ASGIApp, service: Service, timings: Histogram) -> None:
        self._app, self._service, self._timings = app, service, timings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status, headers = time.perf_counter(), 0, Headers(scope=scope)
        is_tus = scope["path"].startswith(PREFIX)
        if is_tus and scope["method"] == "POST":  # tus's way through proxies that pass no PATCH
            scope["method"] = headers.get("x-http-method-override", "POST").upper()

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(_PROTECTIVE | ({"Tus-Resumable": VERSION} if is_tus else {}))
            await send(message)

        try:
            await (self._refusal(scope, headers) or self._app)(scope, receive, stamped)
        except Exception as error:
            if status == 500:  # the application has answered already
                log_bug(error)
            elif not status:
                await JSONResponse({"detail": "The store does not answer."}, 503)(scope, receive, stamped)
        # The route's pattern, never its path or query: those hold names.
        route, seconds = getattr(scope.get("route"), "path", "other"), time.perf_counter() - started
        self._timings.labels(route, status).observe(seconds)
        if route not in OPEN:
            who = getattr(scope["state"].get("holder"), "name", None)
            log("request", method=scope["method"][:10], route=route, status=status, ms=round(1e3 * seconds, 1), who=who)
        return None

    def _refusal(self, scope: Scope, headers: Headers) -> JSONResponse | None:
        state = scope.setdefault("state", {})
        if scope["path"] in OPEN or scope["path"].startswith(f"{ASSETS}/"):
            return None
        scheme, _, token = headers.get("authorization", "").partition(" ")
        # With a write-ahead log this read never waits, so it can run on the event loop.
        state["holder"] = tokens.holder_of(self._service.store, token.strip()) if scheme.lower() == "bearer" else None
        if state["holder"]:
            return None
        detail = "This token is unknown, expired or revoked." if token else "Send `Authorization: Bearer TOKEN`."
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
