"""`evx suite run`."""

import contextlib
import functools
import re
import signal
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from evx.core import workers
from evx.core.errors import Cancelled, EvxError, describe
from evx.core.execution import Listener
from evx.core.kit.executors import ExecutorOption, RateOption
from evx.core.kit.progress import progress
from evx.core.record import Record, now
from evx.plugins.account import saving as account
from evx.plugins.suites.events import Reporter
from evx.plugins.suites.pairs import Options, Pair, Which
from evx.plugins.suites.project import Project
from evx.plugins.suites.running import Invocation, record_root
from evx.plugins.suites.selection import select
from evx.plugins.suites.terminal import stdout_aside

_UNITS = {"": 0.001, "ms": 0.001, "s": 1, "m": 60, "h": 3600}
_AGAIN = "Run the same command again. Each attempt that has finished is carried."


def _seconds(typed: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|)", str(typed).strip().lower())
    if not found or not 0.001 <= (seconds := float(found[1]) * _UNITS[found[2]]) <= 604_800:
        raise typer.BadParameter(f'"{typed}" is not a time from 1 ms to a week, such as 30000, 30s or 5m.')
    return seconds


def _dollars(typed: str) -> float:
    if not re.fullmatch(r"\$?(\d{1,7}(\.\d*)?|\.\d+)", str(typed).strip()):
        raise typer.BadParameter(f'"{typed}" is not an amount of dollars, such as 2.50.')
    return float(str(typed).strip().removeprefix("$"))


