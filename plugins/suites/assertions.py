"""An attempt's assertions. Each becomes a Check for `judge`, and their verdicts become the attempt's."""

import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, Literal, Self, SupportsFloat

import attrs

from evx.core.judging import Subject, judge, overall
from evx.core.plan import Check, Plan
from evx.core.text import clip
from evx.core.trace import Trace
from evx.core.trial import Status, Verdict
from evx.plugins.suites.sources import Sources

Role = Literal["hard", "soft", "score"]
MAX_ASSERTIONS = 10_000
_THRESHOLD = 0.6  # Above a judge's "I cannot tell".
_NO_TRACE = Subject(trace=Trace())


class Unavailable(Exception):
    """The evidence is missing, or the agent could not be reached. The attempt is errored, and is not carried."""


class Stopped(BaseException):
    """Ends an eval whose outcome is already on record. `except Exception` does not catch it."""


class Assertion:
    """It is hard unless told otherwise: a miss fails the attempt, and later assertions still run."""

    def __init__(self, sheet: "Sheet", check: Check, subject: Subject, notes: dict[str, Any]) -> None:
        self._sheet, self.check, self.subject, self.notes = sheet, check, subject, notes
        self.verdict: Verdict | None = None

    def gate(self, threshold: float | None = None) -> Self:
        """Fail the attempt below this measurement."""
        return self._set("hard", threshold)

    def at_least(self, threshold: float) -> Self:
        """Record whether the measurement reaches this. A miss fails the attempt only under `--strict`."""
        return self._set("soft", threshold)

    def soft(self) -> Self:
        """As `at_least`, for an assertion that holds or does not."""
        return self._set("soft", None)

    def score(self, points: float = 1) -> Self:
        """Add these points for a match, or times the measurement. Alone, it never fails the attempt."""
        if not -1e9 < points < 1e9:
            raise ValueError(f"score() takes a number of points, not {points!r}.")
        self.notes["points"] = float(points)
        self.notes.setdefault("role", "score")
        return self

    def optional(self) -> Self:
        """Leave it out where its evidence is unavailable."""
        self.notes["optional"] = True
        return self

    def named(self, name: str) -> Self:
        self.notes["fact"] = str(name)
        return self

    def or_stop(self) -> Self:
        """Judge it now, as a hard assertion, and end the eval unless it holds."""
        self.notes["role"] = "hard"
        verdict = self._judged()
        waived = verdict.status is Status.ERRORED and self.notes.get("optional")
        if verdict.status is not Status.PASSED and not waived:
            raise Stopped
        return self

    def __bool__(self) -> bool:
        """Judge it now, for an `assert` or a branch. Where its evidence is missing, it is neither true nor false."""
        if (verdict := self._judged()).status is Status.ERRORED:
            raise Unavailable(verdict.reason.removeprefix("unavailable: "))
        return verdict.status is Status.PASSED

    def _judged(self) -> Verdict:
        self._sheet.settle([self])
        assert self.verdict
        return self.verdict

    def _set(self, role: Role, threshold: float | None) -> Self:
        if self.verdict:
            raise ValueError("The assertion has been judged already. Put or_stop() last.")
        if threshold is not None:
            if not 0 <= threshold <= 1:
                raise ValueError(f"A threshold is from 0 to 1, not {threshold!r}.")
            if "threshold" not in self.check.options:
                raise ValueError("A decision eval has a threshold of its own. Pass it as an option, and use soft().")
            self.check.options["threshold"] = float(threshold)
        self.notes["role"] = role
        return self


