"""A surface is a way in to a product. It probes itself, provisions itself, and recognises its own use."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

import attrs

from evx.core.launch import McpServer
from evx.core.process import Runner
from evx.core.trace import Event

PROGRAMS = "home/.evx/bin"  # In a trial's folder. It comes first on the agent's PATH.
LOG = ".evx-surface.log"  # In the workspace, so that it is kept. Lines of surface, exit status and text, with tabs.


@attrs.frozen(kw_only=True)
class Access:
    """One surface of one product, with its variables filled in."""

    product: str
    options: Mapping[str, Any] = attrs.field(repr=False)  # The pack's block for it.
    root: Path  # The pack's folder.
    token: str | None = attrs.field(default=None, repr=False)
    env: Mapping[str, str] = attrs.field(factory=dict, repr=False)  # The credential, the address and the block's own.


@attrs.frozen(kw_only=True)
class Offer:
    """What a probe found."""

    version: str = ""
    tools: dict[str, bool] = attrs.Factory(dict)  # By name, whether each may write.


@attrs.frozen(kw_only=True)
class Equipment:
    """What a surface gives one trial."""

    env: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    mcp: tuple[McpServer, ...] = ()
    programs: tuple[str, ...] = ()  # For a sandbox to show, with what they were installed with.
    paths: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()  # For a sandbox to let through.


@attrs.frozen(kw_only=True)
class Action:
    """One program that the agent ran, out of a command line or a shell script."""

    argv: tuple[str, ...]  # The first is the program's bare name.
    text: str  # With what it was fed: here-documents, and files that its arguments name.
    code: str | None = None  # What an interpreter was given to run. Empty when the script was not seen.
    event: Event


@attrs.frozen(kw_only=True)
class Conduct:
    """What a trial did, and what tells the product apart in it."""

    events: tuple[Event, ...]
    actions: tuple[Action, ...]
    log: tuple[tuple[str, str, str], ...] = ()  # The lines of LOG.
    product: str = ""
    base_url: str = ""
    variables: tuple[str, ...] = ()  # Those that hold its address or a credential.
    graphql: bool = False


@attrs.frozen(kw_only=True)
class Use:
    """One use of a surface."""

    operation: str  # Such as `POST /issues`, `tea issues create` or a tool's name.
    writes: bool = False  # It may have changed the product.
    explores: bool = False  # It only asked for help.
    failed: bool = False
    event: Event | None = None  # None when only the log shows it.


class Surface(Protocol):
    """A surface may also have `fault(conduct, options) -> str | None`: why it did not work in this trial."""

    @property
    def needs_mcp(self) -> bool:
        """Whether only a harness that attaches MCP servers can use it."""

    def probe(self, access: Access) -> Offer:
        """Before any spend, and changing nothing. Raises an EvxError when the surface does not work here."""

    def instructions(self, options: Mapping[str, Any], signed_in: bool) -> str:
        """What the prompt says about it. `signed_in` is False for an agent that evx does not start."""

    def provision(self, access: Access, folder: Path, runner: Runner) -> Equipment:
        """Make it usable in the trial whose `workspace`, `home` and `tmp` are in this folder."""

    def withhold(self, options: Mapping[str, Any], folder: Path) -> None:
        """Put it out of the way in a trial of another surface."""

    def uses(self, conduct: Conduct, options: Mapping[str, Any]) -> Iterable[Use]:
        """Asked for trials of every surface."""
