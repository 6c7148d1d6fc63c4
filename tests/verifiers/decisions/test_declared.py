import jsonschema
import pytest

from evx.core import EvxError
from evx.plugins.judge import Mock, evaluate, load_eval
from evx.verifiers.decisions.declared import Declared
from evx.verifiers.decisions.schema import SCHEMA

QUESTIONS = {
    "risk": {"type": "noul", "instructions": "?"},
    "size": {"type": "choice", "instructions": "?", "options": {"small": "", "large": ""}},
}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            {"policy": {"block_if": "rsik > 0.5"}},
            'policy.block_if names "rsik", which is no question. Did you mean "risk"?',
        ),
        ({"policy": {"blockif": "risk"}}, 'Did you mean "block_if"?'),
        ({"policy": {"else": "permit"}}, "none of allow"),
        ({"pass": "size.lrage > 0.5"}, 'Did you mean "large"?'),
        ({"pass": "size.choice in ['lrage']"}, 'Did you mean "large"?'),
        ({"pass": "size > 0.5"}, "needs a part of the choice"),
        ({"pass": "risk"}, "Compare it: risk >= 0.5"),
        ({"pass": "size.small"}, "would always hold"),
        ({"pass": "size.choice == 'small' or 'large'"}, "would always hold"),
        ({"pass": "1 - risk"}, "would always hold"),
        ({"score": "0 if risk else 1"}, "would always hold"),
        ({"policy": {"block_if": "not risk"}}, "would always hold"),
        ({"policy": {"allow_if": "score > 0.5 and min(risk, 1)"}}, "would always hold"),
        ({"policy": {"block_if": "risk == true"}}, "from 0 to 1, with True"),
        ({"policy": {"block_if": "risk in ['yes']"}}, "from 0 to 1, with 'yes'"),
        ({"policy": {"block_if": "80 < size.large"}}, "from 0 to 1, with 80"),
        ({"policy": {"block_if": "size['choice'] == 'Large'"}}, 'Did you mean "large"?'),
        ({"pass": "risk.real"}, "risk is a number"),
        ({"pass": "open('x')"}, "is no function"),
        ({"pass": "[x for x in [1]]"}, "cannot hold"),
        ({"pass": "risk >"}, "is no expression"),
        ({"policy": {"block_if": None}}, "must be an expression"),
        ({"pass": "(" * 300 + "1" + ")" * 300}, "is no expression"),
        ({"score": "score"}, 'names "score"'),
        ({"treshold": 0.5}, 'Did you mean "threshold"?'),
        ({"threshold": 80}, "from 0 to 1"),
        ({"answer": "risk"}, "must name a choice"),
        ({"state": {"a": "$.mesages"}}, 'Did you mean "messages"?'),
        ({"state": {"a": "{{ tool_call.arguments }}"}}, 'tool_call has no "arguments"'),
        ({"state": {"a": "$.messages.content"}}, "takes an index"),
        ({"state": {"a": "$.messages[0"}}, "is no path"),
        ({"state": {"a": "output"}}, "reads nothing"),
        ({"questions": {}}, "at least one"),
        ({"questions": {"q": {"type": "score", "instructions": "?", "levels": ["one"]}}}, "2 to 10 levels"),
        ({"questions": {"q": {"type": "nool", "instructions": "?"}}}, 'Did you mean "noul"?'),
    ],
)
def test_a_mistake_is_named_when_the_eval_is_read(change, words):
    with pytest.raises(EvxError) as refused:
        Declared({"questions": QUESTIONS} | change)

    assert words in refused.value.message


def test_the_state_is_filled_from_the_sample():
    state = {
        "whole": "{{ order.items[-1] }}",
        "inside": "Total: {{ order.total }} for {{ input }}",
        "nested": {"list": ["$.order.items[:1]", "$.order['total']", "$.order.none[3]", 5, "$5 off", "$"]},
    }
    spec, seen = {"state": state, "questions": QUESTIONS}, []
    sample = {"input": "Ann", "order": {"items": [1, {"a": 2}], "total": 0}}

    evaluate(sample, spec, Mock(fn=lambda id, question, state: seen.append(state)))

    assert seen[0] == {
        "whole": {"a": 2},
        "inside": "Total: 0 for Ann",
        "nested": {"list": [[1], 0, None, 5, "$5 off", sample]},
    }
    jsonschema.validate(spec, SCHEMA)


@pytest.mark.parametrize("score", ["1 / (risk - 0.5)", "9 ** 9 ** 9", "size.choice", "[0] * 10 ** 12", "float('nan')"])
def test_an_expression_that_cannot_be_worked_out_is_errored(score):
    assert evaluate("Hi.", {"questions": QUESTIONS, "score": score}, "mock").custom.status == "errored"


def test_a_state_that_finds_nothing_is_skipped():
    assert evaluate("Hi.", {"questions": QUESTIONS, "state": {"a": "$.ticket"}}, "mock").custom.status == "skipped"


@pytest.mark.parametrize(
    "encode",
    [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), lambda text: text.encode("utf-16")],
)
def test_a_file_as_editors_save_it(tmp_path, encode):
    text = "\nquestions:\n  q:\n    type: Boolean\n    instructions: Caf\u00e9?\n"
    text += "    criteria:\n      true: yes\n      false: no\npolicy:\n"
    (tmp_path / "a.YML").write_bytes(encode(text))

    assert load_eval(tmp_path / "a.YML").example().questions["q"][1:4] == ("Caf\u00e9?", (), ("yes", "no"))
