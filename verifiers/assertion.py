"""An eval's assertions: a measurement against its threshold, or one of three questions for a model."""

from typing import Any

from evx.core.asking import Ask, Question
from evx.core.hookspecs import hookimpl
from evx.core.judging import Subject, Verifier
from evx.core.plan import Check
from evx.core.trial import Status, Verdict

_AGREEMENT = {
    "agrees": "The answer gives the reference's answer, perhaps in other words or with more detail.",
    "partial": "The answer gives only some of the reference's answer, and contradicts none of it.",
    "contradicts": "The answer conflicts with the reference on a fact.",
    "evades": "The answer does not give the reference's answer at all.",
}
_WORTH = (1, 0.4, 0, 0)  # Below the default threshold, half an answer fails.
_FAITHFUL = "Is everything that `answer` states supported by `source`?"
_COMPLETE = "Does `answer` convey the main points of `source`?"


class Assertions:
    """`options` has `threshold`, and either `score`, `unavailable`, or a `recipe` with its `state`."""

    def ask(self, subject: Subject, check: Check) -> Ask | None:
        match check.options:
            case {"recipe": "closed_qa", "question": question}:
                questions = {"holds": Question("yes_no", f"About `answer`, which replies to `request`: {question}")}
            case {"recipe": "factuality"}:
                text = "How do the facts in `answer` compare with `reference`, the right reply to `request`?"
                questions = {"agreement": Question("choice", text, tuple(_AGREEMENT), tuple(_AGREEMENT.values()))}
            case {"recipe": "summarizes"}:
                faithful = Question("yes_no", _FAITHFUL, seeks="source")
                questions = {"faithful": faithful, "complete": Question("yes_no", _COMPLETE)}
            case _:
                return None
        return Ask(check.options["state"], questions)

    def verify(self, subject: Subject, check: Check) -> Verdict:
        options = check.options
        if missing := options.get("unavailable"):
            return Verdict(Status.ERRORED, reason=f"unavailable: {missing}")
        score, threshold = _judged(subject.answers) if "recipe" in options else options["score"], options["threshold"]
        if not 0 <= score <= 1:
            return Verdict(Status.ERRORED, reason=f"its measurement is {score}, which is not from 0 to 1")
        met = score >= threshold
        if isinstance(score, bool):
            reason = "" if met else options.get("miss", "")
        else:
            reason = f"{score:.3g} is {'at least' if met else 'below'} {threshold:g}"
        return Verdict(Status.PASSED if met else Status.FAILED, reason=reason, score=float(score))


def _judged(answers: Any) -> float:
    if "agreement" in answers:
        return round(float(sum(worth * share for worth, share in zip(_WORTH, answers["agreement"], strict=True))), 6)
    return float(min(answers.values()))


@hookimpl
def evx_verifier() -> Verifier:
    return Assertions()
