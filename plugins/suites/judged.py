"""`t.judge`."""

from collections.abc import Mapping
from typing import Any

import attrs

from evx.core.judging import Subject
from evx.plugins.suites.assertions import Assertion, Sheet, Unavailable
from evx.plugins.suites.exchanges import Exchange, whole
from evx.plugins.suites.matchers import shown


class Judging:
    """Assertions that a model measures. Each is about the scope's latest reply, or about `on`."""

    def __init__(self, sheet: Sheet, exchanges: list[Exchange]) -> None:
        self._sheet, self._exchanges = sheet, exchanges

    def closed_qa(self, question: str, *, on: str | None = None) -> Assertion:
        """How likely the answer to a yes-or-no question is yes."""
        return self._sheet.ask(f"judge: {question}", "closed_qa", self._state(on), question=question)

    def factuality(self, reference: str, *, on: str | None = None) -> Assertion:
        if not reference:
            raise Unavailable("the reference is empty")
        fact = f"judge: agrees with {shown(reference)}"
        return self._sheet.ask(fact, "factuality", self._state(on) | {"reference": str(reference)})

    def summarizes(self, source: str, *, on: str | None = None) -> Assertion:
        """The lower of two measurements: nothing is made up, and the main points are there."""
        if not source:
            raise Unavailable("the source is empty")
        return self._sheet.ask("judge: summarizes its source", "summarizes", self._state(on) | {"source": str(source)})

    def decision(
        self, eval: str | Mapping[str, Any], *, sample: Mapping[str, Any] | None = None, **options: Any
    ) -> Assertion:
        """One of the evals of `evx judge list`, or one written out as a mapping, on the scope's whole trace."""
        name, answer = eval if isinstance(eval, str) else eval.get("name", "decision"), self._state(None)["answer"]
        if str(name).startswith("agent.") and any(each.hidden == "all" for each in self._exchanges):
            return self._sheet.add(
                f"judge: {name}", "assertion", {"threshold": 1, "unavailable": "the agent reports no tool calls"}
            )
        subject = Subject(trace=attrs.evolve(whole(self._exchanges), answer=answer))
        asked = {
            "eval": eval if isinstance(eval, str) else dict(eval),
            "options": options,
            "sample": dict(sample or {}),
        }
        return self._sheet.add(f"judge: {name}", "decision", asked, self._sheet.shared(subject))

    def _state(self, on: str | None) -> dict[str, Any]:
        if on is None and not self._exchanges:
            raise Unavailable("nothing has been sent to the agent")
        said = [{"user": each.prompt, "agent": each.trace.answer} for each in self._exchanges]
        state = {"request": said[-1]["user"] if said else "", "answer": said[-1]["agent"] if on is None else on}
        return state | ({"earlier_turns": said[:-1]} if said[1:] else {})
