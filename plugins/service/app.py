"""The ASGI application, and the one place where an error becomes a reply."""

import contextlib
import importlib
import logging
from collections.abc import AsyncIterator
from typing import Any

import fastapi
import sqlalchemy as sa
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive, Scope, Send

from evx.core import __version__
from evx.core.errors import EvxError
from evx.core.text import clip
from evx.plugins.service import database, refusals
from evx.plugins.service.api import routing
from evx.plugins.service.api.devices import OAuthRefusal
from evx.plugins.service.audits.queue import Workers
from evx.plugins.service.calls import Service
from evx.plugins.service.settings import Settings
from evx.plugins.service.web import views

_AREAS = "accounts devices projects experiments traces interfaces telemetry reports websites billing"
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-robots-tag", b"noindex"),
]
_TOKEN = "Get one with `evx auth login` or on the Tokens page, and send it as `Authorization: Bearer TOKEN`."
_OAUTH_ERROR = {
    "description": "Refused in the terms of OAuth, such as authorization_pending or access_denied.",
    "content": {"application/json": {"schema": {"type": "object", "required": ["error"]}}},
}
_EXPECTED = (EvxError, OAuthRefusal, RequestValidationError, HTTPException, sa.exc.IntegrityError, *database.FAILURES)
_log = logging.getLogger("evx.service")

for _area in _AREAS.split():
    importlib.import_module(f"evx.plugins.service.api.{_area}")


class _Application(fastapi.FastAPI):
    def openapi(self) -> dict[str, Any]:
        described = super().openapi()
        described["components"]["securitySchemes"] = {
            "token": {"type": "http", "scheme": "bearer", "description": _TOKEN}
        }
        for each in routing.OPERATIONS:
            if each.form:
                described["paths"][routing.PREFIX + each.path]["post"]["responses"]["400"] = _OAUTH_ERROR
        return described


def create_app(settings: Settings) -> "_WithHeaders":
    service = Service(settings)

    @contextlib.asynccontextmanager
    async def lifespan(_: fastapi.FastAPI) -> AsyncIterator[None]:
        workers = Workers(service)
        workers.start()
        yield
        workers.stop()

    app = _Application(
        title="evx service",
        version=__version__,
        description="Saved runs, interface reports, telemetry and website audits. A body may be sent as gzip.",
        servers=[{"url": settings.origin}],
        openapi_url=f"{routing.PREFIX}/openapi.json",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
        exception_handlers=dict.fromkeys((*_EXPECTED, Exception), _refuse),
    )
    app.state.service = service
    routing.mount(app)
    views.mount(app)
    return _WithHeaders(app)


async def _refuse(request: fastapi.Request, raised: Exception) -> fastapi.Response:
    if isinstance(raised, OAuthRefusal):
        return routing.as_json(raised.args[1], raised.args[0])
    error = _explained(raised)
    if not request.url.path.startswith("/api/"):
        return views.refusal(request, error)
    status = refusals.status_of(error)
    headers = refusals.headers_of(error) | dict(getattr(raised, "headers", None) or {})
    body = {"code": error.code, "message": error.message, "fix": error.next_step, "details": error.details}
    return routing.as_json({"error": body}, status, headers | ({"WWW-Authenticate": "Bearer"} if status == 401 else {}))


def _explained(error: Exception) -> EvxError:
    if isinstance(error, EvxError):
        return error
    if isinstance(error, RequestValidationError):
        problems = [_problem(each) for each in error.errors()[:20]]
        fix = f"See {routing.PREFIX}/openapi.json for what this operation takes."
        return EvxError("request_invalid", "; ".join(problems), fix=fix, details={"problems": problems})
    if isinstance(error, HTTPException):
        codes = {404: "not_found", 405: "method_not_allowed"}
        return EvxError(codes.get(error.status_code, "request_invalid"), f"{clip(error.detail, 200).rstrip('.')}.")
    if isinstance(error, sa.exc.IntegrityError):  # Two accounts chose one id at the same moment.
        return refusals.conflict("something")
    if isinstance(error, database.FAILURES):
        _log.error("The database failed: %s", getattr(error, "orig", error))
        return refusals.later("unavailable", "The service cannot reach its database.", 5)
    return EvxError("internal", "The service failed.", fix="Tell the operator, whose log has the cause.")


def _problem(found: dict[str, Any]) -> str:
    place = ".".join(map(str, found["loc"][1:])) or found["loc"][0]
    return clip(f"{place}: {found['msg'].removeprefix('Value error, ')}", 400)


class _WithHeaders:
    """Outside the framework's own middleware, so that the reply to a crash has them too."""

    def __init__(self, app: fastapi.FastAPI) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def adding(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        await self.app(scope, receive, adding)
