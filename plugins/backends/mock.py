"""Scripted answers for tests. It judges nothing, and every result says so."""

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from evx.core.asking import Question, Reply
from evx.core.asking.protocol import Opener
from evx.core.asking.windows import measure
from evx.core.hookspecs import hookimpl
from evx.plugins.backends.specs import bad_spec


class Mock:
    """An answer is a probability, true or false, an option's name, a level's number, or a mapping to probabilities.

    `answers` is keyed by `<check>.<id>`, with wildcards, or by the id alone. `fn(id, question, state)` comes first.
    """

    name = "mock"
    remote = False
    packs = True
    capacity = 48_000
    max_questions = 10_000

    def __init__(
        self,
        answers: Mapping[str, Any] | None = None,
        default_noul: float = 0.5,
        fn: Callable[[str, Question, Mapping[str, Any]], Any] | None = None,
    ) -> None:
        self.answers, self.default_noul, self.fn = answers or {}, default_noul, fn

    def answer(self, state: Mapping[str, Any], questions: Mapping[str, Question]) -> Reply:
        answers: dict[str, Any] = {}
        characters = measure(state)
        for id, question in questions.items():
            given = self._given(id, question, state) if self.fn or self.answers else None
            if given is not None:
                answers[id] = _spelled_out(question, given)
            elif question.kind == "yes_no":
                answers[id] = self.default_noul
            else:
                answers[id] = (1 / len(question.options),) * len(question.options)
            characters += len(question.text)
        return Reply(answers, characters // 4, 0, 0.0)

    def _given(self, id: str, question: Question, state: Mapping[str, Any]) -> Any:
        if self.fn and (given := self.fn(id, question, state)) is not None:
            return given
        matching = (given for pattern, given in self.answers.items() if fnmatchcase(id, pattern))
        return self.answers.get(id, self.answers.get(id.rpartition(".")[2], next(matching, None)))


def _spelled_out(question: Question, given: Any) -> Any:
    if question.kind == "yes_no":
        return (0.95 if given else 0.05) if isinstance(given, bool) else given
    keys = question.options if question.kind == "choice" else range(len(question.options))
    if isinstance(given, Mapping):
        return [given.get(key, given.get(str(key), 0)) for key in keys]
    if given not in keys:
        return given
    chosen = 0.9 if question.kind == "choice" and len(keys) > 1 else 1
    return [chosen if key == given else (1 - chosen) / (len(keys) - 1) for key in keys]


def _opened(spec: str) -> Mock:
    """`mock?pii.personal=0.9&*.action=block` scripts answers."""
    head, _, query = spec.partition("?")
    if head.lower() != "mock":
        raise bad_spec("The backend mock takes no model. Script it as mock?ID=ANSWER&ID=ANSWER.")
    return Mock({key: _typed(value) for key, _, value in (pair.partition("=") for pair in query.split("&") if pair)})


def _typed(word: str) -> Any:
    import json

    try:
        return json.loads(word)
    except ValueError:
        return word


@hookimpl
def evx_backend() -> Opener:
    return _opened
