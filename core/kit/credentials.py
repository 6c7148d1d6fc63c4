"""A pack's credentials, which are read from the environment and never stored."""

import base64
import math
import os
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from evx.core.errors import EvxError
from evx.core.kit.driver import on_driver
from evx.core.kit.pack import Auth, Refreshable, SurfaceAuth, TargetPack
from evx.core.kit.redaction import Redaction
from evx.core.kit.templates import Values

_lock = threading.Lock()
_granted: dict[tuple[str, str], tuple[str, float, str]] = {}  # Access token, its end, and the newest refresh token.
_issued: set[str] = set()


def first_set(names: Iterable[str | None]) -> str | None:
    return next((value for name in names if name and (value := os.environ.get(name, "").strip())), None)


def token(auth: Auth | None, *, verifying: bool = False, refused: str | None = None) -> str | None:
    """`refused` is a token that the product has just turned down, which a refresh replaces."""
    if auth is None or auth.type == "none":
        return None
    if verifying and (own := first_set([auth.verify_env, *auth.verify_env_aliases])):
        return own
    if first_set([auth.refresh_token_env]):
        return _access_token(auth, refused)
    return first_set([auth.env, *auth.env_aliases]) or _missing(auth.refresh_token_env or auth.env or "auth.env")


def surface_token(auth: SurfaceAuth, inherited: Auth | None) -> str | None:
    if auth.kind == "oauth_app":
        return _access_token(auth, None)
    if auth.kind == "token":
        return first_set([auth.token_env, *auth.token_env_aliases]) or _missing(auth.token_env or "")
    return token(inherited)


def headers(auth: Auth, secret: str) -> dict[str, str]:
    if auth.type == "basic":
        pair = f"{Values().words(auth.username)}:{secret}" if auth.username else secret + ":" * (":" not in secret)
        secret = base64.b64encode(pair.encode()).decode()
        _issued.add(secret)
    prefix = auth.prefix or {"api-key": "", "basic": "Basic"}.get(auth.type, "Bearer")
    return {auth.header or "Authorization": f"{prefix.strip()} {secret}".strip()}


def secret_names(pack: TargetPack) -> tuple[str, ...]:
    """The variables whose values must not leave a record."""
    auth, names = pack.auth or Auth(), [each.connection_string_env for each in (pack.sql_conn, pack.mongo_conn) if each]
    found = [*names, auth.env, *auth.env_aliases, auth.verify_env, *auth.verify_env_aliases]
    found += [auth.client_secret_env, auth.refresh_token_env]
    for each in (way.auth for way in pack.surfaces.declared.values()):
        found += [each.token_env, *each.token_env_aliases, each.client_secret_env, each.refresh_token_env]
    return tuple(dict.fromkeys(name for name in found if name))


def issued() -> set[str]:
    """Tokens that evx derived from the environment's, which redactors could not know otherwise."""
    return set(_issued)


def redaction(pack: TargetPack, run: Path | None = None) -> Redaction:
    """For whatever quotes the product or an agent."""
    if run and (run / "run.json").is_file():
        return Redaction.of(run)
    return Redaction(value for name in secret_names(pack) if (value := first_set([name])))


def _missing(name: str) -> str:
    raise EvxError("credential_missing", f"{name} is not set.", fix=f"Set {name} in .env, or export it.")


@on_driver
def _access_token(app: Refreshable, refused: str | None) -> str:
    """A refresh token may work only once, so one process spends it for all workers."""
    first = first_set([app.refresh_token_env]) or _missing(app.refresh_token_env or "refresh_token_env")
    url = Values().words(app.token_url or "")
    with _lock:
        access, end, refresh = _granted.get((url, first), ("", 0, first))
        if access == refused or time.monotonic() >= end:
            access, _, refresh = _granted[url, first] = _exchange(app, url, refresh)
            _issued.update((access, refresh))
        return access


def _exchange(app: Refreshable, url: str, refresh: str) -> tuple[str, float, str]:
    from evx.core.kit import http

    form = {"grant_type": "refresh_token", "refresh_token": refresh}
    form["client_id"] = first_set([app.client_id_env]) or _missing(app.client_id_env or "client_id_env")
    if secret := first_set([app.client_secret_env]):
        form["client_secret"] = secret
    try:
        with http.client() as client:
            reply = client.post(url, data=form, headers={"Accept": "application/json"})
        grant = reply.json() if reply.is_success else {}
        life = float(grant.get("expires_in") or math.inf)
        # Renewed at half its life, so that one handed to an agent lasts for the trial.
        return str(grant["access_token"]), time.monotonic() + life / 2, str(grant.get("refresh_token") or refresh)
    except http.FAILURES as error:
        cause = http.reason(error)
    except (ValueError, KeyError, AttributeError, TypeError):
        cause = f"it answered {reply.status_code}"
    fix = f"Check token_url and {app.refresh_token_env}."
    raise EvxError("oauth_failed", f"{url} gave no access token: {cause}.", fix=fix)
