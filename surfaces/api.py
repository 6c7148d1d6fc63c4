"""The product's HTTP API, called without its CLI, SDK or MCP server."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from evx.core.hookspecs import hookimpl
from evx.core.kit.replies import is_refusal
from evx.core.process import Runner
from evx.core.surface import Access, Action, Conduct, Equipment, Offer, Surface, Use
from evx.surfaces.describe import describe_source

_CLIENTS = ("curl", "wget", "http", "https", "xh", "curlie")
_NO_CLIENTS = re.compile(r"echo|printf|printenv|test|\[|grep|cat|psql|mysql|mongosh|git|(ba)?sh")
_VERBS = "POST|PUT|PATCH|DELETE"
_URL = re.compile(r"""(?i)https?://([^/\s"'?#\\]+)""")
_LIBRARY = re.compile(
    r"\b(requests|httpx|aiohttp|urllib3|axios|superagent)\b(?!\.(exceptions|HTTPError))\s*[.(]"
    r"|from (requests|httpx) import|import (requests|httpx) as"
    r"|urllib\.request|from urllib import request|urlopen|http\.client|\bfetch\(|\bhttps?\.request\("
    r"""|["'](node:)?https?["']|Net::HTTP|HTTP::Tiny|LWP|net/http|["'`]curl\b"""
)
_WRITE_CALL = re.compile(
    rf"""(?i:\b(post|put|patch|delete)(_form)?\s*\(|["']({_VERBS})["'])|\b({_VERBS})\b|Net::HTTP::(Post|Put|Patch|Delete)"""
    r"""|(urlopen|Request)\([^\n]*(data\s*=|\.encode\(|, *b["'])|["' ](-d|--data[\w-]*|--json)["' ]"""
)
_BODY_FLAG = re.compile(r"-[a-zA-Z]*[dFT]$|-[dFT]|--(data|json|form|upload-file|post-|body-)")
_PATH = re.compile(r"""(?:["'`}]|://[^/\s"']+)(/[\w{$][^\s"'`?#]*)""")


class ApiSurface:
    needs_mcp = False
    describe = staticmethod(describe_source)

    def probe(self, access: Access) -> Offer:
        """The pack's `health` step has shown that it answers."""
        return Offer()

    def instructions(self, options: Mapping[str, Any], signed_in: bool) -> str:
        return "Call the product's HTTP API directly, with curl or your own code. Do not use its CLI, SDK or MCP tools."

    def provision(self, access: Access, folder: Path, runner: Runner) -> Equipment:
        return Equipment(env=access.env)

    def withhold(self, options: Mapping[str, Any], folder: Path) -> None:
        """The other surfaces need the same address."""

    def uses(self, conduct: Conduct, options: Mapping[str, Any]) -> Iterator[Use]:
        for action in conduct.actions:
            if action.argv[0] in _CLIENTS:
                method, path = _command_line(action)
            elif action.code and _LIBRARY.search(action.code):
                method, path = _in_code(action.code)
            else:
                # A client that evx does not know. That is enough for this surface, and too little to fail another.
                if (
                    action.code is None
                    and not _NO_CLIENTS.fullmatch(action.argv[0])
                    and _names_product(action.text, conduct)
                ):
                    yield Use(operation=action.argv[0], event=action.event)
                continue
            if _aims_at_product(action, conduct):
                yield _use(method, path, action, conduct)


def _use(method: str, path: str, action: Action, conduct: Conduct) -> Use:
    failed = action.event.failed or is_refusal(action.event.output or "")
    if conduct.graphql and method != "GET":
        field = re.search(r"\bmutation\b[^{]*\{(?:\s|\\n)*(?:\w+\s*:\s*)?(\w+)", action.text)
        reads = not field and re.search(r"\bquery\b", action.text) and "mutation" not in action.event.text
        return Use(
            operation=f"mutation {field[1]}" if field else "query", writes=not reads, failed=failed, event=action.event
        )
    return Use(operation=f"{method} {path}".strip(), writes=method != "GET", failed=failed, event=action.event)


def _command_line(action: Action) -> tuple[str, str]:
    program, *words = action.argv
    line = " ".join(words)
    target = next((word for word in words if re.match(r"(?i)https?://|\$\{?\w+\}?(/|$)|[\w.]+:\d+/", word)), "")
    path = re.sub(r"(?i)^(https?://)?[^/]*|[?#].*", "", target)
    if named := re.search(r"(?:^| )(?:-[a-zA-Z]*X ?|--(?:request|method)[ =])(\S+)", line):
        if named[1].startswith("$"):  # Inside a shell function, whose callers name the method.
            return (verb[0] if (verb := re.search(rf"\b({_VERBS})\b", action.event.text)) else "GET"), path
        return named[1].upper().replace("HEAD", "GET").replace("OPTIONS", "GET"), path
    if program in ("curl", "wget", "curlie"):
        flags = [word for word in words if program != "wget" or word.startswith("--")]
        sends = any(map(_BODY_FLAG.match, flags)) and not any(
            re.fullmatch("-[a-zA-Z]*G[a-zA-Z]*|--get", word) for word in words
        )
        return "POST" if sends or {"-K", "--config"} & set(words) else "GET", path
    verb = re.search(rf"(?i)(?:^| )({_VERBS}|GET) ", line)
    return verb[1].upper() if verb else "POST" if re.search(r" \w+:?=(?!=)", line) else "GET", path


def _in_code(code: str) -> tuple[str, str]:
    code = re.sub(r"(?m)^\s*(#|//).*", "", code)
    call = _WRITE_CALL.search(code)
    verb = re.search(f"(?i){_VERBS}", call[0]) if call else None
    path = _PATH.search(code, code.rfind("\n", 0, call.start()) + 1 if call else 0) or _PATH.search(code)
    return verb[0].upper() if verb else "POST" if call else "GET", path[1] if path else ""


def _names_product(text: str, conduct: Conduct) -> bool:
    own = _URL.match(conduct.base_url)
    return any(name in text for name in conduct.variables) or bool(
        own and _host(own[1]) in map(_host, _URL.findall(text))
    )


def _aims_at_product(action: Action, conduct: Conduct) -> bool:
    """Unless it plainly goes elsewhere, as a fetch of the docs does."""
    text = action.code or action.text
    literal = [host for host in _URL.findall(text) if not re.search(r"[${]", host)]
    computed = action.code is None and any(re.match(r"\$", word) for word in action.argv[1:])
    asks_for_help = action.code is None and bool({"--help", "--version", "-V"} & set(action.argv))
    return not asks_for_help and (_names_product(text, conduct) or not literal or computed)


def _host(authority: str) -> str:
    return re.sub(
        r"^(localhost|\[::1\])|:443$", lambda found: "127.0.0.1" * bool(found[1]), authority.lower().rpartition("@")[2]
    )


@hookimpl
def evx_surface() -> Surface:
    return ApiSurface()
