import json
import types

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evx.core.trace import Event, Trace
from evx.plugins.judge import Mock, Sample, evaluate
from evx.verifiers.decisions.catalog import builtins
from evx.verifiers.decisions.sample import FIELDS
from evx.verifiers.decisions.statements import MAX_CHARACTERS, sentences
from evx.verifiers.decisions.trajectories import _common

ARGS = {"city": "Oslo"}
CHAT_CALL = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": json.dumps(ARGS)}}
USER, ANSWER = {"role": "user", "content": "Rain?"}, {"role": "assistant", "content": "It rains."}
CHAT = [
    USER,
    {"role": "assistant", "content": None, "tool_calls": [CHAT_CALL]},
    {"role": "tool", "tool_call_id": "c", "content": "wet"},
]
RESPONSES = [
    {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Rain?"}]},
    {"type": "reasoning", "summary": []},
    {"type": "function_call", "id": "fc", "call_id": "c", "name": "weather", "arguments": json.dumps(ARGS)},
    {"type": "function_call_output", "call_id": "c", "output": "wet"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "It rains."}]},
]
EVENTS = (Event(kind="prompt", text="Rain?"), Event(kind="tool", tool="weather", input=ARGS, output="wet"))
SHAPES = {
    "chat": {"messages": [*CHAT, ANSWER]},
    "completion": {"messages": CHAT, "choices": [{"message": ANSWER}]},
    "bare list": [*CHAT, ANSWER],
    "old function call": [
        USER,
        {"role": "assistant", "function_call": CHAT_CALL["function"]},
        {"role": "function", "content": "wet"},
        ANSWER,
    ],
    "responses": {"messages": RESPONSES},
    "responses exchange": {"input": RESPONSES[:4], "output": RESPONSES[4:]},
    "responses reply": {"input": "Rain?", "response": {"object": "response", "output": RESPONSES[1:]}},
    "anthropic": [
        USER,
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm."},
                {"type": "tool_use", "id": "c", "name": "weather", "input": ARGS},
            ],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "wet"}]}],
        },
        ANSWER,
    ],
    "ragas": {
        "user_input": [
            {"type": "human", "content": "Rain?"},
            {"type": "ai", "content": "", "tool_calls": [{"name": "weather", "args": ARGS}]},
            {"type": "tool", "content": "wet"},
            {"type": "ai", "content": "It rains."},
        ]
    },
    "objects": [types.SimpleNamespace(**message) for message in [*CHAT, ANSWER]],
    "fields": {
        "question": "Rain?",
        "response": "It rains.",
        "tool_calls": [{"name": "weather", "arguments": ARGS, "output": "wet"}],
    },
    "evx": Trace(answer="It rains.", events=EVENTS),
    "evx inside": {"trace": Trace(answer="It rains.", events=EVENTS[1:]), "input": "Rain?"},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_reads_the_same(shape):
    sample = Sample(SHAPES[shape])

    assert (sample.input, sample.output, sample.tool_results) == ("Rain?", "It rains.", ["wet"])
    assert [(call["name"], call["args"], call["result"]) for call in sample.tool_calls] == [("weather", ARGS, "wet")]


def test_a_fields_own_name_beats_an_alias_in_any_order():
    assert Sample({"text": "c", "final_answer": "a", "output": "b"}).output == "a"
    assert Sample({"output": "b", "text": "c", "final_answer": None}).output == "b"


def test_results_find_their_calls_by_id():
    calls = [CHAT_CALL | {"id": id} for id in "ab"]
    results = [{"role": "tool", "tool_call_id": id, "content": id} for id in "ba"]

    assert [call["result"] for call in Sample([{"role": "assistant", "tool_calls": calls}, *results]).tool_calls] == [
        "a",
        "b",
    ]


KEYS = st.sampled_from([*FIELDS, "role", "content", "type", "name", "args", "kind", "events", "id", "function"])
WORDS = st.sampled_from(["user", "assistant", "tool", "tool_use", "tool_result", "function_call", "", " ", "a@b.org"])
DATA = st.recursive(
    st.none() | st.integers() | WORDS, lambda each: st.lists(each, max_size=3) | st.dictionaries(KEYS, each, max_size=4)
)
EVERY = [kind for kind in builtins() if kind.name != "custom_rubric"]


@given(st.dictionaries(KEYS, DATA, max_size=5))
def test_any_data_is_judged_or_refused_in_words(data):
    for result in evaluate(data, EVERY, "mock"):
        assert not result.error or result.error.startswith("The sample cannot be read")


def test_all_built_ins_share_one_request():
    report = evaluate(
        {**SHAPES["chat"], "system": "Be brief.", "contexts": "wet", "expected": "Wet.", "expected_tool_calls": []},
        EVERY,
        Mock(),
    )

    assert report.usage.requests == 1 and {result.status for result in report} == {"passed", "failed"}


@given(
    st.lists(
        st.sampled_from(["Dr.", "It", "rains", "today.", "Why?", "\n", "\n\n", "3.5", "x" * 1500, "\u3002"]),
        max_size=30,
    )
)
def test_statements_lose_no_word(words):
    found = sentences(" ".join(words))

    assert "".join("".join(found).split()) == "".join("".join(words).split())
    assert all(0 < len(each) <= MAX_CHARACTERS for each in found)


@given(*[st.text("abc", max_size=9)] * 2)
def test_the_common_subsequence_is_the_longest(made, wanted):
    row = [0] * (len(wanted) + 1)
    for key in made:
        before, row = row, [0]
        for n, other in enumerate(wanted):
            row.append(before[n] + 1 if key == other else max(row[n], before[n + 1]))

    assert _common(made, wanted) == row[-1]
