"""The route table. Each operation declares who may call it, and that is checked before its body is read."""

import contextlib
import functools
import inspect
import json
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, Literal, TypeVar

import anyio
import attrs
import fastapi
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute

from evx.core.errors import EvxError, suggestion
from evx.core.text import clip
from evx.plugins.service import bodies, identity
from evx.plugins.service.api.models import Refusal
from evx.plugins.service.calls import Call, Service
from evx.plugins.service.refusals import STATUS

PREFIX = "/api/v1"
F = TypeVar("F", bound=Callable[..., Any])
# public: a token is ignored. read: any token. revoke: one that writes. write: that, and the terms accepted.
# optional: as write if a token is sent.
Access = Literal["public", "read", "revoke", "write", "optional"]
_READ = ("not_authenticated", "token_invalid", "token_expired")
_WRITE = (*_READ, "scope_required", "terms_required", "quota_exceeded", "daily_limit")
_REFUSALS = {"public": (), "read": _READ, "revoke": (*_READ, "scope_required"), "write": _WRITE, "optional": _WRITE}
_LARGE_AT_ONCE = anyio.Semaphore(2)  # Parsed, a large body takes several times its size.


async def current_call(request: fastapi.Request) -> Call:
    call: Call = request.state.call
    return call


Caller = Annotated[Call, fastapi.Depends(current_call)]


@attrs.frozen(kw_only=True)
class Operation:
    method: str
    path: str
    access: Access
    function: Callable[..., Any]
    gives: str
    status: int
    refusals: tuple[str, ...]
    max_bytes: int
    form: bool


OPERATIONS: list[Operation] = []


def operation(
    route: str,
    access: Access,
    gives: str,
    *refusals: str,
    status: int = 200,
    max_bytes: int = bodies.SMALL,
    form: bool = False,
) -> Callable[[F], F]:
    """The function's docstring is a line of summary, then the description. It returns a Reply, or a whole Response."""

    def register(function: F) -> F:
        method, path = route.split()
        fields: dict[str, Any] = {"gives": gives, "status": status, "max_bytes": max_bytes, "form": form}
        OPERATIONS.append(
            Operation(method=method, path=path, access=access, function=function, refusals=refusals, **fields)
        )
        return function

    return register


def mount(app: fastapi.FastAPI) -> None:
    for each in OPERATIONS:
        summary, _, description = inspect.cleandoc(each.function.__doc__ or "").partition("\n")
        model = inspect.signature(each.function).return_annotation
        security: list[dict[str, list[str]]] = [] if each.access == "public" else [{"token": []}]
        app.router.add_api_route(
            PREFIX + each.path,
            _endpoint(each),
            methods=[each.method],
            operation_id=each.function.__name__,
            tags=[each.function.__module__.rpartition(".")[2]],
            summary=summary.rstrip("."),
            description=" ".join(description.split()),
            status_code=each.status,
            response_model=model,
            response_description=each.gives,
            responses=_responses(each, model),
            openapi_extra={"security": security + [{}] * (each.access == "optional")},
            route_class_override=_Guarded,
        )


def as_json(document: object, status: int = 200, headers: dict[str, str] | None = None) -> fastapi.Response:
    """In ASCII, because a saved document may hold half a surrogate pair."""
    return fastapi.Response(json.dumps(document, separators=(",", ":")), status, headers, "application/json")


def _endpoint(each: Operation) -> Callable[..., Any]:
    @functools.wraps(each.function)
    def endpoint(call: Call, **arguments: Any) -> fastapi.Response:
        reply = each.function(call, **arguments)
        return as_json(reply.model_dump(), 200 if call.repeated else each.status, call.headers)

    endpoint.operation = each  # type: ignore[attr-defined]
    return endpoint


def _responses(each: Operation, model: type) -> dict[int | str, dict[str, Any]]:
    codes = [*_REFUSALS[each.access], *each.refusals, "request_invalid", "too_large", "rate_limited", "unavailable"]
    codes += ["not_found"] * ("{" in each.path) + ["cursor_invalid"] * ("cursor" in each.function.__annotations__)
    found: dict[int | str, dict[str, Any]] = {}
    for status in sorted({STATUS[code] for code in codes}):
        named = ", ".join(dict.fromkeys(code for code in codes if STATUS[code] == status))
        found[status] = {"model": Refusal, "description": f"Refused with the code {named}."}
    if each.status != 200 and "conflict" in codes:
        found[200] = {"model": model, "description": "The same request was made before, and this is what it made."}
    return found


class _Guarded(APIRoute):
    def get_route_handler(self) -> Callable[[fastapi.Request], Coroutine[Any, Any, fastapi.Response]]:
        handle, known = super().get_route_handler(), [field.alias for field in self.dependant.query_params]
        each: Operation = self.endpoint.operation  # type: ignore[attr-defined]

        async def guarded(request: fastapi.Request) -> fastapi.Response:
            request.state.call = await run_in_threadpool(_admit, request, each.access)
            for key in request.query_params:
                if key not in known:
                    raise EvxError("request_invalid", f'"{clip(key, 80)}" is no parameter. {suggestion(key, known)}')
            if not self.body_field:
                return await handle(request)
            received = await bodies.receive(request, each.max_bytes)
            large = len(received.content) > bodies.SMALL or "content-encoding" in request.headers
            async with _LARGE_AT_ONCE if large else contextlib.nullcontext():
                if not each.form:
                    await run_in_threadpool(bodies.decode_json, received, each.max_bytes)
                return await handle(received)

        return guarded


def call_of(request: fastapi.Request) -> Call:
    service: Service = request.app.state.service
    return Call(service, request.client.host if request.client else "")


def _admit(request: fastapi.Request, access: Access) -> Call:
    call = call_of(request)
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if access == "public" or (access == "optional" and not scheme):
        call.service.pace.admit(call.address)
        return call
    try:
        if scheme.lower() == "bearer":
            call.account, call.token = identity.bearer_of(call.service.database, secret.strip())
    finally:
        call.service.pace.admit(call.account.id if call.account else call.address)
    if call.member and access != "read" and not (call.token and call.token.writes):
        raise EvxError("scope_required", "This token is read-only.", fix="Use a token that may write.")
    if access in ("write", "optional"):
        call.require_terms()
    return call
