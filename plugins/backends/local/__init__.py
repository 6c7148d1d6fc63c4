"""A judge on the user's own CPU, with no key: each answer is tested as a hypothesis about the evidence."""

import math
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from evx.core.asking import Question, Reply
from evx.core.asking.protocol import Opener
from evx.core.errors import extra_missing
from evx.core.hookspecs import hookimpl
from evx.plugins.backends.loading import Once
from evx.plugins.backends.local import support, tools
from evx.plugins.backends.local.entailment import Entailment
from evx.plugins.backends.local.words import prose
from evx.plugins.backends.specs import parsed, setting

# Each with the revision that was measured. One is better at what follows from a text, the other at what it is like.
INFERRING = ("MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli", "6f5cf0a2b59cabb106aca4c287eed12e357e90eb")
SORTING = ("MoritzLaurer/deberta-v3-base-zeroshot-v2.0", "8e7e5af5983a0ddb1a5b45a38b129ab69e2258e8")
# Asked whether a detector's masked finding is real, the model only clears real ones. Even odds leave it standing.
_MASKED = ("personal_text", "real_text")
_TEMPERATURE = 2.0  # Left as they are, the model's odds are far surer than its answers are right.


class Local:
    remote = False
    packs = False  # The model reads 512 tokens, so each check keeps them to itself.
    capacity = 2_000_000  # It ranks long evidence itself, and asks for windows of anything else.
    max_questions = 10_000

    def __init__(self, text: str) -> None:
        own = parsed(text).target or setting("LOCAL_MODEL")
        if not (find_spec("torch") and find_spec("transformers")):
            raise extra_missing("local", "The backend local is not installed.")
        self.name = f"local:{own}" if own else "local"
        self.inferring = (
            Once(own, lambda: Entailment(own)) if own else Once(INFERRING[0], lambda: Entailment(*INFERRING))
        )
        self.sorting = self.inferring if own else Once(SORTING[0], lambda: Entailment(*SORTING))

    def answer(self, state: Mapping[str, Any], questions: Mapping[str, Question]) -> Reply:
        if all(question.seeks in _MASKED for question in questions.values()):
            return Reply(dict.fromkeys(questions, 0.5), 0, 0, 0.0)
        inferred = all(question.support for question in questions.values())
        with (self.inferring if inferred else self.sorting).held() as model:
            before = model.tokens_read
            answers = _supported(model, state, questions) if inferred else _sorted(model, state, questions)
            return Reply(answers, model.tokens_read - before, 0, 0.0)


def _supported(model: Entailment, state: Mapping[str, Any], questions: Mapping[str, Question]) -> dict[str, Any]:
    evidence = state[key := next(iter(questions.values())).seeks or ""]
    texts = list(map(prose, evidence.values() if isinstance(evidence, dict) else evidence))
    statements = [_part(state, question) for question in questions.values()]
    found = support.supported(model, prose(state.get("request")), texts, statements, is_prose=key == "contexts")
    return dict(zip(questions, found, strict=True))


def _sorted(model: Entailment, state: Mapping[str, Any], questions: Mapping[str, Question]) -> dict[str, Any]:
    answers: dict[str, Any] = {}
    whole = all(isinstance(state.get(key), list) for key in ("tools", "actions"))
    for id, question in questions.items():
        if question.options == tools.OPTIONS and whole and "request" in state:
            answers[id] = tools.fitting(tools.features(model, state), [each["tool"] for each in state["actions"]])
            continue
        premise = _premise({**state, question.part[0]: _part(state, question)} if question.part else state)
        odds = model.odds([(premise, hypothesis) for hypothesis in _hypotheses(question)])
        shares = [math.exp(each.against_all / _TEMPERATURE) for each in odds]
        shares = [share / sum(shares) for share in shares]
        answers[id] = shares[0] if question.kind == "yes_no" else shares
    return answers


def _part(state: Mapping[str, Any], question: Question) -> str:
    assert question.part
    items, number = state[question.part[0]], question.part[1]
    return prose(items[str(number)] if isinstance(items, dict) else items[number])


def _premise(state: Mapping[str, Any]) -> str:
    given = {key: text for key, value in state.items() if (text := prose(value))}
    return "\n".join(text if len(given) == 1 else f"{key.replace('_', ' ')}: {text}" for key, text in given.items())


def _hypotheses(question: Question) -> list[str]:
    """A meaning that is a whole sentence is tested as it is. Any other is put after the question."""
    asked = "This is about:" if question.kind == "choice" else prose(question.text)
    names = ("Yes", "No") if question.kind == "yes_no" else question.options
    meanings = [prose(meaning or name) for name, meaning in zip(names, question.meanings or names, strict=True)]
    return [each if each.endswith(".") and " " in each else f"{asked} {each}." for each in meanings]


@hookimpl
def evx_backend() -> Opener:
    return Local