def run(
    experiment: Annotated[
        str | None, typer.Argument(help="An experiment's id, or a folder of them. Default: all.")
    ] = None,
    evals: Annotated[list[str] | None, typer.Argument(help="Only the evals whose ids start with one of these.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Only the evals that have one of these tags.")] = None,
    attempts: Annotated[int | None, typer.Option(min=1, max=10_000, help="Attempts at each eval.")] = None,
    timeout: Annotated[
        float | None, typer.Option(parser=_seconds, metavar="MS", help="For each attempt. 30s and 5m work too.")
    ] = None,
    budget: Annotated[float | None, typer.Option(parser=_dollars, metavar="USD", help="For each experiment.")] = None,
    max_concurrency: Annotated[int | None, typer.Option(min=1, max=4096, help="Attempts at once.")] = None,
    max_build_concurrency: Annotated[int, typer.Option(min=1, max=64, help="Images built at once.")] = 2,
    early_exit: Annotated[
        bool | None, typer.Option("--early-exit/--no-early-exit", help="Stop attempting an eval once it has passed.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="A missed soft threshold fails its attempt.")] = False,
    rerun: Annotated[
        Which | None, typer.Option(help="Run these again in place of carrying them. Alone: failed.")
    ] = None,
    keep_sandbox: Annotated[
        Which | None, typer.Option(help="Run these, and keep their sandboxes. Alone: failed, and errored too.")
    ] = None,
    dry: Annotated[bool, typer.Option("--dry", help="Say why each slot would run or be carried, and stop.")] = False,
    teardown: Annotated[bool, typer.Option("--teardown", help="Run only the experiments' teardown.")] = False,
    junit: Annotated[Path | None, typer.Option(help="Also write JUnit XML here.")] = None,
    record: Annotated[Path | None, typer.Option(help="The record root. Default: .evx/record.")] = None,
    executor: ExecutorOption = None,
    trials_per_minute: RateOption = None,
    project: account.Project = None,
    local_only: account.LocalOnly = False,
    origin: account.ApiOrigin = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print events, one on each line.")] = False,
) -> int:
    """Run evals in an experiment. Exits 1 if one fails or errors, or if the budget ends first."""
    account.one_of({"--dry": dry, "--teardown": teardown})
    if keep_sandbox and workers.chosen()[0] != "local":
        raise EvxError("usage", "--keep-sandbox keeps files where a trial ran, so it needs --executor local.")
    new_saver = functools.partial(account.saving, local_only or dry or teardown, None if dry else project, origin)
    savers = [new_saver()]
    options = Options(
        attempts=attempts,
        timeout_seconds=timeout,
        budget=budget,
        max_concurrency=max_concurrency,
        max_build_concurrency=max_build_concurrency,
        trials_per_minute=trials_per_minute,
        early_exit=early_exit,
        strict=strict,
        rerun=rerun,
        keep_sandbox=keep_sandbox,
    )
    with stdout_aside() as out, _terminating_as_interrupt():
        found = Project.here()
        pairs, root = select(found, experiment, evals or (), tag or (), options), record_root(found, record)
        if teardown:
            return _tear_down(pairs, as_json, out.write)
        if not dry:
            invocation = Invocation(found, pairs, options, root)
            return _run(
                invocation, Reporter(invocation, out, as_json), as_json, junit and junit.absolute(), savers, new_saver
            )
    from evx.plugins.suites.listing import print_dry

    print_dry(found, pairs, options, root, as_json)
    return 0


def _run(
    invocation: Invocation,
    reporter: Reporter,
    as_json: bool,
    junit: Path | None,
    savers: list[account.Saver],
    new_saver: Callable[[], account.Saver],
) -> int:
    """The receipt is the last thing printed, however it ends."""

    def register(record: Record, folder: Path) -> None:
        savers.extend([new_saver()] if invocation.records else [])
        savers[-1].register(record, None, folder)

    fault: BaseException | None = None
    with reporter.listening():
        try:
            with savers[0].running(), contextlib.ExitStack() as stack:
                listeners: list[Listener] = [] if as_json else [stack.enter_context(progress())]
                invocation.run(listeners, register)
        except (Exception, KeyboardInterrupt) as error:
            fault = error
        if interrupted := isinstance(fault, Cancelled | KeyboardInterrupt):
            reporter.tell({"event": "interrupted"})
        if junit and invocation.records:
            _report(reporter, "junit", lambda: _junit(invocation.records, junit))
        clouds = [_report(reporter, "account", saver.save) for saver in savers if not fault]
    receipt = {"invocationId": invocation.id, "runIds": [record.run.header.id for record in invocation.records]}
    completion = "interrupted" if interrupted else "failed" if fault else "completed"
    times = {"startedAt": invocation.started_at, "completedAt": now(), "completion": completion}
    if as_json or invocation.records:
        reporter.conclude({**receipt, **times, "cloud": clouds}, "".join(saver.note for saver in savers))
    if isinstance(fault, EvxError):
        fault.message = reporter.clean(fault.message)
        fault.fix = _AGAIN if list(fault.fix or ())[:2] == ["evx", "resume"] else fault.fix
    if fault:
        raise fault
    return 0 if invocation.succeeded and not reporter.troubled else 1


def _report(reporter: Reporter, name: str, work: Callable[[], object]) -> object:
    try:
        return work()
    except (EvxError, OSError) as error:
        message = f"{name}: {describe(error)} {getattr(error, 'next_step', None) or ''}".strip()
        reporter.tell({"event": "reporter_error", "reporter": name, "required": True, "message": message})
        return getattr(error, "details", {}).get("cloud")


def _junit(records: Sequence[Record], path: Path) -> None:
    from evx.plugins.reports.exports import junit

    junit.write(records, path)


def _tear_down(pairs: Sequence[Pair], as_json: bool, write: Callable[[str], object]) -> int:
    import json

    from evx.core.kit.redaction import Redaction
    from evx.core.text import printable
    from evx.plugins.suites import notices, readiness

    events: list[dict[str, Any]] = []
    notices.listeners.append(events.append)
    for setup in {pair.experiment_id: pair.setup for pair in pairs}.values():
        with readiness.experiment_scope(setup, teardown_only=True):
            pass
    notices.listeners.remove(events.append)
    for event in map(Redaction().document, events):
        words = event.get("message") or f"Teardown of {event['experimentId']}: {event['status']}"
        write(f"{json.dumps(event) if as_json else printable(words)}\n")
    return int(any(event.get("status") == "failed" for event in events))


@contextlib.contextmanager
def _terminating_as_interrupt() -> Iterator[None]:
    """So that a teardown follows a SIGTERM that comes before or after the attempts."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
