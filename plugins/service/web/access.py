"""Pages that let people and their devices in and out."""

import re

import sqlalchemy as sa
from starlette.responses import Response

from evx.core.errors import EvxError
from evx.plugins.service import identity
from evx.plugins.service.api import accounts as api
from evx.plugins.service.api import devices
from evx.plugins.service.tables import accounts
from evx.plugins.service.web.visits import Visit, go, page


@page("GET /login", "public")
def login(visit: Visit) -> Response:
    return visit.show("login.html")


@page("POST /login", "public")
def sign_in(visit: Visit) -> Response:
    try:
        visit.sign_in(identity.check_password(visit.call, visit.field("email"), visit.form.get("password", "")))
    except EvxError as error:
        return visit.show("login.html", error)
    return _onward(visit)


@page("POST /logout")
def sign_out(visit: Visit) -> Response:
    with visit.call.writing() as db:
        identity.close_session(db, visit.cookie)
    visit.cookie = identity.new_secret()
    return go("/login")


@page("GET /join/{code}", "public")
def invitation(visit: Visit, code: str, error: EvxError | None = None) -> Response:
    with visit.call.reading() as db:
        invited = identity.invitation(db, code)
    return visit.show("join.html", error, invited=invited, terms=api.get_terms(visit.call))


@page("POST /join/{code}", "public")
def join(visit: Visit, code: str) -> Response:
    try:
        _require_current_terms(visit)
        visit.sign_in(identity.join(visit.call, code, visit.field("email"), visit.form.get("password", "")))
    except EvxError as error:
        return invitation(visit, code, error)
    return go("/projects")


@page("GET /terms", "public")
def terms(visit: Visit) -> Response:
    return visit.show("terms.html", terms=api.get_terms(visit.call))


@page("POST /terms")
def accept_terms(visit: Visit) -> Response:
    _require_current_terms(visit)
    with visit.call.writing() as db:
        db.execute(accounts.update().where(accounts.c.id == visit.call.member.id).values(terms=visit.field("terms")))
    return go("/terms")


@page("GET /device")
def device(visit: Visit) -> Response:
    return visit.show("device.html")


@page("POST /device")
def decide_device(visit: Visit) -> Response:
    code, decision = visit.field("user_code"), visit.form.get("decision")
    try:
        if not decision:
            return visit.show("device.html", waiting=devices.waiting_device(visit.call, code))
        devices.decide(visit.call, code, approved=decision == "approve")
    except EvxError as error:
        return visit.show("device.html", error)
    return visit.show("device.html", decision=decision)


@page("GET /tokens")
def tokens(visit: Visit) -> Response:
    return visit.show("tokens.html", listed=api.list_tokens(visit.call, visit.cursor))


@page("POST /tokens", "writer")
def create_token(visit: Visit) -> Response:
    days = int(typed) if re.fullmatch("[0-9]{1,3}", typed := visit.field("days")) else 0
    wanted = visit.checked(
        api.NewToken, name=visit.field("name"), readOnly="read_only" in visit.form, expiresInDays=days
    )
    return visit.show("tokens.html", issued=api.create_token(visit.call, wanted), listed=api.list_tokens(visit.call))


@page("POST /tokens/{id:uuid}/revocation")
def revoke_token(visit: Visit, id: str) -> Response:
    api.revoke_token(visit.call, id)
    return go("/tokens")


@page("GET /team", "operator")
def team(visit: Visit, link: str = "") -> Response:
    with visit.call.reading() as db:
        members = db.execute(sa.select(accounts).order_by(accounts.c.email)).all()
    return visit.show("team.html", members=members, link=link)


@page("POST /team", "operator")
def invite(visit: Visit) -> Response:
    """Only for a new account. A link for an existing one would let an operator's browser take it over."""
    email = identity.email_of(visit.field("email"))
    with visit.call.service.database.writing("accounts") as db:
        if identity.account_of_email(db, email):
            raise EvxError("conflict", "An account has that email already.")
        path = identity.invite(db, "member", email)
    return team(visit, visit.call.url(path))


def _require_current_terms(visit: Visit) -> None:
    """A form sends the version that it showed."""
    if visit.form.get("terms") != visit.call.service.settings.terms_version:
        raise EvxError("terms_required", "The current terms were not accepted.", fix="Read them, and accept them.")


def _onward(visit: Visit) -> Response:
    """Only to a path of this site."""
    return go(wanted if re.fullmatch(r"/\w[\w/?=&%.-]*", wanted := visit.field("next"), re.A) else "/projects")
