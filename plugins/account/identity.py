"""Whose token it is, and whether it may save."""

import attrs

from evx.core.errors import EvxError
from evx.plugins.account import logins
from evx.plugins.account.client import Client


@attrs.frozen(kw_only=True)
class Terms:
    accepted: bool
    url: str


@attrs.frozen(kw_only=True)
class Token:
    id: str
    scopes: tuple[str, ...]
    expires_at: str | None = None


@attrs.frozen(kw_only=True)
class Account:
    id: str
    email: str
    terms: Terms
    token: Token


def account_of(client: Client) -> Account:
    return client.fitted(client.get("/account"), Account)


def writer(client: Client) -> Account:
    """The account, or an error if the service would refuse its writes."""
    account = account_of(client)
    if "write" not in account.token.scopes:
        message = f"The token for {client.origin} is read-only."
        fix = f"Put a token that may write in {logins.TOKEN}." if logins.environment_token() else None
        raise EvxError("scope_required", message, fix=fix or logins.login_command(client.origin))
    if not account.terms.accepted:
        message = f"{account.email} has not accepted the current terms of {client.origin}."
        fix = f"Accept them in your browser at {account.terms.url}."
        raise EvxError("terms_required", message, fix=fix, details={"termsUrl": account.terms.url})
    return account
