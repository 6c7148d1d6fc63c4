"""The table of pages: who may open each, how a browser is known, and how its forms are protected."""

import hmac
from collections.abc import Callable
from typing import Any, Literal, TypeVar
from urllib.parse import parse_qsl, quote

import attrs
import pydantic
from fastapi.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from evx.core.errors import EvxError
from evx.plugins.service import bodies, identity, refusals
from evx.plugins.service.api.routing import call_of
from evx.plugins.service.calls import Call
from evx.plugins.service.web import rendering

COOKIE = "__Host-evx"  # Every browser gets a random one. Signing in replaces it with one that has a session.
M = TypeVar("M", bound=pydantic.BaseModel)
# member: signed in. writer: that, and the terms accepted. operator: that, and an operator.
Access = Literal["public", "member", "writer", "operator"]


@attrs.define
class Visit:
    call: Call
    request: Request
    cookie: str
    form: dict[str, str] = attrs.Factory(dict)

    @property
    def csrf(self) -> str:
        return identity.hashed(f"form {self.cookie}")

    @property
    def cursor(self) -> str | None:
        return self.request.query_params.get("cursor")

    def field(self, name: str) -> str:
        return self.form.get(name) or self.request.query_params.get(name, "")

    def checked(self, model: type[M], **fields: object) -> M:
        try:
            return model.model_validate(fields)
        except pydantic.ValidationError as error:
            name = error.errors()[0]["loc"][0]
            raise EvxError("request_invalid", f"The {name} is empty, too long or not of the right form.") from None

    def show(self, template: str, error: EvxError | None = None, **values: object) -> Response:
        status, headers = (refusals.status_of(error), refusals.headers_of(error)) if error else (200, {})
        return rendering.page(template, status, headers, visit=self, call=self.call, error=error, **values)

    def sign_in(self, account_id: str) -> None:
        with self.call.service.database.writing() as db:
            identity.close_session(db, self.cookie)
            self.cookie = identity.open_session(db, account_id)


View = Callable[..., Response]
V = TypeVar("V", bound=View)


@attrs.frozen
class Page:
    method: str
    path: str
    access: Access
    view: View

    async def answer(self, request: Request) -> Response:
        visit = request.state.visit = new_visit(request)
        if refusal := await run_in_threadpool(self._admit, visit):
            return refusal
        if self.method == "POST":
            content = (await bodies.receive(request, bodies.SMALL)).content.decode(errors="replace")
            visit.form = dict(parse_qsl(content, keep_blank_values=True))
            _require_own_form(visit)
        arguments: dict[str, Any] = {name: str(value) for name, value in request.path_params.items()}
        response = await run_in_threadpool(self.view, visit, **arguments)
        if visit.cookie != request.cookies.get(COOKIE):
            response.set_cookie(COOKIE, visit.cookie, identity.SESSION_SECONDS, secure=True, httponly=True)
        return response

    def _admit(self, visit: Visit) -> Response | None:
        call, url = visit.call, visit.request.url
        with call.reading() as db:
            call.account = identity.account_of_session(db, visit.cookie)
        call.service.pace.admit(call.account.id if call.account else call.address)
        if self.access != "public" and not call.account:
            wanted = url.path + f"?{url.query}" * bool(url.query)
            return go(f"/login?next={quote(wanted, safe='')}" if self.method == "GET" else "/login")
        if self.access == "operator" and not call.member.operator:
            raise EvxError("operator_required", "Only an operator may do this.")
        if self.access in ("writer", "operator") and self.method == "POST":
            call.require_terms()
        return None


PAGES: list[Page] = []


def page(route: str, access: Access = "member") -> Callable[[V], V]:
    def register(view: V) -> V:
        method, path = route.split()
        PAGES.append(Page(method, path, access, view))
        return view

    return register


def new_visit(request: Request) -> Visit:
    return Visit(call_of(request), request, request.cookies.get(COOKIE) or identity.new_secret())


def go(path: str) -> Response:
    return RedirectResponse(path, 303)


def _require_own_form(visit: Visit) -> None:
    """The browser's word on where the form came from matters too: another port of this host can set our cookie."""
    headers = visit.request.headers
    origins = (None, visit.call.url(""), f"https://{headers.get('host')}")
    own = headers.get("origin") in origins and headers.get("sec-fetch-site") in (None, "same-origin")
    if not own or not hmac.compare_digest(visit.form.get("csrf", "").encode(), visit.csrf.encode()):
        raise EvxError("cross_site", "This form did not come from this site, or is out of date.", fix="Load it again.")
