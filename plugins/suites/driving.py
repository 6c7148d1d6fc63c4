"""One attempt from setup to verdict."""

import contextlib
import copy
import json
import os
import shutil
import time
import traceback
from collections.abc import Callable, Iterator

import attrs

from evx.core import registry
from evx.core.errors import describe, out_of_space
from evx.core.judging import blame
from evx.core.launch import Provision, Stage
from evx.core.place import Place
from evx.core.scratch import remove
from evx.core.trial import Ending, Status, Verdict
from evx.core.turns import Outcome, Stopwatch
from evx.plugins.suites import asserts, keeping, lifecycle, reads
from evx.plugins.suites.assertions import Assertion, Stopped, Unavailable, decides, grade
from evx.plugins.suites.attempt import Attempt
from evx.plugins.suites.bench import Bench
from evx.plugins.suites.box import Box, Missing, SandboxDown
from evx.plugins.suites.exchanges import whole
from evx.plugins.suites.identity import code_files
from evx.plugins.suites.pairs import Options, Pair, Setup
from evx.plugins.suites.supervision import Overdue, strays, supervised

READS = "reads.json"


def drive(stage: Stage, clock: Stopwatch, pair: Pair, options: Options) -> Outcome:
    assert stage.place
    setup, place, own = pair.setup, stage.place, reads.Read()
    stage = attrs.evolve(stage, provision=_provision(stage, setup))
    bench = Bench(stage, pair, clock)
    with contextlib.ExitStack() as stack:
        stack.callback(_after, bench, place)
        try:
            _enter(bench, place)
            with setup.project.reads.attempt(own):
                with clock.phase("prepare") if setup.scope("eval") else contextlib.nullcontext():
                    stack.enter_context(lifecycle.entered(setup, "eval", stage.runner.stop, stage, pair.eval.id))
                with clock.phase("test"):
                    _test(bench)
        except Unavailable as error:
            bench.end(Ending.OUTAGE, str(error))
        if stage.runner.stop.requested and bench.ending is Ending.OUTAGE:
            bench.ending, bench.reason = Ending.INTERRUPTED, "It was cancelled."
        with clock.phase("judge"), reads.paused():
            verdicts = bench.sheet.verdicts(asking=bench.ending is Ending.FINISHED)
        ending, verdict = _verdict(bench, verdicts, options.strict)
        if keeping.wanted(options.keep_sandbox, verdict.status):
            keeping.keep(stage, pair, verdict.status)
    if read := setup.project.reads.of(own, code_files(setup)):
        stage.keep(READS, json.dumps(read).encode())
    seconds = sum(each.seconds for each in bench.exchanges)
    return Outcome(trace=whole(bench.exchanges), ending=ending, seconds=seconds, verdict=verdict, verdicts=verdicts)


def _provision(stage: Stage, setup: Setup) -> Provision:
    agent = setup.agent
    provision = Provision(prompt="", env=agent.settings)
    if not (agent.mcp or agent.bin):
        return provision
    from evx.plugins.sandboxes.equipment import equipped

    provision = equipped(provision, stage.arm, stage.plan.root)
    servers = (attrs.evolve(each, env={**agent.mcp[each.name].settings, **each.env}) for each in provision.mcp)
    files = (str(setup.project.root / name) for name in agent.files)
    return attrs.evolve(provision, mcp=tuple(servers), paths=(*provision.paths, *files))


def _enter(bench: Bench, place: Place) -> None:
    """Whatever of the group's and the sandbox's setup is not done yet."""
    stage, setup = bench.stage, bench.pair.setup
    if stopped := place.held.get("stopped"):
        raise Unavailable(f"Its group was stopped, since the sandbox became unavailable. {stopped}")
    bench.prepared = bool(setup.scope("sandbox") or setup.scope("eval"))
    try:
        if setup.band:
            place.hold("group", lambda: lifecycle.entered(setup, "group", stage.runner.stop))
        if setup.scope("sandbox") and "sandbox" not in place.held:
            with bench.clock.phase("sandbox"):
                place.hold("sandbox", lambda: _sandbox(stage, setup))
    except Unavailable:
        bench.sandbox_down = True
        raise
    if (base := stage.folder / "base").is_dir():
        shutil.copytree(base, stage.folder / "workspace", True, _present_in(stage), dirs_exist_ok=True)


@contextlib.contextmanager
def _sandbox(stage: Stage, setup: Setup) -> Iterator[None]:
    """In a shared sandbox, setup starts in an empty workspace, and what it leaves there is given to every attempt."""
    workspace, aside = stage.folder / "workspace", stage.folder / "aside"
    if not registry.get("sandbox", stage.arm.sandbox).uses_host_programs:  # The machine must outlast the teardown.
        Box(stage, setup.project.root, lambda: contextlib.nullcontext(600.0)).run("true")
    with contextlib.ExitStack() as stack:
        if setup.shares:
            workspace.rename(aside)
            workspace.mkdir()
        try:
            stack.enter_context(lifecycle.entered(setup, "sandbox", stage.runner.stop, stage))
        finally:
            if setup.shares:
                workspace.rename(stage.folder / "base")
                aside.rename(workspace)
        yield


