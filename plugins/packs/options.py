"""Flags that several pack commands share."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer

from evx.core.errors import EvxError
from evx.core.trace import Price
from evx.plugins.packs import environment
from evx.plugins.packs.approval import require_approval
from evx.plugins.packs.loading import PackFile, open_pack

Pack = Annotated[str, typer.Option("--pack", help="A pack's file, or the name of one that ships with evx.")]
Surfaces = Annotated[list[str] | None, typer.Option("--surface", help="api, cli, sdk, mcp or all. Repeatable.")]
Tasks = Annotated[list[str] | None, typer.Option("--task", help="Only this task. Repeatable.")]
Harnesses = Annotated[
    list[str] | None, typer.Option("--harness", help="claude-code, codex, opencode, pi or command. Repeatable.")
]
Profiles = Annotated[list[str] | None, typer.Option("--profile", help="low, medium (default) or high. Repeatable.")]
Models = Annotated[list[str] | None, typer.Option("--model", help="MODEL, or HARNESS=MODEL. Repeatable.")]
Effort = Annotated[str | None, typer.Option("--effort", help="In place of the profile's.")]
Attempts = Annotated[int, typer.Option("--attempts", min=1, max=10_000, help="Of each task in each cell.")]
Concurrency = Annotated[int, typer.Option("--concurrency", min=1, max=4096, help="Agents at a time.")]
Mode = Annotated[
    Literal["cell", "task"], typer.Option("--execution-mode", help="One agent for all tasks, or for each.")
]
Timeout = Annotated[int, typer.Option("--invoke-timeout", min=1, help="Seconds for each agent.")]
FirstAction = Annotated[
    float, typer.Option("--first-action-timeout", min=0, help="Seconds for an agent's first call. 0 is no limit.")
]
Retries = Annotated[
    int, typer.Option("--invoke-retries", min=0, max=10, help="After an outage. A failure is never retried.")
]
Batch = Annotated[str | None, typer.Option("--run-batch-id", help="A label for the records.")]
SkipReview = Annotated[bool, typer.Option("--skip-review", help="Use a pack that is not approved.")]
Rate = Annotated[float | None, typer.Option("--min-pass-rate", help="From 0 to 1. Default: every task must pass.")]
Sandbox = Annotated[str, typer.Option("--sandbox", help="`local` runs the agent unconfined.")]
Hosts = Annotated[list[str] | None, typer.Option("--allow-host", help="One more host for the sandbox. Repeatable.")]
Paths = Annotated[list[Path] | None, typer.Option("--show-path", help="One more path for the sandbox. Repeatable.")]
BaseUrl = Annotated[str | None, typer.Option("--model-url", help="Another address for the model's provider.")]
KeyEnv = Annotated[str | None, typer.Option("--api-key-env", help="The variable with the model's key.")]
AgentCommand = Annotated[
    str | None, typer.Option("--agent-command", help="What starts the agent, for --harness command.")
]
AgentEnv = Annotated[list[str] | None, typer.Option("--agent-env", help="One more variable for the agent. Repeatable.")]
Budget = Annotated[float | None, typer.Option("--budget", min=0, max=1e9, help="Dollars. Nothing new starts past it.")]
Prices = Annotated[
    list[str] | None, typer.Option("--price", help="MODEL=INPUT,OUTPUT in dollars for a million tokens.")
]
Scripted = Annotated[bool, typer.Option("--scripted", help="Label the results: the agent or its model is a script.")]


def opened(pack: str, *, gated: bool = False) -> PackFile:
    environment.load_dotenv()
    file = open_pack(pack)
    if gated:
        require_approval(file)
    return file


def rate(value: float | None) -> float | None:
    if value is not None and not 0 <= value <= 1:
        hint = f" For {value:g}%, write {value / 100:g}." if 1 < value <= 100 else ""
        raise EvxError("usage", f"--min-pass-rate must be a rate from 0 to 1, not {value:g}.{hint}")
    return value


def prices(given: Sequence[str]) -> dict[str, Price]:
    found = {}
    for each in given:
        if not (match := re.fullmatch(r"(.+)=(\d{1,6}(?:\.\d+)?), ?(\d{1,6}(?:\.\d+)?)", each)):
            raise EvxError("usage", f'--price takes MODEL=INPUT,OUTPUT, such as my-model=3,15, not "{each}".')
        found[match[1]] = Price(input=float(match[2]), output=float(match[3]))
    return found


def pairs(flag: str, given: Sequence[str]) -> dict[str, Path]:
    if bad := [each for each in given if "=" not in each]:
        raise EvxError("usage", f'{flag} takes NAME=FILE, not "{bad[0]}".')
    return {name: Path(path) for name, _, path in (each.partition("=") for each in given)}
