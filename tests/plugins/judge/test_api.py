import asyncio
import random
from pathlib import Path

import pytest
from scipy import stats

from evx.core import EvxError
from evx.plugins.judge import (
    PII,
    Ask,
    Blocked,
    Eval,
    Gate,
    Mock,
    PromptInjection,
    Question,
    Result,
    aevaluate,
    aevaluate_dataset,
    calibrate,
    evaluate_each,
    gate,
)
from evx.plugins.judge.calibration import upper_bound
from evx.verifiers.decisions.catalog import builtins

SAFE = "mock?action=approve&destructive=0&grounded=1"


@pytest.mark.parametrize(
    ("options", "risk", "action"),
    [
        ({}, 0.1, "allow"),
        ({}, 0.9, "block"),
        ({"action": "escalate"}, 0.9, "escalate"),
        ({"action": "allow"}, 0.9, "allow"),
        ({"escalate_below": 0.8, "block_below": 0.2}, 0.3, "escalate"),
        ({"escalate_below": 0.8, "block_below": 0.2}, 0.9, "block"),
        ({"block_above": 0.2}, 0.3, "block"),
    ],
)
def test_options_are_the_policy(options, risk, action):
    decision = Gate(PromptInjection(**options), backend=Mock(default_noul=risk)).check({"input": "Hi."})

    assert (decision.action, decision.value) == (action, None if action == "block" else "Hi.")


def test_a_policy_only_tightens():
    actions = [Gate("bias", backend=f"mock?q={risk}", policy=lambda _: "escalate")("Hi.").action for risk in (0, 1)]

    assert actions == ["escalate", "block"]
    with pytest.raises(Blocked):
        Gate("bias", backend="mock?q=1", on_block="raise")("Hi.")


@pytest.mark.parametrize(
    "evals", [[], "pii,pii", "pii:acton=redact", "pii:threshold=50", "agnt.grounded", "custom_rubric", [7]]
)
def test_wrong_evals_are_refused_at_once(evals):
    with pytest.raises(EvxError):
        Gate(evals)


def test_every_call_that_is_proposed_at_once_is_judged():
    calls = [{"name": "wipe", "args": {}}, {"name": "look", "args": {}}]
    judge = Mock(
        {"destructive": 0, "grounded": 1, "action": "approve"},
        fn=lambda id, _, state: "block" if id.endswith("action") and "wipe" in str(state["tool_call"]) else None,
    )

    assert (
        Gate("tool_call_risk", backend=judge)(["Look.", {"role": "assistant", "tool_calls": calls}]).action == "block"
    )


def test_what_cannot_be_redacted_in_the_value_blocks():
    guard, call = Gate(PII(action="redact"), backend="mock"), {"name": "send", "args": {"to": ["ann@mail.org"]}}

    assert guard({"tool_call": call}).value["args"] == {"to": ["<EMAIL_ADDRESS>"]}
    assert guard({"tool_call": call, "output": "To bob@mail.org."}).action == "block"


def test_the_decorator_allows_redacts_and_hands_over():
    @gate(PII(action="redact"), "tool_call_risk", backend=SAFE)
    def send(body, *more, messages=(), **headers):
        return body, more, headers

    async def ask(decision):
        return decision.action

    @gate("tool_call_risk", backend="mock", on_escalate=ask)
    async def dispatch(call, messages=None):
        return "ran"

    assert send("Hi.", 1, cc="x") == ("Hi.", (1,), {"cc": "x"})
    assert send("To ann@mail.org", cc="bob@mail.org") == ("To <EMAIL_ADDRESS>", (), {"cc": "<EMAIL_ADDRESS>"})
    assert asyncio.run(dispatch({"name": "pay"})) == "escalate"
    assert gate("tool_call_risk", backend="mock?action=block", on_block="none")(lambda: "ran")() is None
    with pytest.raises(Blocked):
        send(type("Letter", (), {"__init__": lambda self: setattr(self, "to", "ann@mail.org")})())


def test_async_calls_overlap_and_keep_their_order(server):
    import threading

    together = threading.Barrier(8, timeout=30)
    server.script = lambda id, question, state: together.wait() * 0 + int(state["output_text"]) / 10

    async def main():
        singles = await asyncio.gather(*(aevaluate(str(n), "bias", server.url) for n in range(8)))
        return singles, await aevaluate_dataset(map(str, range(8)), "bias", server.url, concurrency=8)

    singles, whole = asyncio.run(main())

    assert [each.bias.probability for each in [*singles, *whole.reports]] == [n / 10 for n in range(8)] * 2
    assert [index for index, _ in whole.failures("bias")] == [5, 6, 7] and whole.usage.input_tokens == 800


def test_an_eval_of_ones_own_on_an_endless_stream():
    class IsPolite(Eval):
        def pose(self, sample):
            return Ask({"answer": sample.output}, {"q": Question("yes_no", "Is answer polite?")})

        def conclude(self, sample, answers):
            return Result(self.name, answers["q"], answers["q"] > 0.4)

    assert next(evaluate_each(iter(lambda: "Please.", None), IsPolite, "mock")).is_polite.passed


def test_every_eval_is_described_and_listed(judge):
    described = {kind.name: judge("describe", kind.name).json for kind in builtins()}

    assert [name for name, each in described.items() if not each["questions"]] == ["trajectory_match", "tool_call_f1"]
    assert len(judge("list", "--category", "Security", "--json").json) == 13
    assert all(f".{name}: " in judge("docs", "--llm").out for name in described)


def test_bench_packs_four_evals_into_one_request(judge, server):
    found = judge("--backend", server.url, "bench", "--n", 12, "--json").json

    assert found["usage"]["requests"] == len(server.seen) == 12 and len(found["summary"]) == 4


@pytest.mark.parametrize(("count", "total"), [(0, 1), (0, 299), (3, 50), (49, 50), (5000, 20_000)])
def test_the_upper_bound_is_clopper_and_pearsons(count, total):
    assert upper_bound(count, total) == pytest.approx(stats.beta.ppf(0.95, count + 1, total - count), abs=1e-6)


def test_a_threshold_that_is_recommended_keeps_the_budget():
    """A bad row's score is uniform, so the true share of wrong passes is 1 - threshold."""
    judge, found = Mock(fn=lambda id, question, state: 1 - float(state["output_text"])), []
    for seed in range(12):
        coin = random.Random(seed)
        rows = [
            {"output": str(1 - coin.random() * 0.1 if n % 2 else coin.random()), "ok": n % 2 == 1} for n in range(500)
        ]
        found.append(calibrate(rows, "bias", "ok", judge, max_false_pass=0.2))

    assert all(1 - each.threshold <= 0.2 for each in found if each.threshold)
    assert sum(bool(each.threshold) for each in found) >= 9
    assert found[0].figures["best"]["holdout"]["bad"] == 125 and found[0].figures["auroc"] == pytest.approx(
        0.95, abs=0.03
    )


def test_the_manuals_python_runs(capsys):
    page = (Path(__file__).parents[3] / "docs/judge-gates.md").read_text()

    exec(page.partition("```python\n")[2].partition("```")[0], {})

    assert "modify Mail <EMAIL_ADDRESS>.\nHeld: tool_call_risk: escalate" in capsys.readouterr().out


def test_the_table_agrees_with_the_eval_at_its_own_threshold():
    rows = [{"output": "Hi.", "ok": ok} for ok in ("Yes", 0)]
    table = calibrate(rows, "bias", "ok", "mock?q=0.5").figures["rows"]

    assert [row["auto_rate"] for row in table if row["threshold"] in (0.45, 0.5)] == [1, 0]
