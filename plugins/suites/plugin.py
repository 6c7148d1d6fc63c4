"""The hooks: the command, the job, and the harnesses that stand for agents of the user's own."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from evx.core.errors import EvxError
from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.kit.commands import typer_group

if TYPE_CHECKING:
    from evx.core.protocols import Harness, Job

_VERBS = {
    "init": ("scaffold", "Make evals/ and a config, and tell the project's coding agents about them."),
    "list": ("listing:list_evals", "Print every eval, and run none."),
    "experiments": ("listing", "Print every experiment, and run none."),
    "run": ("cli", "Run an experiment's evals. Results that still hold are carried."),
    "debug": ("debugging", "Print what would be set up and torn down around an eval, and run nothing."),
    "clean": ("cleaning", "Remove what a killed run left behind. No finished attempt is ever removed."),
}
_REFUSED = {
    "--agent": "An agent belongs in a file under experiments/.",
    "--model": "A model belongs in a file under experiments/.",
    "--sandbox": "A sandbox belongs on an eval or an experiment.",
    "--force": "To run again what could be carried, use --rerun all.",
}


@hookimpl
def evx_command(name: str) -> Subcommand:
    summary = "Run evals that are kept as code, paying only for what changed."
    group = typer_group(name, summary, "evx.plugins.suites", _VERBS)

    def run(words: list[str]) -> int:
        if words[:1] == ["exp"]:
            ours = ["experiments", *words[2:]] if words[1:2] == ["list"] else ["run", *words[1:]]
            raise EvxError("usage", f'"exp" is not a command. It is "{ours[0]}" here.', fix=["evx", "suite", *ours])
        return group.run(list(_spelt_out(words)) if words[:1] == ["run"] else words)

    return Subcommand(summary, run)


def _spelt_out(words: list[str]) -> Iterator[str]:
    """Two flags may come without their value, which typer cannot say."""
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if (flag := word.partition("=")[0]) in _REFUSED:
            raise EvxError("usage", f"There is no {flag}. {_REFUSED[flag]}", fix=["evx", "suite", "run", "--help"])
        bare = word in ("--rerun", "--keep-sandbox") and following not in ("failed", "all")
        yield f"{word}=failed" if bare else word


@hookimpl
def evx_job() -> Job:
    from evx.plugins.suites.job import SuiteJob

    return SuiteJob()


@hookimpl
def evx_harness() -> Harness:
    from evx.plugins.suites.own_agents import InProcess

    return InProcess()
