"""An eval that is written in YAML or JSON."""

import contextlib
import keyword
import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from evx.core.asking import Answers, Ask, Question
from evx.core.asking.protocol import graded, likeliest
from evx.core.errors import EvxError, suggestion
from evx.verifiers.decisions import paths
from evx.verifiers.decisions.base import ACTIONS, INVALID, Action, Eval, Result, picked
from evx.verifiers.decisions.expressions import CHOICE_FIELDS, Expression, compiled
from evx.verifiers.decisions.messages import Json
from evx.verifiers.decisions.sample import FIELDS, Sample
from evx.verifiers.decisions.schema import QUESTION, RULES, SCHEMA, TYPES

_APPROVALS = ("approve", "allow", "ok", "pass")


class Declared(Eval):
    """Raises one EvxError with all that is wrong with the declaration."""

    def __init__(self, spec: Any, source: str = "The eval", default_name: str = "custom", **options: Any) -> None:
        self.spec, self._problems = spec, list[str]()
        self._questions: dict[str, Question] = {}
        self._expressions: dict[str, Expression] = {}
        with self._at("the top level"):
            self._read(_mapping(spec, SCHEMA["properties"]), default_name)
        if self._problems:
            message = f"{source}: " + "\n  ".join(self._problems[:20])
            raise EvxError(INVALID, message, fix=["evx", "judge", "docs"], details={"problems": self._problems[:20]})
        super().__init__(**options)

    @contextlib.contextmanager
    def _at(self, place: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self._problems.append(f"{place} {error}")

    def _read(self, spec: Json, default_name: str) -> None:
        for key in ("name", "category", "description", "answer"):
            with self._at(key):
                _need(isinstance(spec.get(key, "x"), str) and spec.get(key, "x").strip(), "must be text")
        self.name, self.category = str(spec.get("name", default_name)), str(spec.get("category", "custom"))
        with self._at("threshold"):
            self.threshold = spec.get("threshold", 0.5)
            _need(type(self.threshold) in (int, float) and 0 <= self.threshold <= 1, "must be a number from 0 to 1")
        with self._at("requires"):
            listed = spec.get("requires", [])
            listed = [listed] if isinstance(listed, str) else listed
            _need(
                isinstance(listed, list) and all(isinstance(each, str) for each in listed), "must be a list of fields"
            )
            self.requires = tuple(listed)
        with self._at("state"):
            self._state = _mapping(spec.get("state") or {"input": "$.input", "output": "$.output"})
            self._paths = list(paths.paths_in(self._state))
            dead = filter(None, (paths.dead_end(path, self.requires) for path in self._paths))
            self._problems += (f"state: {why}" for why in dead)
            _need(self._paths, "reads nothing from the sample. A path is like $.output")
        with self._at("questions"):
            _need(spec.get("questions"), "must have at least one question")
            for id, question in _mapping(spec["questions"]).items():
                with self._at(f"questions.{id}"):
                    _need(id != "score" and not keyword.iskeyword(id), "has a name that expressions reserve")
                    self._questions[id] = _question(question)
        if not self._problems:
            self._read_rules(spec)

    def _read_rules(self, spec: Json) -> None:
        choices = [id for id, question in self._questions.items() if question.kind == "choice"]
        self._answer = spec.get("answer", choices[0] if len(choices) == 1 else None)
        with self._at("answer"):
            _need(self._answer in (None, *choices), f"must name a choice. {suggestion(str(self._answer), choices)}")
        names: dict[str, Any] = {id: q.options if id in choices else None for id, q in self._questions.items()}
        names |= {f"{id}_level": None for id, question in self._questions.items() if question.kind == "rubric"}
        sources: Json = {key: spec[key] for key in ("score", "pass") if key in spec}
        self._else: Action | None = None
        with self._at("gate"):
            older = _mapping(spec.get("gate", {}), RULES, empty=True)
            sources |= {f"policy.{action}_if": source for action, source in older.items()}
        with self._at("policy"):
            policy = _mapping(spec.get("policy", {}), SCHEMA["properties"]["policy"]["properties"], empty=True)
            self._else = policy.pop("else", None)
            _need(self._else in (None, *ACTIONS), f"has an else that is none of {', '.join(ACTIONS)}")
            sources |= {f"policy.{key}": source for key, source in policy.items()}
        for key, source in sources.items():
            with self._at(key):
                known = names if key == "score" else names | {"score": None}
                self._expressions[key] = compiled(source, known, condition=key != "score")
        self._ruled = bool(self._else or sources.keys() - {"score", "pass"})

    @property
    def description(self) -> str:
        return str(self.spec.get("description") or "")

    @property
    def identity(self) -> Any:
        return [self.name, repr(self.spec), self.options]

    @property
    def own_keys(self) -> list[str]:
        """Keys of the sample that the state reads, and that are neither fields nor required."""
        return sorted({str(path[0]) for path in self._paths if path} - {*FIELDS, *self.requires})

    def example(self) -> Ask:
        return Ask(self._state, self._questions)

    def pose(self, sample: Sample) -> Ask | Result:
        if "state" not in self.spec and not self.requires and not sample.has("messages"):
            return self.lacking("input|output")
        if all(paths.found_at(path, sample) in (None, "", [], {}) for path in self._paths):
            return self.lacking("|".join(dict.fromkeys(str(path[0]) for path in self._paths if path)))
        return Ask(paths.filled(self._state, sample), self._questions)

    def conclude(self, sample: Sample, answers: Answers) -> Result:
        values = self._values(answers)
        score = self._score(values)
        known = values | {"score": score}
        holds = (action for action in RULES if self._run(f"policy.{action}_if", known))
        action = next(holds, self._else)
        by_policy = action == "allow" if action else score >= self.threshold
        passed = bool(self._run("pass", known)) if "pass" in self._expressions else by_policy
        words = (f"{id} {each['choice'] if isinstance(each, dict) else round(each, 2)}" for id, each in values.items())
        result = Result(self.name, score, passed, None, ", ".join(words), values, action=action)
        if self._answer:
            result.answer, result.probability = values[self._answer]["choice"], values[self._answer]["probability"]
        elif len(values) == 1:
            [result.probability] = values.values()
        return result

    def _values(self, answers: Answers) -> Json:
        values: Json = {}
        for id, question in self._questions.items():
            if question.kind == "choice":
                pick, top, evidence = picked(question, answers[id])
                values[id] = {"choice": pick, "probability": top, "confidence": evidence["confidence"]}
                values[id] |= evidence["probabilities"]
            elif question.kind == "rubric":
                values[id], values[f"{id}_level"] = graded(answers[id]), likeliest(answers[id])
            else:
                values[id] = answers[id]
        return values

    def _score(self, values: Json) -> float:
        if "score" in self._expressions:
            score = self._run("score", values)
            if not isinstance(score, int | float) or math.isnan(score):
                raise EvxError(INVALID, f"The score of {self.name} is {repr(score)[:80]}, which is no number.")
            return min(1.0, max(0.0, float(score)))
        numbers = [values[id] for id, question in self._questions.items() if question.kind != "choice"]
        if self._answer and (self._ruled or not numbers):
            own = values[self._answer]
            return float(next((own[key] for key in _APPROVALS if key in own), own["probability"] if self._ruled else 0))
        return sum(numbers) / len(numbers) if numbers else 0.0

    def _run(self, key: str, values: Json) -> Any:
        try:
            return self._expressions[key](values) if key in self._expressions else None
        except (ArithmeticError, TypeError, ValueError, LookupError) as error:
            raise EvxError(INVALID, f"{key} of {self.name} cannot be worked out: {error}.") from None


def _need(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _mapping(value: Any, known: Collection[str] | None = None, *, empty: bool = False) -> Json:
    """YAML reads the keys `true` and `false` as no text. A known key with no value is dropped, unless `empty`."""
    _need(isinstance(value, Mapping), "must be a mapping")
    found = {str(key).lower() if isinstance(key, bool) else str(key): each for key, each in value.items()}
    if known is None:
        return found
    for key in found.keys() - known:
        raise ValueError(f'has the key "{key[:80]}", which is not known. {suggestion(key, known)}')
    return {key: each for key, each in found.items() if empty or each is not None}


def _question(raw: Any) -> Question:
    spec = _mapping(raw, QUESTION["properties"])
    kind, text = str(spec.get("type")).lower(), spec.get("instructions")
    _need(kind in TYPES, f"needs a type. {suggestion(kind, TYPES)}")
    _need(isinstance(text, str | dict | list) and text, "needs instructions")
    given = [spec[key] for key in ("criteria", "options", "levels") if key in spec]
    _need(len(given) < 2, "has more than one of criteria, options and levels")
    criteria = given[0] if given else {}
    if kind == "score":
        _need(
            isinstance(criteria, list) and 2 <= len(criteria) <= 10, "needs a list of 2 to 10 levels, the lowest first"
        )
        return Question(
            "rubric", text, tuple(each if isinstance(each, dict | list) else str(each) for each in criteria)
        )
    if kind == "choice":
        options = _mapping(dict.fromkeys(map(str, criteria)) if isinstance(criteria, list) else criteria)
        _need(1 <= len(options) <= 255, "needs from 1 to 255 options")
        _need(options.keys().isdisjoint(CHOICE_FIELDS), f"cannot have an option named {' or '.join(CHOICE_FIELDS)}")
        return Question("choice", text, tuple(options), tuple(options.values()))
    meanings = _mapping(criteria, ("true", "false"))
    return Question("yes_no", text, (), (meanings.get("true"), meanings.get("false")) if meanings else ())
