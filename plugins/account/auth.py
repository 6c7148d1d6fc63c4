"""`evx auth`."""

import contextlib
import platform
from pathlib import Path
from typing import Annotated, Any

import attrs
import typer

from evx.core.errors import EvxError
from evx.core.kit.output import print_text
from evx.plugins.account import logins
from evx.plugins.account.client import TIMEOUT_SECONDS, Client, RequestError, segment
from evx.plugins.account.commands import AlwaysJson, ApiOrigin, Timeout, connected, lister, show

ReadOnly = Annotated[bool, typer.Option("--read-only", help="The token can read, and change nothing.")]


@attrs.frozen(kw_only=True)
class _Issued:
    id: str
    access_token: logins.Bearer
    expires_at: str | None = None


def login(
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the page to open.")] = False,
    name: Annotated[str | None, typer.Option(help="The token's name. Default: this machine's.")] = None,
    read_only: ReadOnly = False,
    origin: ApiOrigin = None,
    timeout: Timeout = TIMEOUT_SECONDS,
    as_json: AlwaysJson = False,
) -> None:
    """Show a code, wait until you have approved it in a browser, and save the token."""
    from evx.plugins.account.device import sign_in

    logins.require_https(origin := logins.choose_origin(origin))
    logins.prepare(logins.config_home())
    name = name or f"evx on {platform.node()}"[:100]
    granted = sign_in(Client(origin, None, timeout), name, read_only=read_only, browser=not no_browser)
    logins.save(granted)
    if logins.environment_token():
        print_text(f"{logins.TOKEN} is set. It overrides this login until you unset it.", err=True)
    show(_status(Client(origin, granted.token, timeout), saved=True))


@connected()
def status(client: Client) -> object:
    """Ask the service whose token is in use, what it may do and when it expires."""
    return _status(client, saved=not logins.environment_token())


def logout(
    local: Annotated[bool, typer.Option("--local", help="Only delete the file. Its token stays valid.")] = False,
    origin: ApiOrigin = None,
    timeout: Timeout = TIMEOUT_SECONDS,
    as_json: AlwaysJson = False,
) -> None:
    """Revoke the saved token, then delete its file."""
    if logins.environment_token():
        message = f"{logins.TOKEN} is set, and logout would end this machine's saved login, which is another."
        fix = f"Unset {logins.TOKEN} to log out. To revoke that token instead: evx api DELETE /auth/token"
        raise EvxError("environment_token_set", message, fix=fix)
    path = logins.file_for(origin := logins.choose_origin(origin))
    found = path.exists()
    if found and not local:
        try:
            Client(origin, logins.read(path).token, timeout).send("DELETE", "/auth/token")
        except RequestError as error:
            if error.code not in ("token_invalid", "token_expired"):  # Those are dead already.
                error.message += " The login is still saved."
                error.fix = "Try again. `evx auth logout --local` deletes it and leaves its token valid."
                raise
    path.unlink(missing_ok=True)
    show({"authenticated": False, "apiOrigin": origin, "removed": found, "revoked": found and not local})


list_tokens = lister("/auth/tokens", "List the live tokens")


@connected()
def create(
    client: Client,
    name: Annotated[str, typer.Option(help="What the token is for.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="An absolute path: the other EVX_CONFIG_HOME.")],
    read_only: ReadOnly = False,
    expires_in_days: Annotated[int | None, typer.Option(min=1, max=365, help="Default: 90.")] = None,
) -> object:
    """Make a token for another environment, and save it in a private folder of its own."""
    if not output.is_absolute():
        raise EvxError("usage", f"--output must be an absolute path, such as {output.absolute()}.")
    _refuse_taken(output)
    logins.prepare(output)
    wanted: dict[str, Any] = {"name": name, "readOnly": read_only}
    made = client.send("POST", "/auth/tokens", wanted | ({"expiresInDays": expires_in_days} if expires_in_days else {}))
    issued = client.fitted(made, _Issued)
    try:
        _refuse_taken(output)
        logins.save(logins.Login(origin=client.origin, token=issued.access_token, expires_at=issued.expires_at), output)
    except BaseException:
        with contextlib.suppress(EvxError):  # Nobody holds the token, so it should not stay alive.
            client.send("DELETE", f"/auth/tokens/{segment(issued.id)}")
        raise
    del made["accessToken"]
    return {**made, "apiOrigin": client.origin, "configHome": str(output)}


@connected()
def revoke(client: Client, token_id: Annotated[str, typer.Argument(help="From `evx auth tokens`.")]) -> object:
    """End a token at once."""
    return client.send("DELETE", f"/auth/tokens/{segment(token_id)}")


def _status(client: Client, *, saved: bool) -> dict[str, object]:
    source = {"source": "saved", "file": str(logins.file_for(client.origin))} if saved else {"source": "environment"}
    return {"authenticated": True, "apiOrigin": client.origin, **source, "account": client.get("/account")}


def _refuse_taken(folder: Path) -> None:
    own = folder.resolve() == logins.config_home().resolve()
    if own or logins.files(folder):
        message = f"{folder} {'is where your own login is kept' if own else 'already holds a credential'}."
        raise EvxError("output_exists", message, fix="Name a new folder.")
