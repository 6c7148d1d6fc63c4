"""The Runner's limits, for a script that runs elsewhere."""

import threading
import time
from concurrent.futures import Future, wait

from evx.core.capture import Capture
from evx.core.errors import describe
from evx.core.process import Command, Exit, Runner
from evx.core.trial import Ending
from evx.plugins.sandboxes.guest.machine import Machine, Sink


def watch(machine: Machine, script: str, runner: Runner, command: Command, timeout: float) -> Exit:
    """After an early end the script still runs, and its output is dropped. The caller kills it from inside."""
    stdout, stderr = runner.captures(command)
    result: Future[int] = Future()
    listening, writing = True, threading.Lock()

    def into(capture: Capture) -> Sink:
        def add(data: bytes) -> None:
            with writing:
                if listening:
                    capture.add(data)

        return add

    def work() -> None:
        try:
            result.set_result(machine.stream(script, into(stdout), into(stderr)))
        except Exception as error:
            result.set_exception(error)

    started, early = time.monotonic(), Ending.INTERRUPTED if runner.stop.requested else None
    if not early:
        threading.Thread(target=work, daemon=True).start()
    while not (early or wait([result], 0.05).done or stdout.flooded or stderr.flooded):
        with writing:
            late = time.monotonic() - started >= timeout or bool(command.overdue and command.overdue(stdout))
        early = Ending.INTERRUPTED if runner.stop.requested else Ending.TIMED_OUT if late else None
    with writing:
        listening = False
    stdout.finish()
    early = Ending.FLOODED if stdout.flooded or stderr.flooded else early
    error = None if early else result.exception()
    code = None if early or error else result.result()
    ending, reason = runner.ending(early, code, describe(error) if error else None, timeout)
    seconds = time.monotonic() - started
    return Exit(ending=ending, reason=reason, code=code, seconds=seconds, stdout=stdout, stderr=stderr)
