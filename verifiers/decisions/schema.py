"""The JSON Schema of a YAML eval. Its keys are also those that the reader knows."""

from typing import Any

from evx.verifiers.decisions.base import ACTIONS, Action

TYPES = ("noul", "boolean", "bool", "choice", "score")
RULES: tuple[Action, ...] = ("block", "escalate", "modify", "allow")  # In the order in which they are tried.


def _object(properties: dict[str, Any], *required: str) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def _typed(kind: str | list[str], description: str, **more: Any) -> dict[str, Any]:
    return {"type": kind, "description": description, **more}


def _expression(description: str) -> dict[str, Any]:
    return _typed(["string", "number", "boolean"], description)


_CRITERIA = _typed(["object", "array"], "noul: what true and false mean. choice: each option's meaning. score: levels.")
QUESTION = _object(
    {
        "type": {"enum": list(TYPES)},
        "instructions": _typed(["string", "object", "array"], "The question. It names the keys of the state."),
        **dict.fromkeys(("criteria", "options", "levels"), _CRITERIA),
    },
    "type",
    "instructions",
)
SCHEMA: dict[str, Any] = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "evx decision eval",
    **_object(
        {
            "$schema": {"type": "string"},
            "name": _typed("string", "The file's stem unless given.", minLength=1),
            "description": {"type": "string"},
            "category": {"type": "string", "default": "custom"},
            "requires": _typed(["array", "string"], "Fields without which it is skipped.", items={"type": "string"}),
            "state": _typed("object", "What the judge reads. Values are $.paths, {{ templates }} or literals."),
            "questions": _typed("object", "By id.", minProperties=1, additionalProperties=QUESTION),
            "score": _expression("From 0 to 1, over the questions' ids."),
            "pass": _expression("A condition over the questions' ids and score."),
            "threshold": _typed("number", "The least score, without pass or policy.", minimum=0, maximum=1),
            "answer": _typed("string", "The id of the choice that is shown as the answer."),
            "policy": _object(
                {f"{action}_if": _expression(f"When a gate is to {action}.") for action in RULES}
                | {"else": {"enum": list(ACTIONS)}}
            ),
            "gate": _object({action: _expression(f"The same as policy.{action}_if.") for action in RULES}),
        },
        "questions",
    ),
}
