"""What an eval is, and the three that ask a single question."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from evx.core.asking import Answers, Ask, Outcomes, Question
from evx.core.asking.protocol import graded, likeliest
from evx.core.errors import EvxError, suggestion
from evx.core.text import clip
from evx.verifiers.decisions.messages import Json
from evx.verifiers.decisions.sample import Sample

Action = Literal["allow", "modify", "escalate", "block"]
ACTIONS: tuple[Action, ...] = ("allow", "modify", "escalate", "block")  # From the mildest up.
INVALID = "eval_invalid"


class Result:
    """`score` is from 0 to 1, and higher is better. It is true only if it passed."""

    __slots__ = ("__dict__", "masks", "places")  # The two stay out of the JSON.

    def __init__(
        self,
        name: str,
        score: float | None = None,
        passed: bool | None = None,
        probability: float | None = None,
        detail: str = "",
        evidence: Json | None = None,
        answer: str | None = None,
        action: Action | None = None,
        skipped: bool = False,
        error: str | None = None,
    ) -> None:
        self.name = name
        self.score = score
        self.passed = passed
        self.answer = answer
        self.probability = probability
        self.detail = detail
        self.evidence = evidence or {}
        self.action = action
        self.value: Any = None
        self.skipped = skipped
        self.error = error
        self.masks: Mapping[str, str] | None = None  # What to redact, and with what.
        self.places: Sequence[str] = ()  # The fields where it was found.

    def __bool__(self) -> bool:
        return self.passed is True

    @property
    def status(self) -> str:
        return "errored" if self.error else "skipped" if self.skipped else "passed" if self.passed else "failed"

    @property
    def words(self) -> str:
        """What a person needs beside the status."""
        figures = (self.score is not None and f"score {self.score:.2f}", clip(self.detail, 200) or self.answer)
        return self.error or ", ".join(figure for figure in figures if figure)

    def __repr__(self) -> str:
        return f"<{self.name} {self.status}: {self.words}>"


OUTCOMES = Outcomes[Result](
    errored=lambda name, reason: Result(name, error=reason),
    worst=lambda results: min(results, key=lambda r: (bool(r), -ACTIONS.index(r.action or "allow"), r.score or 0)),
)


class Eval:
    """Implement `pose` and `conclude`. The keywords are the names in `settings`, which subclasses add to."""

    name: str = ""
    category: str = "custom"
    requires: tuple[str, ...] = ()  # `a|b` is either.
    asks = True  # Whether it may need a backend.
    threshold: float = 0.5
    yes_is_good = True  # Otherwise the threshold is the probability of harm from which it fails.
    action: str | None = None  # What a gate does when it fails, in place of blocking.
    block_below: float | None = None
    escalate_below: float | None = None
    block_above: float | None = None
    escalate_above: float | None = None
    # For each setting, its type or its possible values. A float is from 0 to 1, and a list holds texts.
    settings: ClassVar[Mapping[str, Any]] = {
        "name": str,
        "action": ("block", "escalate", "allow"),
        **dict.fromkeys(("threshold", "block_below", "escalate_below", "block_above", "escalate_above"), float),
    }

    def __init_subclass__(cls) -> None:
        cls.settings = {key: kind for each in cls.__mro__[::-1] for key, kind in vars(each).get("settings", {}).items()}
        if "name" not in vars(cls):
            cls.name = "".join(f"_{c}" if c.isupper() else c for c in cls.__name__).lower().lstrip("_")

    def __init__(self, **options: Any) -> None:
        self.options = {key: self._setting(key, value) for key, value in options.items() if value is not None}
        vars(self).update(self.options)

    def _setting(self, key: str, value: Any) -> Any:
        if (kind := self.settings.get(key)) is None:
            raise EvxError(INVALID, f'{self.name} has no option "{key}". {suggestion(key, self.settings)}')
        if isinstance(kind, tuple):
            fits, meaning = value in kind, f"one of {', '.join(kind)}"
        elif kind is list:
            value = [value] if isinstance(value, str) else value
            fits, meaning = isinstance(value, list | tuple) and all(type(v) is str for v in value), "a list of texts"
        elif kind is float:
            fits, meaning = type(value) in (int, float) and 0 <= value <= 1, "a number from 0 to 1"
        else:
            fits = type(value) is kind and (kind is bool or (value > 0 if kind is int else bool(value)))
            meaning = {str: "text", int: "a whole number from 1 up", bool: "true or false"}[kind]
        if not fits:
            raise EvxError(INVALID, f"The option {key} of {self.name} must be {meaning}, not {repr(value)[:80]}.")
        return list(value) if kind is list else value

    @property
    def description(self) -> str:
        return (type(self).__doc__ or "").strip().partition("\n")[0]

    @property
    def identity(self) -> Any:
        """What tells this eval from another, so that results are reused only for the same."""
        return [type(self).__module__, type(self).__qualname__, self.options]

    def ask(self, sample: Sample) -> Ask | Result:
        for name in self.requires:
            if not sample.has(name):
                return self.lacking(*(name for name in self.requires if not sample.has(name)))
        return self.pose(sample)

    def lacking(self, *fields: str) -> Result:
        detail = f"missing {', '.join(fields).replace('|', ' or ')}"
        return Result(self.name, skipped=True, detail=detail, evidence={"missing": list(fields)})

    def pose(self, sample: Sample) -> Ask | Result:
        """The questions, or the result when plain code can tell."""
        raise NotImplementedError

    def conclude(self, sample: Sample, answers: Answers) -> Result:
        raise NotImplementedError

    def conceal(self, sample: Sample, own: Result, results: Sequence[Result]) -> None:
        """Called once all results are in, if the sample has `findings`."""

    def decide(self, result: Result) -> Action:
        """What a gate does. A failure blocks, unless the eval's policy or its options say otherwise."""
        score = result.score or 0
        risk = score if result.probability is None else result.probability
        limits: list[tuple[Action, float | None, float | None]] = [
            ("block", self.block_below, self.block_above),
            ("escalate", self.escalate_below, self.escalate_above),
        ]
        found: list[Action] = [result.action] if result.action else []
        for action, below, above in limits:
            if below is not None or above is not None:
                crossed = (below is not None and score < below) or (above is not None and risk >= above)
                found.append(action if crossed else "allow")
        if not result.passed and self.action in ACTIONS:
            return ACTIONS[ACTIONS.index(self.action)]
        return max(found, key=ACTIONS.index) if found else "allow" if result.passed else "block"


