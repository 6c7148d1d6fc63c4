"""Laya, a decision model that runs in this process."""

from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from evx.core.asking import Question, Reply, TooLong
from evx.core.asking.protocol import Opener
from evx.core.errors import extra_missing
from evx.core.hookspecs import hookimpl
from evx.plugins.backends.loading import Once
from evx.plugins.backends.remote import figure
from evx.plugins.backends.specs import parsed, setting
from evx.plugins.backends.wire import from_wire, to_wire


class Laya:
    remote = False
    packs = False  # It reads 512 tokens, so each check keeps them to itself.
    max_questions = 64

    def __init__(self, text: str) -> None:
        spec = parsed(text, "capacity")
        if not find_spec("laya"):
            raise extra_missing("laya", "The backend laya is not installed.")
        model = spec.target or setting("LAYA_MODEL") or "convaiinnovations/laya"
        self.name, self.capacity = f"laya:{model}", max(300, int(spec.number("capacity", 1200)))
        self._model = Once(model, lambda: import_module("laya").load(model))

    def answer(self, state: Mapping[str, Any], questions: Mapping[str, Question]) -> Reply:
        with self._model.held() as model:
            reply = model.predict(dict(state), {id: to_wire(question) for id, question in questions.items()})
        if (usage := reply.get("usage") or {}).get("truncated"):
            raise TooLong
        return Reply(from_wire(reply, questions), figure(usage, "input_tokens"), 0, 0.0)


@hookimpl
def evx_backend() -> Opener:
    return Laya
