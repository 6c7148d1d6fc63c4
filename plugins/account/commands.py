"""What the account commands share: their flags, their output, and errors that say how to go on."""

import contextlib
import functools
import inspect
import json
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from evx.core.codec import STORED, to_document
from evx.core.documents import refuse_existing
from evx.core.errors import Cancelled, EvxError
from evx.plugins.account.client import TIMEOUT_SECONDS, Access, Client

_LASTING = (400, 404, 409, 413, 422)  # The same request would be refused again.


def _seconds(typed: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(typed)) <= 86_400:
            return seconds
    raise typer.BadParameter(f'"{typed}" is not a number of seconds above 0 and up to 86,400.')


ApiOrigin = Annotated[
    str | None,
    typer.Option("--api-origin", metavar="URL", help="The service. Default: EVX_API_ORIGIN, or your only login's."),
]
Timeout = Annotated[
    float,
    typer.Option("--timeout", parser=_seconds, metavar="SECONDS", help="For each request to the account service."),
]
AlwaysJson = Annotated[bool, typer.Option("--json", help="The reply is always JSON. This makes errors JSON too.")]
Cursor = Annotated[str | None, typer.Option("--cursor", help="The nextCursor of the page before.")]
Limit = Annotated[int | None, typer.Option("--limit", min=1, max=100, help="Items on the page. Default: 50.")]
File = Annotated[str, typer.Option("--file", metavar="FILE", help="A JSON file, or - for standard input.")]


def show(document: object) -> None:
    """In ASCII, so that no text from the service can steer a terminal."""
    print(json.dumps(document, indent=2, default=STORED.plain))


def connected(access: Access = "required") -> Callable[[Callable[..., object]], Callable[..., None]]:
    """Makes a command of a function that takes a Client first. It adds the shared flags, and prints the result."""

    def decorate(function: Callable[..., object]) -> Callable[..., None]:
        def command(
            *, origin: ApiOrigin = None, timeout: Timeout = TIMEOUT_SECONDS, as_json: AlwaysJson = False, **own: Any
        ) -> None:
            show(function(Client.connect(origin, timeout, access), **own))

        parameters = [*inspect.signature(function).parameters.values()][1:]
        parameters += [*inspect.signature(command).parameters.values()][:-1]
        functools.update_wrapper(command, function)
        vars(command)["__signature__"] = inspect.Signature(parameters)
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate


def lister(path: str, help: str) -> Callable[..., None]:
    """The command that prints one page of a list."""

    def page(client: Client, cursor: Cursor = None, limit: Limit = None) -> object:
        return client.get(path, cursor=cursor, limit=limit)

    page.__doc__ = f"{help}, newest first, one page at a time."
    return connected()(page)


def downloaded(resource: dict[str, Any], key: str, output: Path) -> dict[str, Any]:
    """Moves the document under `key` from a reply into a new file."""
    from evx.core.kit.files import save

    refuse_existing(output)
    save(output, "".join(to_document(resource.pop(key))).encode())
    return {**resource, "output": str(output)}


def same_service(origin: str | None, timeout: float) -> list[str]:
    """The flags that make a retry reach the same service, whatever the environment then says."""
    return [
        *(["--api-origin", origin] if origin else []),
        *(["--timeout", f"{timeout:g}"] if timeout != TIMEOUT_SECONDS else []),
    ]


def retry(arguments: Sequence[str]) -> dict[str, object]:
    return {"retry": {"command": "evx", "args": list(arguments)}}


def delivery(error: EvxError) -> str:
    """The status of a save that this error ended."""
    return "unconfirmed" if isinstance(error, Cancelled) or error.details.get("delivery") == "unconfirmed" else "failed"


@contextlib.contextmanager
def cancellable() -> Iterator[None]:
    """Turns Ctrl-C into an error that can carry details."""
    try:
        yield
    except KeyboardInterrupt:
        raise Cancelled("cancelled", "Cancelled.") from None


@contextlib.contextmanager
def recovering(
    arguments: Callable[[], Sequence[str]],
    details: Callable[[EvxError], Mapping[str, object]],
    *,
    code: str | None = None,
    lead: str = "",
) -> Iterator[None]:
    """Gives a failure or a Ctrl-C in the block the command that goes on from it.

    With `code`, a failure's own code becomes `details.reason`.
    """
    try:
        with cancellable():
            yield
    except EvxError as error:
        command = shlex.join(["evx", *arguments()])
        first = error.fix if isinstance(error.fix, str) else error.fix and f"Run `{shlex.join(error.fix)}`."
        futile = first and error.details.get("status") in _LASTING
        raise type(error)(
            code if code and not isinstance(error, Cancelled) else error.code,
            f"{lead} {error.message}".strip(),
            fix=first if futile else f"{first} Then: {command}" if first else command,
            details={**error.details, "reason": error.code, **details(error), **retry(arguments())},
        ) from None