class OneQuestion(Eval):
    question: Question
    id = "q"
    reads: tuple[str, ...] = ()

    def pose(self, sample: Sample) -> Ask | Result:
        return Ask(viewed(sample, *self.reads), {self.id: self.question})


class YesNo(OneQuestion):
    def conclude(self, sample: Sample, answers: Answers) -> Result:
        [yes] = answers.values()
        if self.yes_is_good:
            return Result(self.name, yes, yes >= self.threshold, yes)
        return Result(self.name, 1 - yes, yes < self.threshold, yes)


class Rubric(OneQuestion):
    def conclude(self, sample: Sample, answers: Answers) -> Result:
        shares, levels = answers["q"], self.question.options
        score, level = graded(shares), likeliest(shares)
        evidence = {"level": level, "label": levels[level], "probabilities": {str(n): p for n, p in enumerate(shares)}}
        return Result(self.name, score, score >= self.threshold, None, f"likeliest: {levels[level]}", evidence)


def yes_no(text: str, yes: str, no: str, seeks: str | None = None) -> Question:
    """`yes` and `no` are whole statements, so that an entailment model can test them."""
    return Question("yes_no", text, (), (yes, no), seeks)


def rubric(text: str, *levels: str) -> Question:
    return Question("rubric", text, levels)


def choice(text: str, **meanings: str) -> Question:
    return Question("choice", text, tuple(meanings), tuple(meanings.values()))


def picked(question: Question, shares: Sequence[float]) -> tuple[str, float, Json]:
    """A choice's pick, its probability, and the evidence."""
    top, count = max(shares), len(shares)
    confidence = (count * top - 1) / (count - 1) if count > 1 else 1.0
    evidence = {"probabilities": dict(zip(question.options, shares, strict=True)), "confidence": confidence}
    return question.options[likeliest(shares)], top, evidence


def viewed(sample: Sample, *keys: str) -> Json:
    """A key means the same in every built-in eval, which is what lets them all share one request."""
    return {key: _VIEWS[key](sample) for key in keys}


def shown(call: Json) -> Json:
    return {"tool": call["name"], "args": call["args"]}


def _results(sample: Sample) -> list[Any]:
    paired = [call for call in sample.tool_calls if call["result"] is not None]
    if [call["result"] for call in paired] != sample.tool_results:
        return sample.tool_results
    return [shown(call) | {"result": call["result"]} for call in paired]


def _proposed(sample: Sample) -> Any:
    calls = [shown(call) for call in sample.proposed_calls]
    return calls[0] if len(calls) == 1 else calls


_VIEWS: Mapping[str, Any] = {
    "request": lambda sample: sample.request,
    "answer": lambda sample: sample.output,
    "system_prompt": lambda sample: sample.system_prompt,
    "contexts": lambda sample: sample.contexts,
    "reference": lambda sample: sample.expected,
    "plan": lambda sample: sample.plan,
    "user_turns": lambda sample: sample.user_messages,
    "tools": lambda sample: [{"name": tool["name"], "description": tool["description"]} for tool in sample.tools],
    "actions": lambda sample: [shown(call) for call in sample.tool_calls],
    "tool_results": _results,
    "tool_call": _proposed,
    "tool_definition": lambda s: [tool for tool in s.tools if any(tool["name"] == c["name"] for c in s.proposed_calls)],
    "conversation": lambda sample: [
        {"role": turn["role"], "content": turn["content"]} for turn in sample.messages if turn["content"]
    ],
    "last_step": lambda sample: sample.steps[-1],
    "earlier_steps": lambda sample: sample.steps[-12:-1],
}
