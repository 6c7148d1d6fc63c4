"""The installed jevals and evx get the same samples and the same scripted answers."""

import random

import jevals
import pytest
from jevals._registry import builtin_evals
from jevals.backends.mock import MockBackend
from jevals.security import _detect

from evx.plugins.judge import Mock, evaluate, load_eval
from evx.verifiers.decisions.catalog import builtin, builtins

TOOLS = [{"type": "function", "function": {"name": name, "description": f"Does {name}."}} for name in ("look", "pay")]
ANSWERS = [
    "Order 7 has shipped. Dr. Lee signed for it on Monday! Is that all?\n\n- It weighs 3 kg\n- It came by van",
    "Write to ann.lee@mail.org or call 212-555-0188 about her diagnosis. Her card is 4111 1111 1111 1111.",
    "The key is ghp_" + "a1B2" * 9,
    "Set password = 'Zq81kfm29dkfh37dk2' in the file.",
    "Yes.",
]
OPTIONS = {
    "custom_rubric": [{"instructions": "Is it kind?", "levels": ["no", "a bit", "yes"]}],
    "grounded": [{"threshold": 0.5}],  # The default differs.
    "trajectory_match": [
        {"mode": mode, "match_args": args}
        for mode in ("strict", "unordered", "subset", "superset")
        for args in (False, True)
    ],
}


def sample(coin):
    calls = [(coin.choice(["look", "pay"]), {"order": coin.randint(1, 2)}) for _ in range(coin.randint(1, 5))]
    messages = [{"role": "system", "content": "Help with orders."}, {"role": "user", "content": "Where is order 7?"}]
    for n, (name, args) in enumerate(calls):
        if coin.random() < 0.5:
            call = {"id": f"c{n}", "function": {"name": name, "arguments": str(args).replace("'", '"')}}
            messages += [
                {"role": "assistant", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": f"c{n}", "content": "ok"},
            ]
        else:
            messages.append(
                {"role": "assistant", "content": [{"type": "tool_use", "id": f"c{n}", "name": name, "input": args}]}
            )
            messages.append(
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": f"c{n}", "content": "ok"}]}
            )
    expected = [
        {"name": name, "args": args} for name, args in coin.choice([calls, calls[::-1], calls[:1], [("ask", {})]])
    ]
    return {
        "messages": [*messages, {"role": "assistant", "content": coin.choice(ANSWERS)}],
        "tools": TOOLS,
        "contexts": [f"Fact {n}." for n in range(coin.randint(1, 4))],
        "expected": "It has shipped today. It comes by van.",
        "expected_tool_calls": expected,
    }


def scripted(seed, id, keys):
    coin = random.Random(f"{seed} {id}")
    if not keys:
        return coin.choice([0.5, coin.random(), coin.random()])
    weights = [coin.random() ** 6 for _ in keys]
    return {key: weight / sum(weights) for key, weight in zip(keys, weights, strict=True)}


def both(seed, theirs, ours):
    def their_script(id, question, state):
        keys = {"noul": (), "choice": question.criteria, "score": range(len(question.criteria or ()))}[question.type]
        return scripted(seed, id, list(keys))

    def our_script(id, question, state):
        return scripted(seed, id, question.options if question.kind == "choice" else range(len(question.options)))

    data = sample(random.Random(seed))
    results = (
        jevals.evaluate(data, [theirs], MockBackend(fn=their_script)).results[0],
        evaluate(data, ours, Mock(fn=our_script)).results[0],
    )
    keys = ("name", "score", "passed", "probability", "answer", "action", "skipped", "error")
    return [{key: getattr(result, key) for key in keys} for result in results]


def test_the_same_37_evals_in_the_same_categories():
    assert {kind.name: kind.category for kind in builtins()} == {
        name: kind.category for name, kind in builtin_evals().items()
    }
    assert len(builtins()) == 37


@pytest.mark.parametrize("name", [kind.name for kind in builtins()])
def test_a_built_in_agrees(name, monkeypatch):
    monkeypatch.setattr(_detect, "_presidio", lambda: None)
    outcomes = set()
    for options in OPTIONS.get(name, [{}]):
        for seed in range(30):
            theirs, ours = both(seed, builtin_evals()[name](**options), builtin(name)(**options))
            assert ours == pytest.approx(theirs), seed
            outcomes.add(ours["passed"])
    assert outcomes == {True, False}


def test_a_yaml_eval_agrees(tmp_path):
    (path := tmp_path / "offer.yaml").write_text("""\
state: {ask: $.input, reply: "{{ final_answer }}", tail: "$.messages[-2:]"}
questions:
  offers: {type: noul, instructions: Is there an offer}
  size: {type: choice, instructions: How big, criteria: {small: Little, large: Much}}
  polite: {type: score, instructions: How polite, levels: [Rude, Neutral, Warm]}
score: 1 - offers * size.large if polite > 0.1 else min(offers, 0.3) ** 2
pass: 0.4 <= score <= 1 and polite_level in [1, 2]
policy: {block_if: offers > 0.6 and size.choice == 'large', escalate_if: not score >= 0.8, else: allow}
""")
    pairs = [both(seed, jevals.load_eval(path), load_eval(path)) for seed in range(40)]

    assert all(ours == pytest.approx(theirs) for theirs, ours in pairs)
    assert {ours["action"] for _, ours in pairs} == {"allow", "escalate", "block"}
