"""An agent that answers with its prompt in capitals. For an agent CLI with a model, subclass `AgentCli` instead."""

from collections.abc import Iterable

from evx.core import Arm, Command, Event, Exit, Harness, Provider, Setting, Trace, hookimpl


class MyPluginHarness:
    inherited = ()  # Files that the agent would load from folders above its workspace.
    can_be_read_only = True
    attaches_mcp = False

    def validate(self, arm: Arm) -> None:
        if arm.model:
            raise ValueError("model has no effect on myplugin.")

    def check(self, arm: Arm, root: str) -> str:
        """The agent's version. Raise an EvxError if it cannot run on this machine."""
        return "1.0"

    def provider(self, arm: Arm) -> Provider:
        return Provider()

    def command(self, setting: Setting) -> Command:
        return Command(argv=("tr", "a-z", "A-Z"), cwd=setting.workspace, env=setting.env, stdin=setting.prompt.encode())

    def decode(self, lines: Iterable[str], exit: Exit, arm: Arm) -> Trace:
        """Set `outage` when the provider was at fault, and `failure` when the agent says that it gave up."""
        answer = "".join(lines)
        return Trace(answer=answer, events=(Event(kind="message", text=answer),))


@hookimpl
def evx_harness() -> Harness:
    return MyPluginHarness()
