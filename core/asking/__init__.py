"""The loop inside `judge`: each check declares its questions, they share a request, and each check concludes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from evx.core.asking.protocol import Answers, Ask, Backend, Bill, Question, Reply, TooLong, open_backend
from evx.core.asking.requests import Named, consult
from evx.core.errors import EvxError, describe, out_of_space

if TYPE_CHECKING:
    from evx.core.plan import Plan

R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)


class Decider(Protocol[R_co]):
    @property
    def name(self) -> str: ...

    def ask(self, subject: Any) -> Ask | R_co:
        """The questions, or the outcome when it needs none."""

    def conclude(self, subject: Any, answers: Answers) -> R_co: ...


class Outcomes(Generic[R]):
    """How a caller spells an error, and which of the outcomes of several windows is the worst."""

    def __init__(self, errored: Callable[[str, str], R], worst: Callable[[list[R]], R]) -> None:
        self.errored, self.worst = errored, worst


def settle(
    subject: Any,
    deciders: Sequence[Decider[R]],
    backend: Backend | Callable[[], Backend],
    bill: Bill,
    outcomes: Outcomes[R],
    plan: Plan | None = None,
) -> list[R]:
    """One outcome for each decider. A backend that is given as a function is opened only if something is asked."""
    results: list[Any] = []
    asking: list[Named] = []
    for decider in deciders:
        try:
            found = decider.ask(subject)
        except Exception as error:  # A broken check says nothing about the agent.
            found = outcomes.errored(decider.name, _cause(error))
        if type(found) is Ask:
            asking.append((decider.name, found))
        results.append(found)
    answered = iter(consult(asking, backend, bill, plan) if asking else ())
    for index, decider in enumerate(deciders):
        if type(results[index]) is Ask:
            try:
                if isinstance(sets := next(answered), Exception):
                    raise sets
                if len(sets) == 1:
                    results[index] = decider.conclude(subject, sets[0])
                else:
                    results[index] = outcomes.worst([decider.conclude(subject, answers) for answers in sets])
            except Exception as error:
                results[index] = outcomes.errored(decider.name, _cause(error))
    return results


def _cause(error: Exception) -> str:
    if out_of_space(error):
        raise error
    fix = error.fix if isinstance(error, EvxError) and isinstance(error.fix, str) else ""
    return f"{describe(error)} {fix}".rstrip()


__all__ = ["Answers", "Ask", "Backend", "Bill", "Outcomes", "Question", "Reply", "TooLong", "open_backend", "settle"]
