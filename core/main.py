"""The `evx` command: hands the arguments to a command plugin, and is the one place that prints errors."""

import atexit
import gc
import os
import sys
from collections.abc import Iterable

from evx.core import __version__
from evx.core.errors import Cancelled, EvxError, out_of_space, suggestion

_SHARED = {"--json": 1, "--api-origin": 2, "--timeout": 2, "--backend": 2}  # With the number of words that each takes.


def main() -> int:
    arguments = sys.argv[1:]
    _start_quickly()
    try:
        status = dispatch(arguments)
        sys.stdout.flush()
        return status
    except EvxError as error:
        return _report(error, arguments)
    except KeyboardInterrupt:
        return _report(Cancelled("cancelled", "Cancelled."), arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # The flush at exit would fail again.
        return 1
    except OSError as error:
        code, fix = ("disk_full", "Free some space.") if out_of_space(error) else ("os_error", None)
        return _report(EvxError(code, str(error), fix=fix), arguments)


def _start_quickly() -> None:
    """Most commands spend their time importing, which makes many objects and little garbage."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]  # Its own CLI, with click and rich.


def dispatch(arguments: list[str]) -> int:
    arguments = _words_first([*arguments[1:], "--help"] if arguments[:1] == ["help"] else arguments)
    first = arguments[0] if arguments else "--help"
    if first == "--version":
        print(f'{{"version": "{__version__}"}}' if "--json" in arguments else f"evx {__version__}")
        return 0

    from evx.core import registry

    commands = registry.names("command")
    if first in ("--help", "-h"):
        print(_help(commands))
        return 0
    if first not in commands:
        raise unknown_command("evx", first, ["--help", "--version"] if first.startswith("-") else commands)
    return int(registry.get("command", first).run(arguments[1:]))


def _words_first(arguments: list[str]) -> list[str]:
    """The options that many commands share may also stand before or between the words that name the command."""
    words, shared, rest = list[str](), list[str](), arguments
    while rest and (rest[0].partition("=")[0] in _SHARED or not rest[0].startswith("-")):
        count = _SHARED.get(rest[0], 1)
        (shared if rest[0].startswith("-") else words).extend(rest[:count])
        rest = rest[count:]
    return [*words, *shared, *rest] if words else arguments


def _help(commands: list[str]) -> str:
    from evx.core import registry

    def summary(name: str) -> str:
        try:
            return str(registry.get("command", name).summary)
        except EvxError as error:
            return f"Unavailable. {error}"

    about = "Can a coding agent really use this product, and did this change help?"
    listing = menu("evx [--version]", about, {name: summary(name) for name in commands})
    return f"{listing}\n\nStart with `evx demo`. Every command takes --help and --json."


def menu(program: str, about: str, summaries: dict[str, str]) -> str:
    width = max(map(len, summaries), default=0)
    lines = (f"  {name:{width}}  {summary}" for name, summary in summaries.items())
    return "\n".join([f"Usage: {program} COMMAND [ARGS]...", "", about, "", "Commands:", *lines])


def unknown_command(program: str, name: str, known: Iterable[str]) -> EvxError:
    return EvxError("usage", f'"{name}" is not a command. {suggestion(name, known)}', fix=[*program.split(), "--help"])


def _report(error: EvxError, arguments: list[str]) -> int:
    """Plain words for a terminal, one line of JSON for anything else."""
    import json

    from evx.core.text import printable

    fix = error.next_step
    if "--json" in arguments or not sys.stderr.isatty():
        body = {"code": error.code, "message": error.message, "fix": fix, "details": error.details}
        print(json.dumps({"error": body}), file=sys.stderr)
    else:
        print(printable(f"evx: {error.message} [{error.code}]" + (f"\nNext: {fix}" if fix else "")), file=sys.stderr)
    return error.exit_code