class Sheet:
    """The assertions of one attempt, in order."""

    def __init__(self, sources: Sources, plan: Plan, backend: str | None, alive: Callable[[], None]) -> None:
        self._sources, self._plan, self._backend, self._alive = sources, plan, backend, alive
        self._all: list[Assertion] = []
        self._held: set[tuple[str, str]] = set()

    def add(
        self, fact: str, verifier: str, options: dict[str, Any], subject: Subject = _NO_TRACE, **notes: Any
    ) -> Assertion:
        self._alive()
        if len(self._all) >= MAX_ASSERTIONS:
            raise ValueError(f"An attempt may make up to {MAX_ASSERTIONS:,} assertions.")
        check = Check(name=f"a{len(self._all) + 1}", verifier=verifier, options=options)
        self._all.append(
            made := Assertion(self, check, subject, {"fact": clip(fact, 300), "place": self.place(), **notes})
        )
        return made

    def measure(
        self, fact: str, observe: Callable[[], bool | float], expected: str = "", received: str = ""
    ) -> Assertion:
        """`observe` runs now, since what it looks at may change."""
        options: dict[str, Any] = {"threshold": _THRESHOLD}
        try:
            options["score"] = as_measure(observe())
        except Unavailable as missing:
            options["unavailable"] = str(missing) or "no reason given"
        if options.get("score") is True or not received:
            return self.add(fact, "assertion", options)
        options["miss"] = f"received {(received := clip(received, 500))}"
        return self.add(fact, "assertion", options, expected=clip(expected, 500), received=received)

    def ask(self, fact: str, recipe: str, state: dict[str, Any], **more: str) -> Assertion:
        return self.add(fact, "assertion", {"threshold": _THRESHOLD, "recipe": recipe, "state": state, **more})

    def shared(self, subject: Subject) -> Subject:
        """The same object as an earlier assertion's, if it is equal."""
        return next((each.subject for each in reversed(self._all) if each.subject == subject), subject)

    def held(self, text: str) -> None:
        """A plain `assert` that held. One in a loop is listed once."""
        if (key := (text, self.place())) not in self._held:
            self._held.add(key)
            self.measure(text, lambda: True)

    def note(self, fact: str, place: str, options: dict[str, Any], **notes: Any) -> None:
        """For what an eval raised, once it has ended."""
        check = Check(name=f"a{len(self._all) + 1}", verifier="assertion", options={"threshold": 1, **options})
        self._all.append(Assertion(self, check, _NO_TRACE, {"fact": clip(fact, 300), "place": place, **notes}))

    def place(self) -> str:
        """The innermost line of the user's."""
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_code.co_filename not in self._sources.files:
            frame = frame.f_back
        return f"{self._sources.relative(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""

    def settle(self, assertions: Sequence[Assertion]) -> None:
        """Those about one trace go to `judge` together, so that their questions share a request."""
        open_ones = [each for each in assertions if not each.verdict]
        for subject in {id(each.subject): each.subject for each in open_ones}.values():
            own = [each for each in open_ones if each.subject is subject]
            for each, verdict in zip(
                own, judge(subject, [each.check for each in own], self._backend, self._plan), strict=True
            ):
                each.verdict = verdict

    def verdicts(self, *, asking: bool) -> tuple[Verdict, ...]:
        """Without `asking`, no model is paid for an attempt whose outcome is already decided."""
        made = list(self._all)
        self.settle([each for each in made if asking or each.check.options.keys() & {"score", "unavailable"}])
        found = []
        for each in made:
            if each.verdict:
                notes = {"role": "hard", **each.notes}
                found.append(attrs.evolve(each.verdict, check=notes.pop("fact"), metrics=each.verdict.metrics | notes))
        return tuple(found)


def as_measure(value: Any) -> bool | float:
    """A bool or a float, also from the kinds that NumPy and `decimal` have."""
    value = value.item() if getattr(value, "shape", None) == () else value
    if value is None:
        raise Unavailable("the value is None")
    if not isinstance(value, SupportsFloat):
        raise TypeError(f"It takes True, False or a number from 0 to 1, not {type(value).__name__}.")
    return value if isinstance(value, bool) else float(value)


def grade(verdicts: Sequence[Verdict], *, strict: bool) -> Verdict:
    """The attempt's verdict. It needs only what is on record, so a carried attempt is graded again for nothing."""
    counted = [each for each in verdicts if not (each.status is Status.ERRORED and each.metrics.get("optional"))]
    if not counted:
        what = "Every assertion was optional and unavailable" if verdicts else "The eval made no assertion"
        return Verdict(Status.ERRORED, reason=f"{what}, so nothing was checked.")
    worst = overall([each if decides(each, strict) else attrs.evolve(each, status=Status.PASSED) for each in counted])
    points = [each.metrics["points"] * (each.score or 0) for each in counted if "points" in each.metrics]
    score = round(sum(points), 6) if points and worst.status is not Status.ERRORED else None
    if worst.status is Status.PASSED:
        missed = sum(each.status is Status.FAILED for each in counted)
        reason = f"{len(counted) - missed} of {len(counted)} assertions held."
        judges = dict.fromkeys(each.metrics["backend"] for each in counted if "backend" in each.metrics)
        return Verdict(Status.PASSED, reason=reason + (f" (judge: {', '.join(judges)})" if judges else ""), score=score)
    said = ": ".join(filter(None, (worst.metrics.get("place"), worst.check, worst.reason)))
    return attrs.evolve(worst, reason=clip(said), score=score)


def decides(verdict: Verdict, strict: bool) -> bool:
    role = verdict.metrics.get("role")
    return verdict.status is not Status.FAILED or role == "hard" or (strict and role == "soft")
