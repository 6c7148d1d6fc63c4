"""Any program as an agent: the prompt goes to its stdin, and its stdout is its answer."""

from collections.abc import Iterable

from evx.core.hookspecs import hookimpl
from evx.core.launch import Provider, Setting
from evx.core.plan import Arm
from evx.core.process import Command, Exit
from evx.core.protocols import Harness
from evx.core.text import clip
from evx.core.trace import MAX_EVENT_TEXT, Event, Trace


class CommandHarness:
    inherited: tuple[str, ...] = ()
    attaches_mcp = False
    reports_usage = False
    can_be_read_only = False

    def validate(self, arm: Arm) -> None:
        if not arm.argv:
            raise ValueError("argv is missing. It is the command that starts the agent.")
        for key, value in {"effort": arm.effort, "baseUrl": arm.base_url, "apiKeyEnv": arm.api_key_env}.items():
            if value is not None:
                raise ValueError(f"{key} has no effect on a command. Pass it through argv or env.")

    def check(self, arm: Arm, root: str) -> str:
        return ""

    def provider(self, arm: Arm) -> Provider:
        return Provider()

    def command(self, setting: Setting) -> Command:
        return Command(argv=setting.argv, cwd=setting.workspace, env=setting.env, stdin=setting.prompt.encode())

    def decode(self, lines: Iterable[str], exit: Exit, arm: Arm) -> Trace:
        answer = "".join(lines)
        events = (Event(kind="message", text=clip(answer, MAX_EVENT_TEXT)),) if answer else ()
        return Trace(answer=answer, events=events, model=arm.model)


@hookimpl
def evx_harness() -> Harness:
    return CommandHarness()
