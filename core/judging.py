"""`judge`, the only way to a verdict, and the protocol that every kind of check shares."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Protocol

import attrs

from evx.core import registry
from evx.core.asking import Answers, Ask, Backend, Bill, Outcomes, Question, open_backend, settle
from evx.core.codec import camel
from evx.core.errors import EvxError
from evx.core.plan import Check, Plan
from evx.core.process import Runner
from evx.core.text import clip
from evx.core.trace import Trace
from evx.core.trial import Ending, Status, Verdict

__all__ = ["Backend", "Question", "Site", "Subject", "Verifier", "blame", "judge", "overall"]


@attrs.frozen(kw_only=True)
class Site:
    """Where a trial left its work. No process of the agent is alive."""

    workspace: Path
    root: str
    runner: Runner
    keep: Callable[[str, bytes | IO[bytes]], object]  # Adds a named file to the trial's evidence.


@attrs.frozen(kw_only=True)
class Subject:
    """What is judged. It does not say which arm made it."""

    trace: Trace
    site: Site | None = None  # None for a trace that came without a workspace.
    facts: Mapping[str, Any] = attrs.Factory(dict)  # From the job's provision, never from the agent.
    answers: Mapping[str, Any] = attrs.Factory(dict)  # To the questions that this check declared, by their ids.


class Verifier(Protocol):
    """A verifier may also have `ask(subject, check) -> Ask | None`. The answers reach `verify` in the subject.

    Where the evidence is windowed, `verify` is called for each window and the worst verdict stands.
    """

    def verify(self, subject: Subject, check: Check) -> Verdict:
        """FAILED only for the agent's fault. An exception becomes ERRORED."""


def judge(
    subject: Subject, checks: Sequence[Check], backend: Backend | str | None = None, plan: Plan | None = None
) -> tuple[Verdict, ...]:
    """One verdict for each check. The questions for one backend go to it together, redacted with what `plan` knows.

    `backend` serves the checks that do not name their own in the option `backend`.
    """
    steps = [_Step(check) for check in checks]
    verdicts: dict[_Step, Verdict] = {}
    for own in dict.fromkeys(step.backend for step in steps):
        group, bill = [step for step in steps if step.backend == own], Bill()
        opener = functools.partial(_opened, own or backend)
        for step, verdict in zip(group, settle(subject, group, opener, bill, _OUTCOMES, plan), strict=True):
            verdicts[step] = (
                _labelled(verdict, bill, step is next(each for each in group if each.asked)) if step.asked else verdict
            )
    return tuple(attrs.evolve(verdicts[step], check=step.name, reason=clip(verdicts[step].reason)) for step in steps)


def overall(verdicts: Sequence[Verdict]) -> Verdict:
    """The first verdict of the gravest kind. Where nothing was checked, nothing passed."""
    gravity = (Status.ERRORED, Status.FAILED, Status.SKIPPED, Status.PASSED)
    nothing = Verdict(Status.ERRORED, reason="The task has no check.")
    return min(verdicts, key=lambda verdict: gravity.index(verdict.status), default=nothing)


def blame(ending: Ending) -> Status:
    """The status of a trial whose agent did not finish, whatever it left behind."""
    if ending in (Ending.CRASHED, Ending.TIMED_OUT, Ending.FLOODED):
        return Status.FAILED
    return Status.ERRORED if ending is Ending.OUTAGE else Status.SKIPPED


class _Step:
    def __init__(self, check: Check) -> None:
        self.check, self.name, self.asked = check, check.name, False
        self.backend = own if isinstance(own := check.options.get("backend"), str) else None

    def ask(self, subject: Subject) -> Ask | Verdict:
        declare = getattr(registry.get("verifier", self.check.verifier), "ask", None)
        ask: Ask | None = declare(subject, self.check) if declare else None
        self.asked = bool(ask and ask.questions)
        return ask if ask and self.asked else self.conclude(subject, {})

    def conclude(self, subject: Subject, answers: Answers) -> Verdict:
        answered = attrs.evolve(subject, answers=answers) if answers else subject
        verdict = registry.get("verifier", self.check.verifier).verify(answered, self.check)
        if not isinstance(verdict, Verdict) or not isinstance(verdict.status, Status):
            raise TypeError(f"the verifier {self.check.verifier} returned no Verdict")
        return verdict


def _opened(backend: Backend | str | None) -> Backend:
    if backend is None:
        raise EvxError("backend_missing", "The check asks a model, and no backend was named.")
    return open_backend(backend) if isinstance(backend, str) else backend


def _labelled(verdict: Verdict, bill: Bill, first: bool) -> Verdict:
    """Each verdict names its judge, and the first one carries the cost of the request that they shared."""
    if bill.backend is None:
        return verdict
    usage = {camel(key): value for key, value in bill.to_dict().items() if key != "backend"}
    metrics = verdict.metrics | {"backend": bill.backend} | ({"backendUsage": usage} if first else {})
    return attrs.evolve(verdict, metrics=metrics, reason=f"{verdict.reason} (judge: {bill.backend})".lstrip())


_OUTCOMES = Outcomes[Verdict](
    errored=lambda _, reason: Verdict(Status.ERRORED, reason=reason),
    worst=lambda verdicts: overall(sorted(verdicts, key=lambda verdict: verdict.score or 0)),
)
