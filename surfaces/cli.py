"""The product's command-line program."""

import itertools
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from evx.core.errors import EvxError
from evx.core.hookspecs import hookimpl
from evx.core.process import Command, Runner
from evx.core.surface import PROGRAMS, Access, Conduct, Equipment, Offer, Surface, Use
from evx.core.trace import Event
from evx.core.trial import Ending
from evx.surfaces import shims
from evx.surfaces.describe import describe_source

_LOGIN_SECONDS = 120
_SPAWN = r"""(?:run|call|Popen|output|system|popen|exec\w*|spawn\w*)\(\s*\[?\s*f?["'`]"""
_HELP = {"--help", "-h", "help", "--version"}
_READS = {"list", "ls", "get", "view", "show", "search", "status", "whoami", "retrieve", "describe", "version"}


class CliSurface:
    needs_mcp = False
    describe = staticmethod(describe_source)

    def probe(self, access: Access) -> Offer:
        with tempfile.TemporaryDirectory(prefix="evx-probe-") as folder:
            _sign_in(shims.find(access.options["bin"], access), access, Path(folder), Runner(folder=Path(folder)))
        return Offer()

    def instructions(self, options: Mapping[str, Any], signed_in: bool) -> str:
        name = os.path.basename(options["bin"])
        state = "It is installed and signed in. " if signed_in and "login" in options else ""
        install = f"If it is missing: {options['install']}. " if not signed_in and "install" in options else ""
        return (
            f"Do everything through the `{name}` command-line program. {state}{install}"
            f"Start with `{options.get('help') or f'{name} --help'}`. "
            "Do not call the HTTP API, an SDK or an MCP server."
        )

    def provision(self, access: Access, folder: Path, runner: Runner) -> Equipment:
        """Where the pack says how to sign in, the program alone gets the credential, so curl has none."""
        program, home = shims.find(access.options["bin"], access), folder / "home/.evx/cli"
        home.mkdir(parents=True)
        _sign_in(program, access, home, runner)
        private = "login" in access.options
        env = {**access.env, "HOME": str(home)} if private else {}
        shims.logging_shim(folder / PROGRAMS / os.path.basename(program), "cli", [program], env, folder)
        return Equipment(env={} if private else access.env, programs=(program,))

    def withhold(self, options: Mapping[str, Any], folder: Path) -> None:
        shims.withhold(options["bin"], folder)

    def uses(self, conduct: Conduct, options: Mapping[str, Any]) -> Iterator[Use]:
        name = os.path.basename(options["bin"])
        spawned = re.compile(rf"""{_SPAWN}(?:\S*/)?{re.escape(name)}["'` ](.*)""")
        seen = set()
        for action in conduct.actions:
            if shims.WITHHELD in (action.event.output or "") and f"/{name}" not in action.event.text:
                continue
            found = spawned.search(action.code or "")
            if action.argv[0] == name or found:
                seen.add(
                    (
                        use := _use(name, re.findall(r"[\w-]+", found[1]) if found else action.argv[1:], action.event)
                    ).operation
                )
                yield use
        for surface, status, line in conduct.log:
            if surface == "cli" and (use := _use(name, line.split(), None, failed=status != "0")).operation not in seen:
                yield use

    def fault(self, conduct: Conduct, options: Mapping[str, Any]) -> str | None:
        statuses = {status for surface, status, _ in conduct.log if surface == "cli"}
        return f"{options['bin']} cannot start in the sandbox" if statuses and statuses <= {"126", "127"} else None


def _use(name: str, words: Sequence[str], event: Event | None, *, failed: bool = False) -> Use:
    path = list(itertools.takewhile(re.compile("[a-z][a-z_-]*").fullmatch, words[:2]))
    explores = not words or bool(_HELP & set(words))
    return Use(
        operation=" ".join([name, *path]),
        writes=not explores and not _READS & set(path),
        explores=explores,
        failed=event.failed if event else failed,
        event=event,
    )


def _sign_in(program: str, access: Access, home: Path, runner: Runner) -> None:
    for words in access.options.get("login", ()):
        argv, env = (program, *shims.beside(words, access)), shims.bare_env(home) | dict(access.env)
        exit = runner.run(Command(argv=argv, cwd=str(home), env=env), _LOGIN_SECONDS)
        if exit.ending is not Ending.FINISHED:
            message = f"{access.options['bin']} could not sign in: it {exit.explained()}"
            raise EvxError("surface_broken", message, fix="Check surfaces.cli.login and the credential.")


@hookimpl
def evx_surface() -> Surface:
    return CliSurface()
