"""Accounts, and the secrets that stand for them: invitations, passwords, sessions and tokens."""

import functools
import hashlib
import re
import secrets
import threading
import time
import uuid
from typing import Literal

import argon2
import sqlalchemy as sa

from evx.core.errors import EvxError
from evx.plugins.service import quotas
from evx.plugins.service.calls import Call, Row
from evx.plugins.service.database import Database
from evx.plugins.service.quotas import DAY, HOUR
from evx.plugins.service.tables import accounts, counters, devices, invitations, sessions, tokens

Role = Literal["member", "operator", "founder"]  # A founder is an operator, but only while there is none.
SESSION_SECONDS = 14 * DAY
TOKEN_DAYS = 90
PASSWORD_LENGTHS = range(12, 1025)
_HASHER = argon2.PasswordHasher()
_HASHING = threading.Semaphore(2)  # Each hash takes 64 MiB.
_LOGIN = ["evx", "auth", "login"]


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def hashed(secret: str) -> str:
    """For random secrets, which need no slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def email_of(typed: str) -> str:
    email = typed.strip().lower()
    if len(email) > 254 or not email.isprintable() or not re.fullmatch(r"[^\s@]+@[^\s@]+", email):
        raise EvxError("request_invalid", "That is not an email address.")
    return email


def has_operator(db: sa.Connection) -> bool:
    return bool(db.scalar(sa.select(accounts.c.id).where(accounts.c.operator, accounts.c.password.is_not(None))))


def account_of_email(db: sa.Connection, email: str) -> Row | None:
    return db.execute(sa.select(accounts).where(accounts.c.email == email)).first()


def invite(db: sa.Connection, role: Role, email: str | None = None) -> str:
    """Gives the path of a link that works once. For the email of an account, it sets a new password."""
    code = new_secret()
    db.execute(
        invitations.insert().values(secret=hashed(code), email=email, role=role, expires_at=time.time() + 7 * DAY)
    )
    return f"/join/{code}"


def invitation(db: sa.Connection, code: str) -> Row:
    live = sa.select(invitations).where(invitations.c.secret == hashed(code), invitations.c.expires_at > time.time())
    if not (row := db.execute(live).first()) or (row.role == "founder" and has_operator(db)):
        raise EvxError("not_found", "This link was used, or has expired.", fix="Ask the operator for another.")
    return row


def create_account(db: sa.Connection, email: str, password_hash: str, operator: bool, terms: str | None) -> str:
    id = str(uuid.uuid4())
    fields = {"email": email, "password": password_hash, "operator": operator, "terms": terms}
    db.execute(accounts.insert().values(id=id, stored_bytes=0, created_at=time.time(), **fields))
    return id


def join(call: Call, code: str, email: str, password: str) -> str:
    """Gives the id of the account, which has accepted the terms."""
    call.throttle_login("join")
    if len(password) not in PASSWORD_LENGTHS:
        raise EvxError("request_invalid", "A password has from 12 to 1,024 characters.")
    with _HASHING:
        password_hash = _HASHER.hash(password)
    terms = call.service.settings.terms_version
    with call.service.database.writing("accounts") as db:
        invited = invitation(db, code)
        email, operator = invited.email or email_of(email), invited.role != "member"
        # Any other link for this email would from now on reset the account.
        db.execute(
            invitations.delete().where((invitations.c.secret == invited.secret) | (invitations.c.email == email))
        )
        if not (known := account_of_email(db, email)):
            return create_account(db, email, password_hash, operator, terms)
        if not invited.email:
            raise EvxError("conflict", "An account has that email already.", fix="Sign in, or use another.")
        _sign_out_everywhere(db, known)
        changes = {"password": password_hash, "terms": terms, "operator": operator or known.operator}
        db.execute(accounts.update().where(accounts.c.id == known.id).values(changes))
        return str(known.id)


def disable(db: sa.Connection, email: str) -> None:
    if not (account := account_of_email(db, email)):
        raise EvxError("not_found", f"No account has the email {email}.", fix="See the Team page for the accounts.")
    db.execute(accounts.update().where(accounts.c.id == account.id).values(password=None, operator=False))
    _sign_out_everywhere(db, account)


def _sign_out_everywhere(db: sa.Connection, account: Row) -> None:
    for table in (sessions, tokens, devices):
        db.execute(table.delete().where(table.c.account_id == account.id))
    db.execute(invitations.delete().where(invitations.c.email == account.email))
    quotas.forget(db, f"password {account.email}")


def check_password(call: Call, email: str, password: str) -> str:
    """Gives the id of the account. An unknown email takes as long as a wrong password, and gets the same answer."""
    call.throttle_login("login")
    key = f"password {(email := email_of(email))}"
    call.throttle(key, call.limits.wrong_passwords_per_hour, HOUR, "wrong passwords an hour")
    with call.reading() as db:
        account = account_of_email(db, email)
    try:
        with _HASHING:
            _HASHER.verify(account.password if account and account.password else _nobodys_password(), password)
    except argon2.exceptions.VerificationError:
        raise EvxError("login_failed", "The email or the password is wrong.") from None
    assert account
    with call.service.database.writing(key) as db:
        quotas.forget(db, key)
    return str(account.id)


@functools.cache
def _nobodys_password() -> str:
    return _HASHER.hash(new_secret())


def open_session(db: sa.Connection, account_id: str) -> str:
    secret, expires_at = new_secret(), time.time() + SESSION_SECONDS
    db.execute(sessions.insert().values(secret=hashed(secret), account_id=account_id, expires_at=expires_at))
    return secret


def close_session(db: sa.Connection, secret: str) -> None:
    db.execute(sessions.delete().where(sessions.c.secret == hashed(secret)))


def account_of_session(db: sa.Connection, secret: str) -> Row | None:
    live = sessions.c.secret == hashed(secret), sessions.c.expires_at > time.time(), accounts.c.password.is_not(None)
    return db.execute(sa.select(accounts).join(sessions).where(*live)).first()


def issue_token(db: sa.Connection, account_id: str, name: str, writes: bool, expires_at: float) -> tuple[Row, str]:
    secret = f"evx_{new_secret()}"
    fields = {"name": name, "writes": writes, "expires_at": expires_at, "created_at": time.time()}
    made = tokens.insert().values(id=str(uuid.uuid4()), account_id=account_id, secret=hashed(secret), **fields)
    return db.execute(made.returning(tokens)).one(), secret


_TOKEN = sa.select(tokens).where(tokens.c.secret == sa.bindparam("secret"))
_ACCOUNT = sa.select(accounts).where(accounts.c.id == sa.bindparam("id"), accounts.c.password.is_not(None))


def bearer_of(database: Database, secret: str) -> tuple[Row, Row]:
    """The account and the token."""
    with database.reading() as db:
        token = db.execute(_TOKEN, {"secret": hashed(secret)}).first()
        account = db.execute(_ACCOUNT, {"id": token.account_id}).first() if token else None
    if not token or not account:
        raise EvxError("token_invalid", "The token is unknown, or was revoked.", fix=_LOGIN)
    if token.expires_at <= (now := time.time()):
        raise EvxError("token_expired", "The token has expired.", fix=_LOGIN)
    if now - (token.last_used_at or 0) > HOUR:
        with database.writing() as db:
            db.execute(tokens.update().where(tokens.c.id == token.id).values(last_used_at=now))
    return account, token


def sweep(database: Database) -> None:
    """What expired is kept for a while, so that its holder is told that it did."""
    for table, grace in ((counters, HOUR), (sessions, 0), (invitations, 0), (devices, HOUR), (tokens, 90 * DAY)):
        with database.writing() as db:
            db.execute(table.delete().where(table.c.expires_at < time.time() - grace))
