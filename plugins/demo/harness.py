"""Runs a script as an agent with tools: it prints one event on each line, and is told of MCP servers in EVX_MCP."""

import contextlib
import json
import sys
from collections.abc import Iterable
from pathlib import Path

from evx.core.codec import STORED, ShapeError
from evx.core.hookspecs import hookimpl
from evx.core.kit import foreign
from evx.core.launch import Provider, Setting
from evx.core.plan import Arm
from evx.core.process import Command, Exit
from evx.core.protocols import Harness
from evx.core.trace import Event, Trace


class DemoHarness:
    inherited: tuple[str, ...] = ()
    attaches_mcp = True
    can_be_read_only = False

    def validate(self, arm: Arm) -> None:
        if not arm.scripted:
            raise ValueError("scripted must be true, since the demo harness is a script.")
        if arm.effort:
            raise ValueError("effort has no effect on a script.")

    def check(self, arm: Arm, root: str) -> str:
        return ""

    def provider(self, arm: Arm) -> Provider:
        return Provider()

    def command(self, setting: Setting) -> Command:
        argv = setting.argv or (sys.executable, "-I", "-S", str(Path(__file__).with_name("agent.py")))
        env = {**setting.env, "EVX_MCP": json.dumps({server.name: server.argv for server in setting.mcp})}
        return Command(argv=argv, cwd=setting.workspace, env=env, stdin=setting.prompt.encode())

    def decode(self, lines: Iterable[str], exit: Exit, arm: Arm) -> Trace:
        events = []
        for item in foreign.objects(lines):
            with contextlib.suppress(ShapeError):
                events.append(STORED.typed(item, Event))
        return Trace(
            answer="".join([each.text for each in events if each.kind == "message"][-1:]), events=tuple(events)
        )


@hookimpl
def evx_harness() -> Harness:
    return DemoHarness()
