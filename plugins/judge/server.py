"""The evals as an MCP server on stdio."""

import functools
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ruamel.yaml
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from evx.core import __version__
from evx.core.errors import EvxError
from evx.core.kit.files import save
from evx.plugins.judge import evaluating, reference, scoring
from evx.plugins.judge.gates import Gate
from evx.verifiers.decisions.catalog import SUFFIXES
from evx.verifiers.decisions.declared import Declared
from evx.verifiers.decisions.schema import SCHEMA

Json = dict[str, Any]
Evals = list[str | Json] | str


class Tools:
    """What an agent has read may steer it. So it writes only inside the folder, and names no address."""

    def __init__(self, backend: str | None) -> None:
        self._usual = backend

    def list_evals(self, category: str | None = None) -> list[Json]:
        """The built-in evals. The categories are agent, security and quality."""
        return reference.listed(category)

    def describe_eval(self, name: str) -> Json:
        """The fields, options, state keys and questions of a built-in eval or a YAML file."""
        return reference.described(name)

    def evaluate(self, sample: Json | list[Any] | str, evals: Evals, backend: str | None = None) -> Json:
        """Judge one sample. Each of evals is a name, a path, a declaration, or {name, ...options}."""
        report = evaluating.evaluate(sample, evals, self._backend(backend))
        return {"passed": report.passed, **report.to_dict()}

    def evaluate_file(
        self, path: str, evals: Evals, backend: str | None = None, limit: int | None = None, out: str | None = None
    ) -> Json:
        """Judge a JSONL file or the folder of an evx run. Gives a summary and some failures. out gets every row."""
        if path == "-" or (limit is not None and limit < 1):
            raise EvxError("usage", "path must name a file, and limit must be at least 1.")
        out = out and str(_inside(out))
        return scoring.scored(path, evals, self._backend(backend), out=out, limit=limit, show_failures=5).to_dict()

    def gate(self, sample: Json | list[Any] | str, evals: Evals, backend: str | None = None) -> Json:
        """Decide on one sample: allow, modify, escalate or block."""
        return Gate(evals, backend=self._backend(backend)).check(sample).to_dict()

    def validate_eval(self, spec: Json) -> Json:
        """Check the declaration of an eval."""
        return reference.validated(spec)

    def author_eval(self, spec: Json, path: str | None = None, overwrite: bool = False) -> Json:
        """Check the declaration of an eval and save it, by default as evals/<name>.yaml."""
        name = Declared(spec).name
        target = _inside(path or f"evals/{name}.yaml")
        if target.suffix.lower() not in SUFFIXES:
            raise EvxError("usage", f"The path must end in {' or '.join(SUFFIXES)}.")
        if target.exists() and not (overwrite and _holds_eval(target)):
            raise EvxError("output_exists", f"{target} exists. With overwrite, an eval is replaced, and no other file.")
        save(target, _written(spec, target.suffix.lower()))
        return {"ok": True, "name": name, "path": str(target)}

    def schema(self) -> Json:
        """The JSON Schema of an eval's declaration."""
        return SCHEMA

    def docs(self) -> str:
        """A short reference: samples, YAML evals and the built-ins."""
        return reference.guide()

    def _backend(self, named: str | None) -> str | None:
        if named and named != self._usual and ("//" in named or ("?" in named and not named.startswith("mock?"))):
            raise EvxError("backend_invalid", "An address or a setting is taken only from the server's own --backend.")
        return named or self._usual


def _inside(path: str) -> Path:
    if not (found := Path(path).resolve()).is_relative_to(Path.cwd().resolve()):
        raise EvxError("usage", f"{path} is outside the folder in which the server runs.")
    return found


def _holds_eval(path: Path) -> bool:
    return b"questions" in path.read_bytes()


def _written(spec: Json, suffix: str) -> bytes:
    if suffix == ".json":
        import json

        return json.dumps(spec, indent=2).encode() + b"\n"
    ruamel.yaml.YAML().dump(spec, text := io.BytesIO())
    return text.getvalue()


def _told(tool: Callable[..., Any]) -> Callable[..., Any]:
    """The SDK keeps the text of any other error from the client."""

    @functools.wraps(tool)
    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return tool(*args, **kwargs)
        except EvxError as error:
            raise ToolError(f"{error.message} {error.fix if isinstance(error.fix, str) else ''}".strip()) from None

    return run


def serve(backend: str | None) -> None:
    server = MCPServer("evx-judge", version=__version__, log_level="ERROR", instructions="Call docs first.")
    tools = Tools(backend)
    for name in vars(Tools):
        if not name.startswith("_"):
            server.tool()(_told(getattr(tools, name)))
    server.run()
