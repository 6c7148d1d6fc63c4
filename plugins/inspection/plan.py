"""The plan of an inspection: all that will be requested or run."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import attrs

from evx.core.codec import Pattern, Range
from evx.core.documents import require_schema
from evx.core.kit.files import fitted, invalid, read_data
from evx.core.kit.urls import is_url

INVALID = "inspection_invalid"
Word = Annotated[str, Pattern(r"[^\x00]*", "text without a NUL")]
_CREDENTIAL = re.compile("(?i)authorization|cookie|token|secret|key")


@attrs.frozen(kw_only=True)
class Probe:
    """A request, or arguments for the program."""

    path: Annotated[str, Pattern(r"/\S*", "a path that starts with / and has no spaces")] | None = None
    method: Literal["GET", "HEAD"] = "GET"
    args: tuple[Word, ...] | None = None
    expect: int | None = None  # The status, or the exit code. Default: any 2xx, or 0.


@attrs.frozen(kw_only=True)
class Limits:
    timeout_seconds: Annotated[float, Range(0.01, 600)] = 30  # For each probe.
    total_seconds: Annotated[float, Range(0.01, 3600)] = 300
    output_bytes: Annotated[int, Range(1, 64 << 20)] = 1 << 20


@attrs.frozen(kw_only=True)
class Inspection:
    schema: Literal["evx.inspection/v1"] = "evx.inspection/v1"
    name: Annotated[str, Range(1, 200)]
    kind: Literal["api", "cli", "mcp"]
    url: str = ""
    headers: dict[Annotated[str, Pattern("[A-Za-z0-9_-]+", "the name of a header")], str] = attrs.Factory(dict)
    argv: tuple[Word, ...] = ()
    env: tuple[Annotated[str, Pattern("[A-Za-z_][A-Za-z0-9_]*", "the name of a variable, never its value")], ...] = ()
    probes: Annotated[tuple[Probe, ...], Range(0, 200)] = ()
    repetitions: Annotated[int, Range(1, 100)] = 1
    limits: Limits = Limits()


def read_plan(path: Path) -> Inspection:
    require_schema(data := read_data(path, INVALID), Inspection, str(path))
    plan = fitted(data, Inspection, path, INVALID)
    if problems := list(_problems(plan)):
        raise invalid(path, INVALID, problems)
    return plan


def _problems(plan: Inspection) -> Iterator[str]:
    remote = plan.kind == "api" or (plan.kind == "mcp" and not plan.argv)
    if remote and not (is_url(plan.url) or plan.url.startswith("${")):
        yield "url must start with https:// or http://" if plan.url else "url is missing"
    if not remote and not plan.argv:
        yield "argv is missing"
    unused = ("argv", "env") if remote else ("url", "headers")
    yield from (f"{key} has no effect here" for key in unused if getattr(plan, key))
    if re.match(r"[^/]*//[^/]*@", plan.url):
        yield "url holds a user or password. Send it as a header, from a ${VARIABLE}"
    for name, value in plan.headers.items():
        if _CREDENTIAL.search(name) and "${" not in value:
            yield f"headers.{name} must name a variable, as in Bearer ${{MY_TOKEN}}, and not hold the credential"
        if "method" in name.lower():
            yield f"headers.{name} could turn a read into a write"
    if (plan.kind == "mcp") == bool(plan.probes):
        yield "probes cannot be given: an inspection lists tools and calls none" if plan.probes else "probes is missing"
    wanted, other = ("path", "args") if plan.kind == "api" else ("args", "path")
    for index, probe in enumerate(plan.probes):
        if getattr(probe, wanted) is None or getattr(probe, other) is not None:
            yield f"probes[{index}] needs {wanted}, and no {other}"
