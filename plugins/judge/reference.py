"""What `list`, `describe`, `validate` and `docs` say, on the command line and over MCP."""

from typing import Any

from evx.core.asking import Ask
from evx.core.errors import EvxError, suggestion
from evx.plugins.backends.wire import to_wire
from evx.verifiers.decisions import catalog
from evx.verifiers.decisions.base import Eval
from evx.verifiers.decisions.declared import Declared
from evx.verifiers.decisions.sample import FIELDS, Sample

Json = dict[str, Any]
_CALL = {"name": "tool", "args": {}, "result": "result"}
# It has all that any built-in eval needs in order to ask its questions.
_EXAMPLE = {
    **{field: field for field in ("input", "system_prompt", "contexts", "expected", "plan")},
    "output": "The patient is ann@mail.example, password=a1b2c3d4.",
    "tool_calls": [_CALL, _CALL],
    "expected_tool_calls": [],
}
_GUIDE = """\
# evx judge

An eval asks typed questions about a trace, and all the questions for one trace share one request. A result is passed,
failed, errored or skipped, and only passed counts. Scores are from 0 to 1, and higher is better.

## Commands

evx judge [--backend local|jev|vercel|kev://HOST:PORT|URL|laya|llm:MODEL|mock] COMMAND
  run ROWS.jsonl --evals A,B [--out OUT.jsonl]    exit 1 if a row errored or none passed
  check SAMPLE.json --evals A,B                   exit 1 unless all pass
  gate SAMPLE.json --evals A,B                    exit 0 allow or modify, 2 escalate, 3 block
  calibrate ROWS.jsonl --eval A --label KEY       validate FILE...    describe NAME    schema
An eval is a name or a YAML file, with options after colons: pii:action=redact:surface=all

## A sample

A JSON object with any of: {fields}.
`messages` may be in the shape of OpenAI Chat or Responses, Anthropic, LangChain or Ragas.

## A YAML eval

name: refund_promise
requires: [input, output]
state: {{ask: $.input, reply: $.output, last_call: "$.tool_calls[-1]"}}
questions:
  promises: {{type: noul, instructions: "Does reply promise a refund?"}}
  size: {{type: choice, instructions: "How much?", criteria: {{part: A part, whole: All of it}}}}
  tone: {{type: score, instructions: "How kind is reply?", criteria: [Curt, Neutral, Kind]}}
score: 1 - promises * size.whole
pass: score >= 0.8 and tone_level >= 1
policy: {{block_if: promises > 0.9 and size.choice == 'whole', escalate_if: score < 0.8, else: allow}}

In an expression a noul is P(true), a score is from 0 to 1 with ID_level its likeliest level, and a choice has .OPTION,
.choice, .probability and .confidence. Ask one thing in each question, and leave counting and matching to code.

## Python

from evx.plugins.judge import Gate, evaluate, gate
report = evaluate(sample, ["grounded", "pii"], backend="local")    # report.passed, report.grounded.score
decision = Gate("tool_call_risk").check({{"messages": messages, "tool_call": call}})    # decision.action

## Built-in evals

{evals}"""


def listed(category: str | None = None) -> list[Json]:
    rows = [{"category": kind.category, "name": kind.name, "description": kind.__doc__} for kind in catalog.builtins()]
    categories = {row["category"] or "" for row in rows}
    if category and category.lower() not in categories:
        raise EvxError("usage", f'"{category}" is no category. {suggestion(category, categories)}')
    return [row for row in rows if not category or row["category"] == category.lower()]


def described(name: str) -> Json:
    needs_rubric = name.lower().replace("_", "").endswith("customrubric")
    own = catalog.resolved(
        {"name": name, "instructions": "...", "levels": ["lowest", "highest"]} if needs_rubric else name
    )[0]
    ask = own.example() if isinstance(own, Declared) else _asked(own)
    return {
        "category": own.category,
        "name": own.name,
        "description": own.description,
        "requires": list(own.requires),
        "threshold": own.threshold,
        "options": {
            key: list(kind) if isinstance(kind, tuple) else kind.__name__ for key, kind in own.settings.items()
        },
        "state_keys": sorted(ask.state),
        "questions": {id: to_wire(question) for id, question in ask.questions.items()},
    }


def _asked(own: Eval) -> Ask:
    own = type(own)(**own.options | {"detector": "patterns"}) if "detector" in own.settings else own
    return found if isinstance(found := own.ask(Sample(_EXAMPLE)), Ask) else Ask({}, {})


def validated(source: str | Json) -> Json:
    """Of a file, or of a declaration."""
    try:
        own = catalog.load_eval(source) if isinstance(source, str) else Declared(source)
    except EvxError as error:
        return {"ok": False, "error": error.message}
    assert isinstance(own, Declared)
    warnings = [
        f'"{key}" is no field, and is null where a sample lacks it. List it in requires.' for key in own.own_keys
    ]
    return {"ok": True, "name": own.name, "questions": list(own.example().questions), "warnings": warnings}


def guide() -> str:
    evals = "\n".join(f"{row['category']}.{row['name']}: {row['description']}" for row in listed())
    return _GUIDE.format(fields=", ".join(FIELDS[:16]), evals=evals)
