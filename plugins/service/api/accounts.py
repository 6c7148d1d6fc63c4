"""The account, its tokens and its usage."""

import time
from typing import Annotated, Literal

import attrs
import sqlalchemy as sa
from pydantic import Field

from evx.core import __version__
from evx.core.codec import camel
from evx.core.errors import EvxError
from evx.plugins.service import identity, quotas
from evx.plugins.service.api.models import Body, Label, Moment, PathId, Reply, about
from evx.plugins.service.api.paging import PAGE, Cursor, Limit, Page, page
from evx.plugins.service.api.routing import Caller, operation
from evx.plugins.service.calls import Call, Row
from evx.plugins.service.tables import tokens


class Health(Reply):
    status: Literal["ok"] = "ok"
    version: str = __version__


class Terms(Reply):
    version: str
    text: str
    url: str


class Acceptance(Reply):
    version: str
    accepted: bool
    url: str


class Token(Reply):
    id: str
    name: str
    scopes: list[Literal["read", "write"]]
    created_at: Moment
    expires_at: Moment
    last_used_at: Moment | None


class IssuedToken(Token):
    access_token: str = about("The bearer secret. It is never shown again.")


class NewToken(Body):
    name: Label = about("Where the token will be used, such as ci.")
    read_only: bool = about("Whether it may only read.", False)
    expires_in_days: Annotated[int, Field(ge=1, le=365)] = about("How long it lasts.", identity.TOKEN_DAYS)


class Revoked(Reply):
    id: str
    revoked: bool = True


class Account(Reply):
    id: str
    email: str
    operator: bool
    created_at: Moment
    url: str
    terms: Acceptance
    token: Token


class Usage(Reply):
    stored_bytes: int
    transferred_bytes_today: int
    audits_today: int
    trial_ends_at: Moment | None
    limits: dict[str, int]


@operation("GET /health", "public", "The service and its database answer.")
def get_health(call: Caller) -> Health:
    """Check that the service is up.

    It makes one query, so a load balancer can tell when the database is out of reach.
    """
    with call.reading() as db:
        db.execute(sa.select(1))
    return Health()


@operation("GET /terms", "public", "The current terms.")
def get_terms(call: Caller) -> Terms:
    """Read the current terms.

    An account accepts them in the browser, at `url`, before it may write.
    """
    return Terms(version=call.service.settings.terms_version, text=call.service.settings.terms, url=call.url("/terms"))


@operation("GET /account", "read", "The account, and the token of this request.")
def get_account(call: Caller) -> Account:
    """Read the caller's account.

    Call it before a run: saving needs the write scope and the current terms accepted.
    """
    assert call.token
    terms = Acceptance(**get_terms(call).model_dump(), accepted=call.accepted_terms)
    return Account.of(call.member, url=call.url("/projects"), terms=terms, token=_shown(call, call.token))


@operation("GET /usage", "read", "What the account has used, and every limit.")
def get_usage(call: Caller) -> Usage:
    """Read the account's usage and limits.

    A day's count starts with its first use and lasts 24 hours.
    """
    with call.reading() as db:
        transferred, audits = (quotas.counted(db, f"{name} {call.member.id}") for name in ("transfer", "audits"))
    limits = {camel(name): value for name, value in attrs.asdict(call.limits).items()}
    return Usage.of(call.member, transferred_bytes_today=transferred, audits_today=audits, limits=limits)


@operation("GET /auth/tokens", "read", "A page of tokens, newest first.")
def list_tokens(call: Caller, cursor: Cursor = None, limit: Limit = PAGE) -> Page[Token]:
    """List the account's live tokens.

    Only their names, scopes and times are kept, never their secrets.
    """
    return Page[Token](**page(call, tokens, cursor, limit, _shown, tokens.c.expires_at > time.time()))


@operation("POST /auth/tokens", "write", "The new token, with its secret.", status=201)
def create_token(call: Caller, body: NewToken) -> IssuedToken:
    """Make a token for another environment.

    It never outlives the token that made it, so a stolen token cannot renew itself.
    """
    expires_at = time.time() + body.expires_in_days * quotas.DAY
    expires_at = min(expires_at, call.token.expires_at) if call.token else expires_at
    with call.writing() as db:
        require_room_for_token(call, db)
        row, secret = identity.issue_token(db, call.member.id, body.name, not body.read_only, expires_at)
    return IssuedToken(**dict(_shown(call, row)), access_token=secret)


@operation("DELETE /auth/tokens/{id}", "revoke", "The token no longer works.")
def revoke_token(call: Caller, id: PathId) -> Revoked:
    """Revoke one of the account's tokens.

    It stops working at once. Tokens that it made stay valid.
    """
    with call.writing() as db:
        db.execute(tokens.delete().where(tokens.c.id == call.find(db, tokens, id, "token").id))
    return Revoked(id=id)


@operation("DELETE /auth/token", "read", "The token no longer works.")
def revoke_own_token(call: Caller) -> Revoked:
    """Revoke the token of this request.

    This is logging out, and the one change that a read-only token may make.
    """
    assert call.token
    return revoke_token(call, call.token.id)


def require_room_for_token(call: Call, db: sa.Connection) -> None:
    live = tokens.c.account_id == call.member.id, tokens.c.expires_at > time.time()
    if db.execute(sa.select(sa.func.count()).where(*live)).scalar_one() >= call.limits.tokens:
        raise EvxError("quota_exceeded", f"The account has {call.limits.tokens:,} tokens.", fix="Revoke some.")


def _shown(call: Call, token: Row) -> Token:
    return Token.of(token, scopes=["read", "write"] if token.writes else ["read"])
