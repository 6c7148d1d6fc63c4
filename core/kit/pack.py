"""The TargetPack: a product, the ways in to it, tasks, and how to read each outcome back."""

import enum
import hashlib
import json
from typing import Annotated, Any, Literal

import attrs

from evx.core.codec import Codec, Pattern, Range, camel
from evx.core.kit.judged import Judged

Variable = Annotated[str, Pattern("[A-Za-z_][A-Za-z0-9_]*", "the name of an environment variable, never its value")]
Name = Annotated[str, Pattern("[A-Za-z_][A-Za-z0-9_]*", "a name of letters, digits and underscores")]
Word = Annotated[str, Pattern(r"[^\x00\r\n]+", "one line that is not empty")]
Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
Dialect = Literal["postgres", "mysql", "sqlite"]


def _lowered(words: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(word.lower() for word in words)


class _Unset(enum.Enum):
    UNSET = enum.auto()


UNSET: Any = _Unset.UNSET  # A key that was left out, which differs from null.


@attrs.frozen(kw_only=True)
class Refreshable:
    """An OAuth application whose refresh token is exchanged for access tokens."""

    client_id_env: Variable | None = None
    client_secret_env: Variable | None = None
    refresh_token_env: Variable | None = None
    token_url: str | None = None


@attrs.frozen(kw_only=True)
class Auth(Refreshable):
    type: Literal["bearer", "oauth", "api-key", "basic", "none"] = "bearer"
    env: Annotated[str, Pattern("([A-Za-z_][A-Za-z0-9_]*)?", "the name of an environment variable")] = ""
    env_aliases: tuple[Variable, ...] = ()
    verify_env: Variable | None = None
    verify_env_aliases: tuple[Variable, ...] = ()
    header: Word | None = None
    extra_header: Word | None = None
    prefix: Word | None = None  # The word before the token, such as `token`.
    username: str | None = None  # For `basic`, whose password is then in `env`. May hold `${VARIABLE}`.


@attrs.frozen(kw_only=True)
class ScopeItem:
    name: str
    env: Variable
    required: bool = True
    instructions: str = ""
    url_pattern: str | None = None


@attrs.frozen(kw_only=True)
class SqlConnection:
    dialect: Dialect = "postgres"
    connection_string_env: Variable


@attrs.frozen(kw_only=True)
class Paging:
    """How to ask for the next page. A `Link` header is followed without being declared."""

    param: str  # A query parameter, a key of a POST body, or a GraphQL variable.
    style: Literal["cursor", "page", "offset"] = "cursor"
    cursor: str | None = None  # The field that holds the next cursor.
    more: str | None = None  # The field that says whether there is another page.


@attrs.frozen(kw_only=True)
class RateLimit:
    per_second: Annotated[float, Range(0.01)] | None = None
    concurrency: Annotated[int, Range(1, 64)] = 16
    retries: Annotated[int, Range(0, 10)] = 3


@attrs.frozen(kw_only=True)
class Connection:
    """All that evx needs in order to talk to the product."""

    api_style: Literal["rest", "graphql"] = "rest"
    base_url: str = ""
    headers: dict[str, str] = attrs.Factory(dict)
    auth: Auth | None = None
    request_envelope: str | None = None
    response_envelope: str | None = None
    field_select_param: str | None = None
    sandbox_scope: tuple[ScopeItem, ...] = ()
    sql_conn: SqlConnection | None = None
    paging: Paging | None = None
    rate_limit: RateLimit = RateLimit()


@attrs.frozen(kw_only=True)
class Listing:
    """A list to walk, page by page. Only items that carry the namespace are used."""

    path: str | None = None
    query: str | None = None
    method: Literal["GET", "POST"] = "GET"
    json: Any = None
    field: str = "$"
    paging: Paging | None = None


@attrs.frozen(kw_only=True)
class Step:
    """One request that evx itself makes. It has a `path`, a GraphQL `query` or `sql`."""

    description: str = ""
    method: Method | None = None  # Default: POST with a body, else GET.
    path: str | None = None
    json: Any = None
    form: dict[str, Any] | None = None
    query: str | None = None
    variables: dict[str, Any] | None = None
    sql: str | None = None
    expect: dict[str, Any] = attrs.Factory(dict)  # Fields of the reply, and the values that they must have.
    capture: dict[Name, str] = attrs.Factory(dict)  # Placeholders, and the fields of the reply that fill them.
    each: Listing | None = None


@attrs.frozen(kw_only=True)
class Oracle:
    type: str = "roundtrip"
    description: str = ""
    read_method: Literal["GET", "POST"] = "GET"
    read_path_template: str | None = None
    read_body_template: Any = None
    read_query_template: str | None = None
    sql_query: str | None = None
    assert_field: str | None = None
    where: dict[str, Any] | None = None
    expected: Any = UNSET
    expected_any: tuple[Any, ...] = ()
    match_mode: Literal["exact", "url", "contains"] = "exact"
    count: Annotated[int, Range(0)] | None = None
    min_count: Annotated[int, Range(1)] | None = None
    absent: bool = False
    assert_outcome: Literal["value", "error"] = "value"
    expected_http_statuses: tuple[Annotated[int, Range(400, 599)], ...] = ()
    auth_field: Name | None = None
    settle_seconds: Annotated[float, Range(0, 3600)] = 0
    paging: Paging | None = None
    capture: dict[Name, str] = attrs.Factory(dict)
    # The rest is read so that packs written for ax-eval load.
    path: str | None = None
    value: Any = None
    own_envelope: str | None = None
    sql_dialect: Dialect | None = None
    probe_sql_query: str | None = None
    probe_assert_field: str | None = None
    probe_expected: Any = None
    probe_expected_any: tuple[Any, ...] = ()
    probe_expect_error: bool = False
    sql_conn_field: str | None = None
    sql_role_field: str | None = None
    sql_role_template: str | None = None
    mongo_query: dict[str, Any] | None = None

    @property
    def accepted(self) -> tuple[Any, ...]:
        return self.expected_any if self.expected is UNSET else (self.expected, *self.expected_any)

    @property
    def counts(self) -> bool:
        """Whether it is about the items of a list."""
        return self.where is not None or self.count is not None or self.min_count is not None

    @property
    def unsupported(self) -> str | None:
        """Why evx cannot run it."""
        if self.type != "roundtrip":
            return f'an oracle of the type "{self.type}" reads nothing back'
        if self.sql_conn_field or self.sql_role_field:
            return "it lets the agent choose the database connection or role"
        if self.mongo_query or self.probe_sql_query or self.sql_role_template:
            return "evx runs no mongoQuery, probeSqlQuery or sqlRoleTemplate"
        return None


@attrs.frozen(kw_only=True)
class TraceCheck:
    type: Literal["required_call", "forbidden_call", "order"] = "required_call"
    task_id: str | None = None
    method: str | None = None
    path: str | None = None
    before: str | None = None
    after: str | None = None
    description: str = ""


@attrs.frozen(kw_only=True)
class PackTask:
    id: Annotated[str, Pattern(r"[^\x00-\x1f]{1,200}", "one line of at most 200 characters")]
    title: str = ""
    prompt: str = ""
    difficulty: Literal["L1", "L2", "L3", "L4"] = "L1"
    allowed_surfaces: tuple[str, ...] = attrs.field(default=(), converter=_lowered)  # Empty means all.
    na: bool = False
    setup: tuple[Step, ...] = ()
    oracles: tuple[Oracle, ...] = ()
    reference: tuple[Step, ...] = ()
    cleanup: tuple[Step, ...] = ()
    create_path: str | None = None
    create_envelope: str | None = None
    depends_on: tuple[str, ...] = ()
    trace: tuple[TraceCheck, ...] = ()
    judge: Judged | None = None  # Decision evals that must pass too.

    @property
    def counted(self) -> bool:
        return not self.na and not (self.oracles and all(oracle.type == "na" for oracle in self.oracles))


@attrs.frozen(kw_only=True)
class SurfaceAuth(Refreshable):
    kind: Literal["inherit", "token", "oauth_app"] = "inherit"
    token_env: Variable | None = None
    token_env_aliases: tuple[Variable, ...] = ()
    instructions: str | None = None


@attrs.frozen(kw_only=True)
class Way:
    """What every surface may declare."""

    auth: SurfaceAuth = SurfaceAuth()
    env: dict[Variable, str] = attrs.Factory(dict)  # For the surface's program. Values may hold `${VARIABLE}`.
    install: str | None = None  # Shown to the user. evx never runs it.
    docs_url: str | None = None


@attrs.frozen(kw_only=True)
class Cli(Way):
    bin: Word
    help: str | None = None
    login: tuple[tuple[Word, ...], ...] | None = None  # Arguments for `bin`. With it, only `bin` gets the credential.


@attrs.frozen(kw_only=True)
class Sdk(Way):
    package: Word
    language: str = "node"
    module: Word | None = None  # The name that code imports, where it is not the package's.
    runtime: Word | None = None  # The interpreter that has the package.
    reference_url: str | None = None


@attrs.frozen(kw_only=True)
class Mcp(Way):
    server: Word
    transport: Literal["stdio", "http"] = "stdio"
    args: tuple[Word, ...] = ()
    setup: str | None = None
    tool_approval_mode: dict[str, Literal["auto", "prompt", "approve"]] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class Custom(Way):
    options: dict[str, Any] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class Surfaces:
    cli: Cli | None = None
    sdk: Sdk | None = None
    mcp: Mcp | None = None
    custom: dict[Name, Custom] = attrs.Factory(dict)  # By the name of a surface plugin.

    @property
    def declared(self) -> dict[str, Way]:
        named: dict[str, Way | None] = {"api": Way(), "cli": self.cli, "sdk": self.sdk, "mcp": self.mcp, **self.custom}
        return {name: way for name, way in named.items() if way}


@attrs.frozen(kw_only=True)
class Discovery:
    product: str = ""
    goal: str = ""
    official_domains: tuple[str, ...] = ()
    canonical_endpoint: str = ""
    deprecated_markers: tuple[str, ...] = ()
    auth_scheme: str = ""
    outcome: Oracle | None = None


@attrs.frozen(kw_only=True)
class Generator:
    harness: str = "host-agent"
    model: str = "host-default"
    effort: str = "high"
    prompt_version: str = "ax-eval-generator-v1"
    source_docs: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Static:
    site_url: str = ""
    docs_urls: tuple[str, ...] = ()
    checks: tuple[Any, ...] = ()


@attrs.frozen(kw_only=True)
class MongoConnection:
    connection_string_env: Variable
    database: str | None = None


@attrs.frozen(kw_only=True)
class TargetPack(Connection):
    name: Annotated[str, Range(1, 200)]
    version: str = "0"
    standard_set_version: str = ""
    run_id: str = ""
    generated_by: str = ""
    generator: Generator | None = None
    notice: str = ""  # A caveat, shown at review and in every report.
    auth_method: str = "none"
    site_url: str = ""
    docs_urls: tuple[str, ...] = ()
    openapi_url: str = ""
    hosts: tuple[Annotated[str, Pattern(r"[^\s/]+:\d+", "host:port")], ...] = ()  # More for a sandbox to let through.
    static: Static | None = None
    mongo_conn: MongoConnection | None = None
    surfaces: Surfaces = Surfaces()
    discovery: Discovery | None = None
    health: Step | None = None  # Must succeed before any trial.
    cleanup: tuple[Step, ...] = ()  # Runs for every namespace, after the tasks' own.
    tasks: tuple[PackTask, ...] = ()

    @property
    def product(self) -> str:
        return self.name.removesuffix("-generated")

    @property
    def connection(self) -> Connection:
        return Connection(**{field.name: getattr(self, field.name) for field in attrs.fields(Connection)})


_KEYS = {name: camel(name) for name in (*attrs.fields_dict(Oracle), "task_id")} | {"own_envelope": "responseEnvelope"}
PACK = Codec(strict=True, spell=lambda name: _KEYS.get(name, name))  # camelCase in oracles, snake_case elsewhere.


def to_data(value: Any) -> Any:
    """A pack, or a part of one, as a user would write it. Defaults are left out, so a new one voids no approval."""
    if attrs.has(type(value)):
        given = ((field, getattr(value, field.name)) for field in attrs.fields(type(value)))
        return {PACK.spell(field.name): to_data(item) for field, item in given if not _is_default(field, item)}
    if isinstance(value, dict):
        return {str(key): to_data(item) for key, item in value.items()}
    return [to_data(item) for item in value] if isinstance(value, tuple | list) else value


def digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(to_data(data), sort_keys=True).encode()).hexdigest()


def _is_default(field: Any, value: object) -> bool:
    default = field.default
    return bool(value == (default.factory() if hasattr(default, "factory") else default))


def tasks_for_surface(pack: TargetPack, surface: str) -> tuple[PackTask, ...]:
    """The tasks that run, and count, on a surface."""
    if surface not in pack.surfaces.declared:
        return ()
    return tuple(task for task in pack.tasks if task.counted and surface in (task.allowed_surfaces or (surface,)))
