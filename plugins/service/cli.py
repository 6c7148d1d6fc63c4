"""`evx serve`."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer

from evx.core.errors import EvxError, extra_missing
from evx.core.kit import urls
from evx.core.kit.files import save
from evx.core.kit.output import JsonFlag, respond
from evx.core.text import decoded
from evx.plugins.service.settings import TERMS, Settings, limits_from, networks_from

if TYPE_CHECKING:
    from evx.plugins.service.certificates import Certificate
    from evx.plugins.service.database import Database

serve = typer.Typer(add_completion=False, rich_markup_mode=None)
Data = Annotated[
    Path | None,
    typer.Option(envvar="EVX_SERVICE_DATA", help="The service's private folder. Default: ~/.local/share/evx/service."),
]
Url = Annotated[
    str | None,
    typer.Option("--database", envvar="EVX_DATABASE_URL", metavar="URL", help="Default: SQLite, in the data folder."),
]
_LIBRARIES = ("alembic", "argon2", "authlib", "fastapi", "psycopg", "python_multipart", "sqlalchemy", "uvicorn")
_EVERY_ADDRESS = ("0.0.0.0", "::", "")


@serve.callback(invoke_without_command=True)
def start(
    context: typer.Context,
    data: Data = None,
    database: Url = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8443,
    origin: Annotated[str | None, typer.Option(metavar="URL", help="The https URL at which users reach it.")] = None,
    cert: Annotated[Path | None, typer.Option(help="Your certificate chain, in PEM. Default: one of its own.")] = None,
    key: Annotated[Path | None, typer.Option(help="The key of --cert, unless that file holds it.")] = None,
    workers: Annotated[int, typer.Option(min=1, max=64, help="Processes that serve.")] = 1,
    allow_network: Annotated[
        list[str] | None, typer.Option(metavar="CIDR", help="A private range that audits may reach.")
    ] = None,
    trusted_proxy: Annotated[
        list[str] | None, typer.Option(metavar="ADDRESS", help="A proxy whose X-Forwarded-For is believed.")
    ] = None,
    limit: Annotated[list[str] | None, typer.Option(metavar="NAME=N", help="Such as auditsPerDay=500.")] = None,
    terms: Annotated[Path | None, typer.Option(help="A text file of terms for accounts to accept.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Run the account service over HTTPS: saved evidence, website audits and their web app."""
    if missing := [name for name in _LIBRARIES if not importlib.util.find_spec(name)]:
        raise extra_missing("server", f"evx serve needs {', '.join(missing)}.")
    if context.invoked_subcommand:
        context.obj = data, database
        return
    if key and not cert:
        raise EvxError("usage", "--key needs --cert.")
    limits, networks, text = limits_from(limit or ()), networks_from(allow_network or ()), _terms(terms)
    origin = _origin(origin, host)
    from evx.plugins.service import certificates, identity, running

    if cert:
        running.check_certificate(cert, key)
    folder, listener = _folder(data), running.listen(host, port)
    origin = origin or urls.origin(f"https://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    with _opened(folder, database) as opened, opened.writing("accounts") as db:
        setup = None if identity.has_operator(db) else origin + identity.invite(db, "founder")
        own = None if cert else certificates.own_certificate(folder / "tls", urlsplit(origin).hostname or "")
    save(folder / "origin", origin.encode())
    _announce(origin, own, setup, opened.name, as_json)
    settings = Settings(origin=origin, database=_url(folder, database), networks=networks, limits=limits, terms=text)
    running.serve(settings, listener, own.server if own else cert or Path(), key, workers, trusted_proxy or [])


@serve.command()
def invite(
    context: typer.Context,
    email: Annotated[str | None, typer.Option(help="Whom it is for. If they have an account, it resets it.")] = None,
    operator: Annotated[bool, typer.Option("--operator", help="Make the account an operator's.")] = False,
    data: Data = None,
    database: Url = None,
    as_json: JsonFlag = False,
) -> None:
    """Print a link that makes one account, or sets a new password. It works once, for seven days."""
    from evx.plugins.service import identity

    origin, folder = _served(data or context.obj[0])
    with _opened(folder, database or context.obj[1], used=True) as opened, opened.writing() as db:
        url = origin + identity.invite(db, "operator" if operator else "member", email and identity.email_of(email))
    respond({"url": url}, f"Send this link, which works once, for seven days:\n  {url}", as_json)


@serve.command()
def disable(
    context: typer.Context,
    email: Annotated[str, typer.Argument(help="The email of the account.")],
    data: Data = None,
    database: Url = None,
    as_json: JsonFlag = False,
) -> None:
    """Shut an account out, and revoke its tokens. Its data stays, and an invitation lets it in again."""
    from evx.plugins.service import identity

    _, folder = _served(data or context.obj[0])
    with _opened(folder, database or context.obj[1], used=True) as opened, opened.writing("accounts") as db:
        identity.disable(db, email := identity.email_of(email))
    respond({"email": email, "disabled": True}, f"{email} is shut out, and its tokens are revoked.", as_json)


def _announce(origin: str, own: Certificate | None, setup: str | None, database: str, as_json: bool) -> None:
    parts = [f"evx serves {origin}\nDatabase: {database}"]
    if own:
        parts.append(
            "It has a certificate of its own. To trust it in a shell:\n"
            f"  export SSL_CERT_FILE={shlex.quote(str(own.bundle))}\n"
            f"In a browser, import this file as an authority:\n  {own.authority}"
        )
    if setup:
        parts.append(f"Make the operator's account at this link, which works once:\n  {setup}")
    parts.append(f"Log in from a terminal:\n  evx auth login --api-origin {origin}")
    document = {"origin": origin, "caFile": own and str(own.bundle), "authorityFile": own and str(own.authority)}
    respond(document | {"setupUrl": setup, "database": database}, "\n\n".join(parts), as_json)
    sys.stdout.flush()


def _origin(named: str | None, host: str) -> str | None:
    if named is None and host in _EVERY_ADDRESS:
        raise EvxError("usage", f"--host {host} needs --origin, the URL at which users reach the service.")
    if named is not None and not (
        urls.origin(named).startswith("https://") and named.isascii() and named.rstrip("/").count("/") == 2
    ):
        raise EvxError("usage", "--origin is https://HOST or https://HOST:PORT, in ASCII and with no path.")
    return named and urls.origin(named)


def _terms(path: Path | None) -> str:
    content = path.read_bytes() if path else TERMS.encode()
    try:
        text = decoded(content)
    except UnicodeError:
        text = ""
    if not text.strip():
        raise EvxError("usage", f"{path} is empty, or is not text in UTF-8.")
    return "\n".join(text.strip().splitlines())


def _location(named: Path | None) -> Path:
    return (named or Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "evx/service").absolute()


def _folder(named: Path | None) -> Path:
    os.umask(0o077)  # Also for the files that SQLite makes.
    (folder := _location(named)).mkdir(parents=True, exist_ok=True)
    return folder


def _served(named: Path | None) -> tuple[str, Path]:
    """The origin at which the service last ran, and its folder."""
    if not (file := _location(named) / "origin").is_file():
        fix = "Give the --data and --database that evx serve has."
        raise EvxError("service_missing", f"No service has run from {file.parent}.", fix=fix)
    return file.read_text(), file.parent


def _url(folder: Path, named: str | None) -> str:
    import sqlalchemy

    return named or sqlalchemy.URL.create("sqlite", database=str(folder / "service.db")).render_as_string()


@contextlib.contextmanager
def _opened(folder: Path, url: str | None, *, used: bool = False) -> Iterator[Database]:
    from evx.plugins.service.database import Database

    if used and not url and not (folder / "service.db").exists():
        raise EvxError("service_missing", f"{folder} holds no database.", fix="Give the --database that evx serve has.")
    database = Database(_url(folder, url))
    try:
        database.migrate()
        yield database
    finally:
        database.engine.dispose()
