"""Logging in from a terminal: OAuth's device grant (RFC 8628), with Authlib as the authorization server."""

import re
import time
from typing import Annotated, Any

import fastapi
import pydantic
import sqlalchemy as sa
from authlib.oauth2 import rfc6749, rfc8628
from authlib.oauth2.rfc6749.requests import BasicOAuth2Payload

from evx.core.errors import EvxError
from evx.plugins.service import identity
from evx.plugins.service.api.accounts import require_room_for_token
from evx.plugins.service.api.models import Label, about
from evx.plugins.service.api.routing import Caller, operation
from evx.plugins.service.calls import Call, Row
from evx.plugins.service.quotas import DAY
from evx.plugins.service.tables import devices

CLIENT = "evx"
_INTERVAL = 1
_SCOPES = ("read", "write")
_Word = Annotated[str, pydantic.StringConstraints(pattern=r"^[\w :.-]{0,200}$"), pydantic.AfterValidator(str.strip)]


class DeviceRequest(pydantic.BaseModel):
    client_id: _Word = about("Always evx.", example=CLIENT)
    scope: _Word = about("Either read, or read write.", "read write")
    name: Label = about("The name of the token, such as that of the host.", "Command line")


class DeviceCodes(pydantic.BaseModel):
    device_code: str
    user_code: str
    verification_uri: str
    verification_uri_complete: str
    expires_in: int
    interval: int


class Poll(pydantic.BaseModel):
    client_id: _Word = about("Always evx.", example=CLIENT)
    grant_type: Annotated[str, pydantic.Field(pattern="^[ !#-\\[\\]-~]{0,200}$")] = about(
        "Always that of the device grant.", example=rfc8628.DEVICE_CODE_GRANT_TYPE
    )
    device_code: _Word = about("The device_code that began this login.")


class Grant(pydantic.BaseModel):
    access_token: str
    token_type: str
    expires_in: int
    scope: str


class OAuthRefusal(Exception):
    """An error that is answered in OAuth's shape. Its arguments are the status and the body."""


@operation("POST /auth/device", "public", "The codes of the login, and where to approve it.", form=True)
def begin_login(call: Caller, form: Annotated[DeviceRequest, fastapi.Form()]) -> DeviceCodes:
    """Begin a login from a device.

    Show user_code and verification_uri to the user, then poll for the token.
    """
    call.throttle_login("device")
    with call.service.database.writing() as db:
        reply = _Server(call, db, form).create_endpoint_response(_Endpoint.ENDPOINT_NAME)
    return DeviceCodes(**_accepted(reply))


@operation("POST /auth/device/token", "public", "The token. It is given once.", form=True)
def poll_login(call: Caller, form: Annotated[Poll, fastapi.Form()]) -> Grant:
    """Exchange a device code for a token.

    Until the user has decided, it answers 400 with authorization_pending, or slow_down if asked too often.
    """
    with call.service.database.writing(form.device_code) as db:
        reply = _Server(call, db, form).create_token_response()
    return Grant(**_accepted(reply))


def waiting_device(call: Call, typed: str) -> Row:
    """The login that a user's code stands for, in whatever case and spacing it was typed."""
    call.throttle_login("code")
    letters = re.sub("[^A-Z]", "", typed.upper())
    waiting = devices.c.approved.is_(None), devices.c.expires_at > time.time()
    with call.reading() as db:
        row = db.execute(
            sa.select(devices).where(devices.c.user_code == f"{letters[:4]}-{letters[4:]}", *waiting)
        ).first()
    if not row:
        raise EvxError("not_found", "No login is waiting with that code.", fix="Check it, or run evx auth login again.")
    return row


def decide(call: Call, typed: str, approved: bool) -> None:
    undecided = devices.c.secret == waiting_device(call, typed).secret, devices.c.approved.is_(None)
    with call.writing() as db:
        if approved:
            require_room_for_token(call, db)
        if not db.execute(
            devices.update().where(*undecided).values(account_id=call.member.id, approved=approved)
        ).rowcount:
            raise EvxError("conflict", "That login was decided meanwhile.")


