"""The device flow of RFC 8628: show a code, and wait until a browser has approved it."""

import datetime
import threading
import time
import webbrowser
from typing import Annotated

import attrs

from evx.core.codec import Codec, Range
from evx.core.errors import EvxError
from evx.core.kit import urls
from evx.core.kit.output import print_text
from evx.plugins.account import logins
from evx.plugins.account.client import Client, RequestError

_OAUTH = Codec(strict=False, spell=str)
_CLIENT = {"client_id": "evx"}
_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
_SLOWER_SECONDS = 5


@attrs.frozen(kw_only=True)
class _Request:
    device_code: str
    user_code: str
    verification_uri: str
    expires_in: Annotated[float, Range(0, 86_400)]
    interval: Annotated[float, Range(0, 600)] = 5


@attrs.frozen(kw_only=True)
class _Grant:
    access_token: logins.Bearer
    expires_in: Annotated[float, Range(0, 10**10)] | None = None


def sign_in(client: Client, name: str, *, read_only: bool, browser: bool) -> logins.Login:
    form = _CLIENT | {"scope": "read" if read_only else "read write", "name": name}
    request = client.fitted(client.send("POST", "/auth/device", form=form), _Request, _OAUTH)
    page = request.verification_uri
    if not page.startswith(f"{client.origin}/"):
        message = f"{client.origin} asks for approval on another origin, {urls.origin(page) or 'which is malformed'}."
        raise EvxError("origin_mismatch", message, fix="Sign in with the origin that `evx serve` printed.")
    print_text(f"Open {page} and enter the code {request.user_code}", err=True)
    print_text("Check the account shown there, then approve. Waiting...", err=True)
    if browser:  # Some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=(page,), daemon=True).start()
    grant, end = _approved(client, request), None
    if grant.expires_in is not None:
        moment = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=grant.expires_in)
        end = moment.isoformat(timespec="seconds")
    return logins.Login(origin=client.origin, token=grant.access_token, expires_at=end)


def _approved(client: Client, request: _Request) -> _Grant:
    form = _CLIENT | {"grant_type": _GRANT, "device_code": request.device_code}
    again, deadline = logins.login_command(client.origin), time.monotonic() + request.expires_in
    pause = interval = max(request.interval, 0.1)
    while time.monotonic() + pause < deadline:
        time.sleep(pause)
        try:
            return client.fitted(client.send("POST", "/auth/device/token", form=form), _Grant, _OAUTH)
        except RequestError as error:
            if error.code == "access_denied":
                raise EvxError(error.code, "Access was denied in the browser.", fix=again) from None
            if error.code == "expired_token":
                break
            if error.code not in ("authorization_pending", "slow_down", "rate_limited"):
                raise
            interval += _SLOWER_SECONDS * (error.code == "slow_down")
            asked = error.details.get("retryAfterSeconds")
            pause = max(interval, asked if isinstance(asked, int | float) else 0)
    raise EvxError("device_code_expired", "The code expired before it was approved.", fix=again)
