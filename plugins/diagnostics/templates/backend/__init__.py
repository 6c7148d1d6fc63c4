"""A backend that judges nothing: every answer is a tie. Call your model in `answer`."""

from collections.abc import Mapping
from typing import Any

from evx.core import EvxError, Opener, Question, Reply, hookimpl


class MyPluginBackend:
    name = "myplugin (placeholder)"
    remote = False  # Make it True once requests leave the process, so that they are redacted first.
    packs = True
    capacity = 48_000
    max_questions = 100

    def __init__(self, spec: str) -> None:
        if spec.lower() != "myplugin":
            raise EvxError("backend_invalid", "The backend myplugin takes no model and no option.")

    def answer(self, state: Mapping[str, Any], questions: Mapping[str, Question]) -> Reply:
        """P(yes) for a yes_no question, and otherwise the probability of each option."""
        answers: dict[str, Any] = {}
        for id, question in questions.items():
            answers[id] = 0.5 if question.kind == "yes_no" else [1 / len(question.options) for _ in question.options]
        return Reply(answers)


@hookimpl
def evx_backend() -> Opener:
    return MyPluginBackend
