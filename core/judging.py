"""`judge`, the only way to a verdict, and the protocol that every kind of check shares."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Literal, Protocol

import attrs

from evx.core import registry
from evx.core.errors import describe, out_of_space
from evx.core.plan import Check
from evx.core.process import Runner
from evx.core.text import clip
from evx.core.trace import Trace
from evx.core.trial import Ending, Status, Verdict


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


@attrs.frozen(kw_only=True)
class Question:
    id: str
    kind: Literal["yes_no", "choice", "rubric"]
    text: str
    options: tuple[str, ...] = ()


class Verifier(Protocol):
    """A verifier may also have `questions(subject, check) -> Sequence[Question]`, to be answered before `verify`."""

    def verify(self, subject: Subject, check: Check) -> Verdict:
        """FAILED only for the agent's fault. An exception becomes ERRORED."""


class Backend(Protocol):
    def answer(self, subject: Subject, questions: Sequence[Question]) -> Mapping[str, Any]:
        """One request for all the questions. Returns the answers by question id."""


def judge(subject: Subject, checks: Sequence[Check], backend: Backend | None = None) -> tuple[Verdict, ...]:
    """One verdict for each check. The questions of all checks go to the backend together."""
    asked = [_guarded(_questions, subject, check) for check in checks]
    packed = [
        attrs.evolve(question, id=f"{check.name}.{question.id}")
        for check, questions in zip(checks, asked, strict=True)
        if not isinstance(questions, Verdict)
        for question in questions
    ]
    answers = _guarded(_ask, backend, subject, packed) if packed else {}
    verdicts = [_guarded(_verify, subject, *each, answers) for each in zip(checks, asked, strict=True)]
    return tuple(
        attrs.evolve(verdict, check=check.name, reason=clip(verdict.reason))
        for check, verdict in zip(checks, verdicts, strict=True)
    )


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


def _guarded(step: Callable[..., Any], *arguments: object) -> Any:
    try:
        return step(*arguments)
    except Exception as error:  # A broken check says nothing about the agent.
        if out_of_space(error):
            raise
        return Verdict(Status.ERRORED, reason=describe(error))


def _questions(subject: Subject, check: Check) -> list[Question]:
    declare = getattr(registry.get("verifier", check.verifier), "questions", None)
    return list(declare(subject, check)) if declare else []


def _ask(backend: Backend | None, subject: Subject, questions: list[Question]) -> Mapping[str, Any] | Verdict:
    if backend is None:
        return Verdict(Status.ERRORED, reason="The check asks a model, and no backend was named.")
    return backend.answer(subject, questions)


def _verify(
    subject: Subject, check: Check, asked: list[Question] | Verdict, answers: Mapping[str, Any] | Verdict
) -> Verdict:
    if isinstance(asked, Verdict):
        return asked
    if asked:
        if isinstance(answers, Verdict):
            return answers
        own = {question.id: answers.get(f"{check.name}.{question.id}") for question in asked}
        if missing := [id for id, answer in own.items() if answer is None]:
            return Verdict(Status.ERRORED, reason=f"The backend did not answer {', '.join(missing)}.")
        subject = attrs.evolve(subject, answers=own)
    verdict = registry.get("verifier", check.verifier).verify(subject, check)
    if not isinstance(verdict, Verdict) or not isinstance(verdict.status, Status):
        raise TypeError(f"the verifier {check.verifier} returned no Verdict")
    return verdict
