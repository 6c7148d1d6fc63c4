"""Which service to talk to, and with which token. Every run imports this, so it loads nothing heavy."""

import datetime
import hashlib
import json
import os
import re
from pathlib import Path
from typing import Annotated, Literal

import attrs

from evx.core.codec import STORED, Pattern, to_line
from evx.core.documents import require_schema
from evx.core.errors import EvxError
from evx.core.kit import urls
from evx.core.store import replacing

TOKEN = "EVX_TOKEN"
ORIGIN = "EVX_API_ORIGIN"
_FILES = "login-*.json"
_BEARER = r"[\x21-\x7e]+"
Bearer = Annotated[str, Pattern(_BEARER, "a token")]
_NAME_IT = f"Pass --api-origin https://HOST:PORT, or set {ORIGIN}. `evx serve` starts a service and prints its origin."


@attrs.frozen(kw_only=True)
class Login:
    schema: Literal["evx.login/v1"] = "evx.login/v1"
    origin: str
    token: Bearer = attrs.field(repr=False)
    expires_at: str | None = None

    @property
    def expired(self) -> bool:
        return bool(self.expires_at and _moment(self.expires_at) <= datetime.datetime.now(datetime.UTC))


def config_home() -> Path:
    if own := os.environ.get("EVX_CONFIG_HOME"):
        if not os.path.isabs(own):
            raise EvxError("config_invalid", f'EVX_CONFIG_HOME is "{own}".', fix="Set it to an absolute path.")
        return Path(own)
    shared = os.environ.get("XDG_CONFIG_HOME", "")
    return Path(shared if os.path.isabs(shared) else os.path.expanduser("~/.config"), "evx")


def environment_token() -> str:
    return os.environ.get(TOKEN, "").strip()


def files(folder: Path | None = None) -> list[Path]:
    return sorted((folder or config_home()).glob(_FILES))


def file_for(origin: str, folder: Path | None = None) -> Path:
    return (folder or config_home()) / _FILES.replace("*", hashlib.sha256(origin.encode()).hexdigest()[:24])


def signed_in(named: str | None) -> bool:
    """Whether there is a credential to try. It may still turn out to be expired, damaged or bound elsewhere."""
    if environment_token():
        return True
    if not files():
        return False
    origin = _named(named)
    return not origin or file_for(origin).exists()


def choose_origin(named: str | None) -> str:
    """The flag, else the variable, else that of the only saved login."""
    if origin := _named(named):
        return origin
    if environment_token():
        raise _unbound()
    saved = sorted(read(path).origin for path in files())
    if len(saved) == 1:
        return saved[0]
    if saved:
        message = f"There are logins for {' and '.join(saved)}, and none was chosen."
        raise EvxError("origin_required", message, fix=f"Name one with --api-origin, or in {ORIGIN}.")
    raise EvxError("origin_required", "No service was named, and evx has no default one.", fix=_NAME_IT)


def credential(origin: str) -> Login | None:
    """What may be sent to this origin. The environment's token overrides a saved one."""
    if not (token := environment_token()):
        login = saved(origin)
        if login and login.expired:
            message = f"The login for {origin} expired at {login.expires_at}."
            raise EvxError("login_expired", message, fix=login_command(origin))
        return login
    if not (bound := _named(None)):
        raise _unbound()
    if bound != origin:
        message = f"{TOKEN} is bound to {bound}, and is never sent to {origin}."
        raise EvxError("origin_mismatch", message, fix=f"Leave out --api-origin, or unset {TOKEN}.")
    if not re.fullmatch(_BEARER, token):
        raise EvxError(
            "token_invalid", f"{TOKEN} holds characters that no token has.", fix="Set it to the token alone."
        )
    return Login(origin=origin, token=token)


def saved(origin: str) -> Login | None:
    path = file_for(origin)
    if not path.exists():
        return None
    if os.name == "posix" and path.stat().st_mode & 0o077:
        raise EvxError("login_exposed", f"Other users have access to {path}.", fix=["chmod", "600", str(path)])
    return read(path)


def read(path: Path) -> Login:
    try:
        data = json.loads(path.read_bytes())
        require_schema(data, Login, str(path))
        login = STORED.typed(data, Login)
        if login.expires_at:
            _moment(login.expires_at)
        if file_for(login.origin, path.parent) != path:
            raise ValueError
    except (ValueError, RecursionError):  # Their messages could quote the token.
        message = f"{path} is damaged, or was made for another origin."
        raise EvxError("login_damaged", message, fix="Delete it, then run `evx auth login`.") from None
    return login


def prepare(folder: Path) -> None:
    """Make the folder private. One that holds other things too is not evx's to lock."""
    if not folder.is_absolute():
        raise EvxError("config_invalid", "This user has no home folder.", fix="Set EVX_CONFIG_HOME.")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if os.name == "posix" and folder.stat().st_mode & 0o077:
        if folder.name != "evx" and set(folder.iterdir()) - set(files(folder)):
            message = f"{folder} is open to other users and holds other files."
            raise EvxError("config_invalid", message, fix="Name a new folder for evx's credentials.")
        folder.chmod(0o700)


def save(login: Login, folder: Path | None = None) -> Path:
    prepare(folder or config_home())
    with replacing(path := file_for(login.origin, folder), sync_name=os.name == "posix") as file:
        file.write(to_line(login))
    return path


def login_command(origin: str) -> list[str]:
    return ["evx", "auth", "login", "--api-origin", origin]


def require_https(origin: str) -> None:
    if not origin.startswith("https://"):
        message = f"{origin} is not HTTPS. Credentials and signing in always need it, on this machine too."
        raise EvxError("https_required", message, fix="Use the https:// origin that `evx serve` prints.")


def _named(flag: str | None) -> str | None:
    text, source = (os.environ.get(ORIGIN) or None, ORIGIN) if flag is None else (flag, "--api-origin")
    if text is None:
        return None
    origin = urls.origin(text := text.strip())
    if not urls.is_url(origin) or not re.fullmatch(r"\w+://[^/@?#\\\s]+/?", text):
        message = f"{source} is not an origin: a scheme, a host and a port, without user, path or query."
        raise EvxError("origin_invalid", message, fix="Write it like https://evx.example.com:8443.")
    if not urls.is_local(origin):
        require_https(origin)
    return origin


def _unbound() -> EvxError:
    message = f"{TOKEN} is set, but {ORIGIN} does not say which service it belongs to."
    return EvxError("origin_required", message, fix=f"Set {ORIGIN} too, or unset {TOKEN}.")


def _moment(text: str) -> datetime.datetime:
    return datetime.datetime.fromisoformat(text).astimezone(datetime.UTC)