def _accepted(reply: Any) -> Any:
    status, body = reply
    if status != 200:
        raise OAuthRefusal(status, body)
    return body


class _Client(rfc6749.ClientMixin):
    """The command line, which is a public client."""

    def get_client_id(self) -> str:
        return CLIENT

    def get_allowed_scope(self, scope: str | None) -> str:
        return "read" if set((scope or "").split()) == {"read"} else " ".join(_SCOPES)

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        return method == "none"

    def check_grant_type(self, grant_type: str) -> bool:
        return grant_type == rfc8628.DEVICE_CODE_GRANT_TYPE


class _Server(rfc6749.AuthorizationServer[Any, Any, Any]):
    """For one request, within its transaction."""

    def __init__(self, call: Call, db: sa.Connection, form: pydantic.BaseModel) -> None:
        super().__init__(_SCOPES)
        self.call, self.db, self.form = call, db, form.model_dump()
        self.register_endpoint(_Endpoint)  # type: ignore[arg-type]
        self.register_grant(_Grant)

    def query_client(self, client_id: str) -> _Client | None:
        return _Client() if client_id == CLIENT else None

    def create_oauth2_request(self, request: Any) -> rfc6749.OAuth2Request[Any, Any]:
        made = rfc6749.OAuth2Request[Any, Any]("POST", self.call.url("/"))
        made.payload = BasicOAuth2Payload(self.form)
        return made

    def handle_response(self, status: int | None, body: Any, headers: Any) -> Any:
        return status, body

    def send_signal(self, name: str, *args: Any, **kwargs: Any) -> None:
        pass

    def generate_token(self, *_: Any, request: Any = None, **__: Any) -> dict[str, Any]:
        device, seconds = request.credential, identity.TOKEN_DAYS * DAY
        writes, expires_at = "write" in device["scope"], time.time() + seconds
        _row, secret = identity.issue_token(self.db, request.user, device["name"], writes, expires_at)
        return {"access_token": secret, "token_type": "Bearer", "expires_in": seconds, "scope": device["scope"]}

    def save_token(self, token: dict[str, Any], request: Any) -> None:
        """`generate_token` has kept its hash."""


class _Endpoint(rfc8628.DeviceAuthorizationEndpoint[Any, Any]):
    CLIENT_AUTH_METHODS = ["none"]  # noqa: RUF012
    EXPIRES_IN = 600
    INTERVAL = _INTERVAL
    server: _Server

    def get_verification_uri(self) -> str:
        return self.server.call.url("/device")

    def save_device_credential(self, client_id: str, scope: str | None, data: dict[str, Any]) -> None:
        fields = {"name": self.server.form["name"], "scope": scope, "address": self.server.call.address}
        fields |= {"secret": identity.hashed(data["device_code"]), "user_code": data["user_code"]}
        self.server.db.execute(devices.insert().values(expires_at=time.time() + self.EXPIRES_IN, polled_at=0, **fields))


class _Grant(rfc8628.DeviceCodeGrant[Any, Any, rfc8628.DeviceCredentialDict]):
    TOKEN_ENDPOINT_AUTH_METHODS = ["none"]  # noqa: RUF012
    server: _Server

    def query_device_credential(self, device_code: str) -> rfc8628.DeviceCredentialDict | None:
        self._own = devices.c.secret == identity.hashed(device_code)
        self._device = self.server.db.execute(sa.select(devices).where(self._own)).first()
        return rfc8628.DeviceCredentialDict(self._device._asdict(), client_id=CLIENT) if self._device else None

    def query_user_grant(self, user_code: str) -> tuple[str, bool] | None:
        return (self._device.account_id, self._device.approved) if self._device and self._device.account_id else None

    def should_slow_down(self, credential: rfc8628.DeviceCredentialDict) -> bool:
        self.server.db.execute(devices.update().where(self._own).values(polled_at=time.time()))
        return bool(time.time() - credential["polled_at"] < _INTERVAL / 2)

    def delete_device_credential(self, credential: rfc8628.DeviceCredentialDict) -> None:
        self.server.db.execute(devices.delete().where(self._own))
