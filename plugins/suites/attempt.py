"""`t`, the argument of an eval."""

import fnmatch
import os
import shlex
from collections.abc import Sequence
from typing import Any, NoReturn

from evx.core.trial import Ending
from evx.plugins.suites.assertions import Assertion, Stopped, as_measure
from evx.plugins.suites.bench import Bench, Thread
from evx.plugins.suites.box import Missing
from evx.plugins.suites.matchers import matcher, shown
from evx.plugins.suites.scopes import Scope, Turn

_ITSELF = object()


class Conversation(Scope):
    """Turns that the agent remembers together. Its assertions are about these turns alone."""

    def __init__(self, bench: Bench) -> None:
        self._bench, self._thread = bench, Thread()
        super().__init__(bench.sheet, self._thread.exchanges)

    def send(self, prompt: str) -> Turn:
        return Turn(self._sheet, [self._bench.send(self._thread, prompt)])


class Attempt(Scope):
    """Its assertions are about all the turns so far, of every conversation."""

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench.sheet, bench.exchanges)
        self._bench = bench
        self.conversation = Conversation(bench)  # The one that `send` goes on with.
        self.sandbox = bench.box
        self.id, self.experiment = bench.pair.eval.id, bench.pair.experiment_id
        self.number = bench.stage.slot.repeat
        self.model = bench.stage.arm.model
        self.flags: dict[str, Any] = bench.pair.setup.experiment.flags

    def send(self, prompt: str) -> Turn:
        """Returns when the agent has replied. If it crashes, gives up or times out, the attempt has failed."""
        return self.conversation.send(prompt)

    def new_conversation(self) -> Conversation:
        """In the same workspace, with no memory of the others."""
        return Conversation(self._bench)

    def skip(self, reason: str) -> NoReturn:
        """An assertion that has already missed still fails the attempt."""
        self._bench.end(Ending.DECLINED, str(reason))
        raise Stopped

    def check(self, value: object, expected: object = _ITSELF) -> Assertion:
        """Against a matcher, pattern, function or plain value. Alone, the value is a bool or a measurement."""
        if expected is not _ITSELF:
            wanted = matcher(expected)
            return self._sheet.measure(
                wanted.description, lambda: wanted.measure(value), wanted.description, shown(value)
            )
        fact = "is true" if type(value).__name__.startswith("bool") else "measurement"
        return self._sheet.measure(fact, lambda: as_measure(value))

    def file(self, path: str, expected: object = None) -> Assertion:
        """The workspace has this file, with this in it."""
        if expected is None:
            return self._sheet.measure(f"{path} exists", lambda: self.sandbox.exists(path), "a file", "none")
        wanted = matcher(expected, in_text=True)
        fact = f"{path} {wanted.description}"
        try:
            text = self.sandbox.read(path)
        except Missing:
            return self._sheet.measure(fact, lambda: False, wanted.description, "no such file")
        return self._sheet.measure(fact, lambda: wanted.measure(text), wanted.description, shown(text))

    def no_file(self, path: str) -> Assertion:
        return self._sheet.measure(f"{path} does not exist", lambda: not self.sandbox.exists(path), "none", "a file")

    def changed(self, pattern: str = "*") -> Assertion:
        """Some file whose path matches, or that is in this folder, was added, changed or removed."""
        return self._about_changes(f"{pattern} is changed", pattern, True)

    def unchanged(self, pattern: str = "*") -> Assertion:
        return self._about_changes(f"{pattern} is unchanged", pattern, False)

    def command(
        self, command: str | Sequence[str], output: object = None, *, exit_code: int = 0, timeout: float = 600
    ) -> Assertion:
        """Run it in the sandbox. It ends with this code, and its stdout has this in it."""
        wanted = None if output is None else matcher(output, in_text=True)
        expected = f"exit {exit_code}" + (f", and stdout {wanted.description}" if wanted is not None else "")
        fact = f"`{command if isinstance(command, str) else shlex.join(map(str, command))}`: {expected}"
        with self._bench.clock.phase(f"test/command {self._sheet.place().rpartition('/')[2]}"):
            done = self.sandbox.run(command, timeout=timeout)
        ended = f"no exit within {timeout:g} s" if done.exit_code is None else f"exit {done.exit_code}"
        last_words = "\n".join((done.stdout + done.stderr).splitlines()[-8:])

        def observe() -> bool | float:
            return done.exit_code == exit_code and (wanted.measure(done.stdout) if wanted is not None else True)

        return self._sheet.measure(fact, observe, expected, f"{ended}, {shown(last_words)}")

    def _about_changes(self, fact: str, pattern: str, wanted: bool) -> Assertion:
        changes, pattern = self.sandbox.changes(), os.path.relpath(self.sandbox.path / pattern, self.sandbox.path)
        if pattern.split("/")[0] == "..":
            raise ValueError("Changes are known only for paths inside the workspace.")
        found = [
            path
            for path in changes
            if any(fnmatch.fnmatchcase(path, each) for each in (pattern, f"{pattern}/*", pattern.replace("**/", "")))
            or pattern in (".", path)
        ]
        listed = ", ".join(f"{path} {changes[path]}" for path in (list(changes) if wanted else found)[:20])
        return self._sheet.measure(fact, lambda: bool(found) == wanted, fact, listed or "no change")
