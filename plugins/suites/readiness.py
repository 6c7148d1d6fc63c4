"""What is asked before any agent is paid: the arms, the judges, and the experiments' own setup."""

import contextlib
import re
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import attrs

from evx.core.asking import Question, open_backend
from evx.core.errors import EvxError
from evx.core.execution import preflight
from evx.core.kit.budget import require_prices
from evx.core.plan import Plan
from evx.core.process import Stop
from evx.plugins.suites import notices
from evx.plugins.suites.pairs import OWN_AGENTS, Options, Setup

_RECIPES = re.compile(rb"judge\s*\.\s*(closed_qa|factuality|summarizes)\b")


def examined(plan: Plan, setups: Sequence[Setup], options: Options) -> dict[str, str]:
    """The versions of what the arms run on. Images are built here."""
    arms = {setup.arm.id: setup for setup in setups}
    for setup in arms.values():
        if setup.budget is not None and setup.arm.harness not in OWN_AGENTS:
            require_prices(
                attrs.evolve(plan, arms=(setup.arm,), limits=attrs.evolve(plan.limits, budget_usd=setup.budget))
            )
    plans = [attrs.evolve(plan, arms=(setup.arm,)) for setup in arms.values()] or [attrs.evolve(plan, arms=())]
    with ThreadPoolExecutor(options.max_build_concurrency) as pool:
        return {part: version for found in pool.map(preflight, plans) for part, version in found.items()}


def unjudgeable(setups: Sequence[Setup]) -> dict[Setup, str]:
    """Why some evals could get no verdict. One whose judge may be optional runs all the same."""
    problems: dict[str | None, str | None] = {}
    found = {}
    for setup in setups:
        if setup.judge and ((spec := setup.judge.spec) or _RECIPES.search(setup.source)):
            if spec not in problems:
                problems[spec] = _precheck(spec)
            if (problem := problems[spec]) and b".optional(" not in setup.source:
                found[setup] = problem
    return found


def _precheck(spec: str | None) -> str | None:
    code, problem = "judge-model-unresolved", "No judge is named. Add `judge=Judge(model=...)` to evx.config.py."
    if spec:
        try:
            with timed("judge_precheck"):
                open_backend(spec).answer({"text": "ok"}, {"q": Question("yes_no", "Is `text` the word ok?")})
            return None
        except EvxError as error:
            code = "judge-key-unresolved" if error.code == "backend_key_missing" else "judge-unavailable"
            problem = f"The judge is unavailable: {error}"
    notices.warn(code, problem, level="error", phase="judge.precheck")
    return problem


@contextlib.contextmanager
def experiment_scope(setup: Setup, *, teardown_only: bool = False) -> Iterator[str | None]:
    """Yields why the setup failed, if it did. The teardown follows either way."""
    if not setup.scope("experiment"):
        yield None
        return
    from evx.plugins.suites import lifecycle

    problem, about = None, {"experimentId": setup.variant.id}
    scope = lifecycle.Scoped(setup, "experiment")
    try:
        try:
            if teardown_only:
                scope.begun = scope.plugins
            else:
                with timed("experiment_setup", **about):
                    scope.set_up(Stop())
        except lifecycle.StepFailed as error:
            problem = str(error)
        yield problem
    finally:
        with contextlib.suppress(lifecycle.StepFailed), timed("experiment_teardown", **about):
            if not scope.tear_down():
                raise lifecycle.StepFailed


@contextlib.contextmanager
def timed(event: str, **about: str) -> Iterator[None]:
    notices.tell({"event": event, **about, "status": "started"})
    started, status = time.monotonic(), "failed"
    try:
        yield
        status = "done"
    finally:
        notices.tell(
            {"event": event, **about, "status": status, "durationMs": round((time.monotonic() - started) * 1000)}
        )
