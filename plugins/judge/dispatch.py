"""Reads the words after `evx judge`. Well-formed calls of the verbs on a request's path go around typer's start-up."""

import os
from importlib import import_module
from typing import Any

from evx.core.errors import Cancelled, EvxError
from evx.core.kit.commands import typer_group

_ABOUT = "Judge traces with decision evals, and gate what an agent does."
_BACKEND = """
Options:
  --backend SPEC  Who answers: local, jev, vercel, kev://HOST:PORT, a System One URL, laya, llm:MODEL or mock.
                  It may stand before or after the command. Default: $EVX_BACKEND."""
_VERBS = {
    "run": ("cli", "Score a dataset: JSONL, or the folder of a run."),
    "check": ("cli", "Judge one sample. Exit 1 unless every eval passes."),
    "gate": ("cli", "Decide on one sample. Exit 0 allow or modify, 2 escalate, 3 block."),
    "hook": ("cli", "Be a PreToolUse or PostToolUse hook of Claude Code."),
    "calibrate": ("cli", "Choose a threshold from labelled rows, and test it on held-out ones."),
    "list": ("cli:list_evals", "List the built-in evals."),
    "describe": ("cli", "Show an eval's fields, options, state and questions."),
    "validate": ("cli", "Check YAML or JSON evals."),
    "schema": ("cli", "Print the JSON Schema of a YAML eval."),
    "docs": ("cli", "Print a short reference, for an agent's context."),
    "mcp": ("cli", "Serve the evals over MCP, or --install the server in a client."),
    "bench": ("cli", "Measure requests, tokens and latency on fixed rows."),
}
# For each verb: its module, the options that take a text, and those that take nothing.
_QUICK = {
    "run": ("scoring", ("evals", "backend", "out"), ("json", "quiet", "resume")),
    "check": ("single", ("evals", "backend"), ("json",)),
    "gate": ("single", ("evals", "backend", "on-error", "on-skip"), ("json",)),
    "hook": ("hooks", ("evals", "backend", "on-error", "on-skip"), ("json",)),
}


def dispatch(arguments: list[str]) -> int:
    """Whatever looks like a hook's command line must end in a decision, also with a flag misspelt or its value gone."""
    if "hook" in arguments and ({"pre", "post"} & {*arguments} or _split(arguments)[0] == "hook"):
        from evx.plugins.judge.hooks import failing_closed

        return failing_closed("post" if "post" in arguments else "pre", lambda: _run(*_split(arguments)))
    try:
        return _run(*_split(arguments))
    except KeyboardInterrupt:
        import threading

        leave = threading.Timer(0.5, os._exit, [Cancelled.exit_code])  # An orderly exit would wait for every reply.
        leave.daemon = True
        leave.start()
        raise


def _split(arguments: list[str]) -> tuple[str, list[str]]:
    """The verb, and its words with the options that stood before it."""
    before: list[str] = []
    while arguments[:1] and (arguments[0].partition("=")[0] == "--backend" or arguments[0] == "--json"):
        count = 2 if arguments[0] == "--backend" else 1
        before, arguments = before + arguments[:count], arguments[count:]
    if before and not arguments:
        raise EvxError("usage", "No command follows the options.", fix=["evx", "judge", "--help"])
    return arguments[0] if arguments else "--help", before + arguments[1:]


def _run(verb: str, words: list[str]) -> int:
    if verb == "mcp":  # The client is an argument, since typer has no option whose value may be left out.
        words = [part for word in words for part in (word.split("=", 1) if word.startswith("--install=") else [word])]
    if verb in _QUICK and (call := _well_formed(words, *_QUICK[verb][1:])):
        return int(getattr(import_module(f"{__package__}.{_QUICK[verb][0]}"), verb)(call[0], **call[1]))
    status = typer_group("judge", _ABOUT, __package__, _VERBS).run([verb, *words])
    if verb in ("--help", "-h"):
        print(_BACKEND)
    return status


def _well_formed(
    words: list[str], valued: tuple[str, ...], flags: tuple[str, ...]
) -> tuple[str, dict[str, Any]] | None:
    """The one argument and the options. Anything else is left to typer, which has the help and the errors."""
    found, options, rest = [], dict[str, Any](), iter(words)
    for word in rest:
        name, equals, value = word.removeprefix("--").partition("=")
        key = "as_json" if name == "json" else name.replace("-", "_")
        if word == "-" or not word.startswith("-"):
            found.append(word)
        elif name in flags and not equals:
            options[key] = True
        elif name in valued and key not in options and (value := value if equals else next(rest, "")):
            options[key] = value
        else:
            return None
    return (found[0], options) if len(found) == 1 and "evals" in options else None