def _present_in(stage: Stage) -> Callable[[str, list[str]], list[str]]:
    """For `copytree`: an eval's own files win."""

    def ignored(folder: str, names: list[str]) -> list[str]:
        target = stage.folder / "workspace" / os.path.relpath(folder, stage.folder / "base")
        return [name for name in names if os.path.lexists(target / name) and not (target / name).is_dir()]

    return ignored


def _after(bench: Bench, place: Place) -> None:
    setup = bench.pair.setup
    if not setup.shares:
        with bench.clock.phase("teardown") if place.held else contextlib.nullcontext():
            place.release()
    elif bench.sandbox_down:
        stops = setup.band and (setup.band.group.on_unavailable == "stop-group" or "group" not in place.held)
        place.release(sparing="group")
        for name in ("home", "tmp", "base"):
            if (place.folder / name).exists():
                remove(place.folder / name)
        if stops:
            place.hold("stopped", lambda: contextlib.nullcontext(bench.reason or "It failed."))


def _test(bench: Bench) -> None:
    pair, stop = bench.pair, bench.stage.runner.stop
    definition = pair.setup.definition

    def work() -> object:
        asserts.on_held.set(lambda text: None if bench.in_own_agent else bench.sheet.held(text))
        case = copy.deepcopy(pair.eval.case) if isinstance(pair.eval.case, dict | list) else pair.eval.case
        return definition.function(Attempt(bench), *(() if definition.options.cases is None else (case,)))

    bench.deadline = time.monotonic() + pair.setup.timeout
    try:
        with strays(definition.file) as errors:
            returned = supervised(work, bench.deadline, stop, bench.close)
        if errors:
            raise Unavailable(f"another thread died of {describe(errors[0])}")
        if returned is False:
            bench.sheet.note("the eval returned False", "", {"score": False})
        elif not isinstance(returned, Assertion | bool | None):
            raise Unavailable(f"the eval returned a {type(returned).__name__}, which checks nothing. Assert on it")
    except Overdue:
        bench.cut_short = True
    except Stopped:
        pass
    except BaseException as error:
        _raised(bench, error)
    if bench.cut_short:  # Even if the eval caught that and went on to its end.
        _overdue(bench)
    bench.close()


def _overdue(bench: Bench) -> None:
    """What still runs could write to the workspace of the next attempt."""
    bench.sandbox_down |= bench.in_own_agent
    if bench.stage.runner.stop.requested:
        bench.end(Ending.INTERRUPTED, "It was cancelled.")
    elif bench.in_own_agent:
        bench.end(Ending.TIMED_OUT, bench.late())
    else:
        bench.end(Ending.OUTAGE, f"The eval's own code was still running after {bench.pair.setup.timeout:g} s.")


def _raised(bench: Bench, error: BaseException) -> None:
    if out_of_space(error):
        raise error
    sources = bench.pair.setup.project.sources
    lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    place = next((f"{sources.relative(file)}:{line}" for file, line in reversed(lines) if file in sources.files), "")
    kind = f"{type(error).__module__}.{type(error).__name__}"
    bench.sandbox_down |= isinstance(error, SandboxDown)
    if kind == "builtins.Skipped":  # pytest.skip()
        bench.end(Ending.DECLINED, str(error))
    elif isinstance(error, AssertionError | Missing) or kind == "builtins.Failed":
        text, message, sides = vars(error).get("evx_miss", (str(error) or "assert", None, []))
        said = [str(message)] if message is not None else []
        said += [f"left is {sides[0]}, right is {sides[1]}"] if len(sides) == 2 else []
        notes = dict(zip(("received", "expected"), sides, strict=False))
        bench.sheet.note(text, place, {"score": False, "miss": "; ".join(said)}, **notes)
    elif isinstance(error, Unavailable):
        bench.end(Ending.OUTAGE, f"{place}: unavailable: {error}".removeprefix(": "))
    else:
        bench.end(Ending.OUTAGE, f"{place}: the eval raised {describe(error)}")
        bench.stage.keep("eval.stderr", "".join(traceback.format_exception(error)).encode(errors="replace"))


def _verdict(bench: Bench, verdicts: tuple[Verdict, ...], strict: bool) -> tuple[Ending, Verdict]:
    missed = any(
        each.status is not Status.PASSED and not each.metrics.get("optional") and decides(each, strict)
        for each in verdicts
    )
    if bench.ending is Ending.FINISHED or (bench.ending is Ending.DECLINED and missed):
        return Ending.FINISHED, grade(verdicts, strict=strict)
    return bench.ending, Verdict(blame(bench.ending), reason=bench.reason)
