"""What the kernel, a harness and a sandbox tell each other in order to start an agent."""

import contextlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, TypeVar

import attrs

from evx.core.errors import EvxError
from evx.core.place import Place
from evx.core.plan import Arm, Plan, Slot, Task, rooted
from evx.core.process import Runner
from evx.core.store import Store
from evx.core.trace import Event, Usage
from evx.core.trial import Artifact

T = TypeVar("T")


@attrs.frozen(kw_only=True)
class Login:
    """The file in which an agent keeps its user's subscription."""

    file: Path
    place: str  # Where the agent looks for it, relative to its home.
    expiry: Callable[[bytes], float]  # When the file's access token ends. Raises when the bytes hold no login.
    access: Callable[[bytes], "Provider"]  # That token as a key, or an EvxError when it works only in the file.


@attrs.frozen(kw_only=True)
class Provider:
    """Where an agent's model is, and what lets the agent in."""

    url: str | None = None  # None when only the agent knows.
    key: str | None = attrs.field(default=None, repr=False)
    key_env: str | None = None  # The variable that the key came from.
    headers: Mapping[str, str] = attrs.field(factory=dict, repr=False)  # For a gateway to send with the key.
    login: Login | None = None


@attrs.frozen(kw_only=True)
class McpServer:
    """A server for the agent to attach: a command to start, or a URL."""

    name: str
    argv: tuple[str, ...] = ()
    env: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    url: str | None = None
    headers: Mapping[str, str] = attrs.field(factory=dict, repr=False)


@attrs.frozen(kw_only=True)
class Provision:
    """What a job gives one trial beyond its files."""

    prompt: str
    env: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    mcp: tuple[McpServer, ...] = ()
    paths: tuple[str, ...] = ()  # Of the host, for a sandbox to show read-only.
    hosts: tuple[str, ...] = ()  # Each `host:port`, for a sandbox to let through.
    facts: Mapping[str, Any] = attrs.Factory(dict)  # Plain data for the checks. It is kept with the evidence.
    resume: str | None = None  # The `conversation` of an earlier turn's trace, to go on with.
    used: Usage = Usage()  # In the earlier turns of that conversation.


@attrs.frozen(kw_only=True)
class Setting:
    """One trial as the agent will see it."""

    arm: Arm
    prompt: str
    argv: tuple[str, ...]  # The arm's, with `{root}` filled in.
    provider: Provider
    workspace: str
    home: str
    env: Mapping[str, str] = attrs.field(repr=False)  # What any agent gets. A harness adds to it.
    mcp: tuple[McpServer, ...]
    write_file: Callable[[str, str], None]  # Puts a text file at a path relative to the home.
    resumable: bool = False  # A later turn may go on with this conversation, so the agent must save it in its home.
    resume: str | None = None  # The conversation that this turn goes on with.
    confined: bool = False
    read_only: bool = False  # The sandbox itself keeps the workspace from being written.


@attrs.frozen(kw_only=True)
class Stage:
    """One trial as the host sees it. `folder` holds `workspace`, `home` and `tmp`."""

    run_id: str
    plan: Plan
    slot: Slot
    attempt: int
    task: Task
    arm: Arm
    provider: Provider
    provision: Provision
    folder: Path
    store: Store
    runner: Runner
    keep: Callable[[str, bytes | IO[bytes]], Artifact]  # Adds a named file to the trial's evidence.
    kept: Callable[[], tuple[Artifact, ...]] = tuple
    writable: bool = True  # Whether the agent may change its workspace.
    place: Place | None = None  # Set when the sandbox may be opened again, for another turn, command or trial.

    def holding(
        self, name: str, opener: Callable[[], contextlib.AbstractContextManager[T]]
    ) -> contextlib.AbstractContextManager[T]:
        """For a sandbox's machine: open until the place ends, or without one until this block does."""
        return contextlib.nullcontext(self.place.hold(name, opener)) if self.place else opener()

    def setting(self) -> Setting:
        """The trial as an agent on the host sees it. A sandbox changes what differs inside it."""
        home = self.folder / "home"

        def write_file(path: str, text: str) -> None:
            (home / path).parent.mkdir(parents=True, exist_ok=True)
            (home / path).write_text(text, "utf-8")

        return Setting(
            arm=self.arm,
            prompt=self.provision.prompt,
            argv=rooted(self.arm.argv, self.plan.root),
            provider=self.provider,
            workspace=f"{self.folder}/workspace",
            home=str(home),
            env={**environment(self.arm, str(home), f"{self.folder}/tmp"), **self.provision.env},
            mcp=self.provision.mcp,
            write_file=write_file,
            resumable=self.place is not None,
            resume=self.provision.resume,
        )


@attrs.frozen(kw_only=True)
class Observation:
    """What a sandbox saw for itself. It outranks what the agent reports."""

    events: tuple[Event, ...] = ()
    usage: Usage | None = None
    treated: bool | None = None
    outage: str | None = None


def environment(arm: Arm, home: str, tmp: str) -> dict[str, str]:
    """The minimal environment, and the variables that the arm names."""
    if missing := [name for name in arm.env if name not in os.environ]:
        message = f"The agent needs {', '.join(missing)}, which the environment does not have."
        raise EvxError("variable_missing", message, fix=f"Export {missing[0]}, or take it out of the agent's `env`.")
    minimal = {"PATH": os.environ.get("PATH", os.defpath), "HOME": home, "TMPDIR": tmp}
    minimal["LANG"] = os.environ.get("LANG", "C.UTF-8")
    return minimal | {name: os.environ[name] for name in arm.env}
