"""What a product offers on one surface, in the same terms for an API, an MCP server and a CLI."""

from collections.abc import Mapping
from typing import Any, Literal

import attrs

Schema = dict[str, Any]  # JSON Schema. Each `$ref` is a key of the interface's `definitions`.
Kind = Literal["openapi", "graphql", "mcp", "cli"]


@attrs.frozen(kw_only=True)
class Parameter:
    name: str
    place: str  # path, query, header, cookie, argument or flag.
    required: bool = False
    description: str = ""
    schema: Schema = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class Body:
    media: str
    schema: Schema


@attrs.frozen(kw_only=True)
class Response:
    status: str  # Empty where there is only one kind of reply.
    description: str = ""
    schema: Schema | None = None


@attrs.frozen(kw_only=True)
class Operation:
    """Its fields and those of its parts are single words, so a fast encoder needs no respelling."""

    method: str  # An HTTP method, or query, mutation, subscription, tool, command or group (of commands).
    path: str  # The URL's path, the name of the field or tool, or the command's words.
    name: str = ""  # The description's own id for it.
    summary: str = ""
    description: str = ""
    writes: bool | None = None  # None when the description does not say.
    deprecated: bool = False
    parameters: tuple[Parameter, ...] = ()
    body: Body | None = None
    responses: tuple[Response, ...] = ()
    security: tuple[str, ...] | None = None  # Names of schemes. Empty when declared public, None when nothing is said.
    server: str = ""  # Where it differs from the interface's.
    broken: tuple[str, ...] = ()  # Parts of its description that could not be had.

    @property
    def id(self) -> str:
        return f"{self.method} {self.path}"


@attrs.frozen(kw_only=True)
class Scheme:
    """One way to authenticate."""

    name: str
    type: str  # bearer, basic, oauth, api-key, or the description's own word.
    place: str = "header"
    key: str = "Authorization"  # The name of the header, query parameter or cookie.
    description: str = ""


@attrs.frozen(kw_only=True)
class Interface:
    schema: Literal["evx.interface/v1"] = "evx.interface/v1"
    kind: Kind
    source: str
    title: str = ""
    base_url: str = ""  # Only a path, when the description names no host.
    docs_url: str = ""
    schemes: tuple[Scheme, ...] = ()
    gaps: tuple[str, ...] = ()  # What was not read, and why.
    operations: tuple[Operation, ...]
    definitions: dict[str, Any] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class Source:
    """Where a description is: in a file, at a URL, or to be asked of a program."""

    kind: Kind
    location: str = ""
    argv: tuple[str, ...] = ()
    env: Mapping[str, str] = attrs.field(factory=dict, repr=False)  # For the program, beyond a minimal environment.
    headers: Mapping[str, str] = attrs.field(factory=dict, repr=False)  # For the location's own origin.
    hosts: tuple[str, ...] = ()  # Other hosts from which references may be fetched.
    offline: bool = False
    timeout: float = 60

    @property
    def surface(self) -> str:
        return "api" if self.kind in ("openapi", "graphql") else self.kind
