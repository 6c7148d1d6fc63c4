"""A gate turns results into one action. Whatever did not pass stops the call, unless a policy says otherwise."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from evx.core.asking import Backend
from evx.core.errors import EvxError
from evx.plugins.backends.choosing import chosen
from evx.plugins.judge.evaluating import Report, in_thread, judged
from evx.verifiers.decisions.base import ACTIONS, Action, Eval, Result
from evx.verifiers.decisions.catalog import resolved
from evx.verifiers.decisions.sample import Sample

_PAYLOADS = ("tool_result", "output", "input", "tool_call")


class Decision(Report):
    """`value` is what to go on with: redacted on modify, and None on block. True on allow and modify."""

    def __init__(self, report: Report, action: Action, reasons: list[str]) -> None:
        super().__init__(report.results, report.usage)
        self.action, self.reasons = action, reasons
        self.value: Any = None

    @property
    def allowed(self) -> bool:
        return self.action in ("allow", "modify")

    @property
    def reason(self) -> str:
        return "; ".join(self.reasons)

    def __bool__(self) -> bool:
        return self.allowed

    def redacted(self, value: Any) -> Any:
        """A text, or data that holds texts, with what every redacting eval found masked."""
        masks = {text: mask for result in self.results for text, mask in (result.masks or {}).items()}
        if not masks:
            return value
        from evx.core.asking.privacy import hidden

        return hidden(value, masks)

    def to_dict(self) -> dict[str, Any]:
        return {"action": self.action, "reasons": self.reasons, "value": self.value, **super().to_dict()}

    def __str__(self) -> str:
        own = ", ".join(result.name for result in self.results if result.action == self.action != "allow")
        return f"{self.action}{own and f': {own}'}\n\n{super().__str__()}"


class Blocked(Exception):
    def __init__(self, decision: Decision) -> None:
        super().__init__(f"{decision.action}: {decision.reason}")
        self.decision = decision


class Escalated(Blocked):
    """A person should decide, and no handler was given."""


class Gate:
    """`on_error` and `on_skip` are the actions for an errored and a skipped eval. `policy` can only tighten."""

    def __init__(
        self,
        *evals: Any,
        backend: Backend | str | None = None,
        policy: Callable[[Report], Action | None] | None = None,
        on_error: str = "escalate",
        on_skip: str = "escalate",
        on_block: str = "return",
    ) -> None:
        self.evals, self.backend, self.policy = resolved(evals), backend, policy
        unmeasured: tuple[Action, ...] = ("allow", "escalate", "block")
        self.on_error, self.on_skip = _among("on_error", on_error, unmeasured), _among("on_skip", on_skip, unmeasured)
        self.raises = _among("on_block", on_block, ("return", "raise")) == "raise"

    def check(self, sample: Any) -> Decision:
        decision = self._decided(sample)
        if self.raises and decision.action == "block":
            raise Blocked(decision)
        return decision

    __call__ = check

    async def acheck(self, sample: Any) -> Decision:
        return await in_thread(lambda: self.check(sample))

    def _decided(self, data: Any) -> Decision:
        try:
            sample = data if isinstance(data, Sample) else Sample(data)
        except EvxError:
            sample = None
        report = judged(sample or data, self.evals, lambda: chosen(self.backend))
        rulings = [self._ruling(*each) for each in zip(self.evals, report.results, strict=True)]
        if self.policy and (wanted := self.policy(report)) is not None:
            rulings.append((_among("The policy's action", wanted, ACTIONS), f"policy: {wanted}"))
        places = {place for result in report.results for place in result.places} - {"past_call"}
        if "tool_call" in places and len(places) > 1:
            rulings.append(("block", "redaction: block (both a text and the call's arguments need it)"))
        action = max((action for action, _ in rulings), key=ACTIONS.index)
        decision = Decision(report, action, [reason for _, reason in rulings if reason])
        if sample and action != "block":
            decision.value = decision.redacted(_payload(sample, places))
        return decision

    def _ruling(self, eval: Eval, result: Result) -> tuple[Action, str]:
        action: Action = self.on_error if result.error else self.on_skip if result.skipped else eval.decide(result)
        result.action = action = "modify" if result.masks and action == "allow" else action
        said = f"{result.status}: {result.words}" if result.error or result.skipped else result.words
        return action, "" if action == "allow" and result.passed else f"{result.name}: {action} ({said})"


def _payload(sample: Sample, places: set[str]) -> Any:
    """The field that was redacted, or else the one that the sample is about."""
    values: Mapping[str, Any] = {
        "tool_result": sample.tool_result if "tool_result" in {*places, *sample.given} else None,
        "output": sample.output,
        "input": sample.last_user_message,
        "tool_call": sample.proposed_calls[0] if len(sample.proposed_calls) == 1 else sample.proposed_calls,
    }
    return next((values[key] for key in _PAYLOADS if values[key] and (key in places or not places)), None)


def _among(name: str, value: Any, known: tuple[str, ...]) -> Any:
    if value not in known:
        raise EvxError("usage", f"{name} must be one of {', '.join(known)}, not {repr(value)[:40]}.")
    return value
