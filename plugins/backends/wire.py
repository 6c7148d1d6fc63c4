"""System One, the format of decision models: typed questions in, probabilities out."""

from collections.abc import Mapping
from typing import Any

from evx.core.asking import Answers, Question

_TYPES = {"yes_no": "noul", "choice": "choice", "rubric": "score"}


def to_wire(question: Question, yes_no: str = "noul") -> dict[str, Any]:
    wired = {"type": yes_no if question.kind == "yes_no" else _TYPES[question.kind], "instructions": question.text}
    if question.kind == "rubric":
        return wired | {"criteria": list(question.options)}
    if question.kind == "choice":
        meanings = question.meanings or (None,) * len(question.options)
        return wired | {"criteria": dict(zip(question.options, meanings, strict=True))}
    return wired | (
        {"criteria": dict(zip(("true", "false"), question.meanings, strict=True))} if question.meanings else {}
    )


def from_wire(reply: Mapping[str, Any], questions: Mapping[str, Question]) -> Answers:
    """An answer that makes no sense is passed on as it is, to be refused."""
    given = reply.get("answers")
    return {id: _answer(questions[id], given[id]) for id in questions if id in given} if isinstance(given, dict) else {}


def _answer(question: Question, given: Any) -> Any:
    if not isinstance(given, dict):
        return None if given is None else repr(given)
    if question.kind == "yes_no":
        return given.get("noul", given.get("probability"))
    count, shares = len(question.options), given.get("probabilities")
    if question.kind == "choice":
        keys = list(question.options)
        if "choice" in given and given["choice"] not in keys:
            return repr(given["choice"])
    else:
        keys, level = [str(level) for level in range(count)], given.get("score")
        if "score" in given and not (isinstance(level, int | float) and 0 <= level <= count - 1 + 1e-6):
            return repr(level)
        if not shares and level is not None:
            return [max(0, 1 - abs(level - each)) for each in range(count)]
    if isinstance(shares, dict):
        shares = {str(key): share for key, share in shares.items()}
        return shares if shares.keys() - keys else [shares.get(key, 0) for key in keys]
    return shares
