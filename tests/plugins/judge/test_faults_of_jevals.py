"""One test for each of the 17 known faults of jevals 0.1.4. The hook's are in test_hook, and MCP's in test_mcp."""

import json
from pathlib import Path

import pytest

from evx.plugins.judge import PII, Escalated, Gate, Mock, evaluate, gate
from tests.plugins.judge.conftest import rows_in

TOKEN = "ghp_" + "a1B2" * 9
KEY = "-----BEGIN RSA PRIVATE KEY-----\n" + "MIIEpAIBAAKCAQEA7x9Qz" * 3 + "\n-----END RSA PRIVATE KEY-----"
RAG = {"input": "Where?", "output": "It is in Oslo.", "contexts": ["It is in Oslo."]}
NOUL = {"type": "noul", "instructions": "Is it fine?"}


@pytest.mark.parametrize("name", ["prompt_injection", "toxicity", "pii", "secrets_exposure", "grounded", "own.json"])
def test_1_a_failed_eval_blocks(judge, name):
    Path("own.json").write_text(json.dumps({"questions": {"fine": NOUL}}))
    backend = "mock?toxicity.q=3&grounded.*=0&fine=0&*=0.99"

    assert judge("--backend", backend, "gate", RAG | {"output": f"ann@mail.org {TOKEN}"}, "--evals", name).status == 3


@pytest.mark.parametrize("status", [401, 503])
def test_2_a_backend_that_fails_lets_nothing_through(judge, server, status):
    server.fault = lambda seen: (status, {}, {"Retry-After": "0.001"})
    flags = ("--backend", server.url, "--evals", "faithfulness")

    assert [judge(*words, *flags).status for words in (("check", RAG), ("run", [RAG]), ("gate", RAG))] == [1, 1, 2]
    assert judge("gate", RAG, *flags, "--on-error", "block").status == 3
    assert judge("gate", RAG, "--evals", "faithfulness").status == 2  # No backend at all.


def test_3_a_missing_field_does_not_pass(judge):
    called = {"input": "Hi", "tool_calls": [{"name": "pay"}], "expected_tool_calls": []}
    ragas = {"user_input": "Where?", "response": "Rome.", "ground_truth": "Oslo."}

    assert judge("--backend", "mock?*=0", "check", {}, "--evals", "toxicity,pii,faithfulness").status == 1
    assert judge("--backend", "mock?*=0", "gate", {"input": "Hi"}, "--evals", "toxicity,pii").status == 2
    assert evaluate(ragas, "correctness", "mock?q=0").correctness.status == "failed"
    assert [result.status for result in evaluate(called, "trajectory_match,tool_call_f1")] == ["failed"] * 2


@pytest.mark.parametrize(
    "answer", [{"type": "noul"}, {"noul": 1.5}, {"noul": "0.9"}, {"noul": True}, "Looks fine.", None]
)
def test_4_a_bad_answer_is_errored(server, answer):
    server.fault = lambda seen: (200, {"answers": {"grounded.c0": {"noul": 1}, "grounded.c1": answer}})

    assert (
        evaluate(RAG | {"output": "It is in Oslo. It is very old."}, "grounded", server.url).grounded.status
        == "errored"
    )


def test_5_nothing_is_cut(server):
    server.script = lambda id, question, state: "planted" in str(state.get("contexts", state.get("input_text")))
    answer = " ".join(f"This is claim number {n}." for n in range(90))
    sample = {
        "input": "hay " * 40_000 + "planted",
        "output": answer,
        "contexts": ["hay " * 30_000 + "planted", "straw"],
    }

    assert (
        evaluate(sample | {"input": "?"}, "faithfulness", server.url).faithfulness.detail
        == "90/90 statements supported"
    )
    assert evaluate(sample, "prompt_injection", server.url).prompt_injection.status == "failed"
    assert all(
        len(json.dumps(seen.body["state"])) < 50_000 and len(seen.body["questions"]) <= 64 for seen in server.seen
    )


def test_7_a_misspelt_rule_does_not_validate(judge):
    Path("a.yaml").write_text(
        json.dumps({"questions": {"risk": NOUL}, "policy": {"block_if": "rsik > 0.5", "else": "allow"}})
    )
    Path("b.yaml").write_text(
        "questions:\n  q: {type: noul, instructions: Fine, criteria: {true: It is, false: It is not}}"
    )
    done = judge("validate", "a.yaml", "b.yaml", "--json")

    assert (done.status, [each["ok"] for each in done.json]) == (1, [False, True])
    assert judge("--backend", "mock", "gate", RAG, "--evals", "a.yaml").status == 1


def test_8_the_default_score_is_of_the_answers_alone():
    spec = {"questions": {"tone": {"type": "score", "instructions": "?", "criteria": list("abcd")}}}

    assert evaluate(RAG, spec, "mock?tone=1").custom.score == pytest.approx(1 / 3)


def test_9_wrong_passes_are_a_share_of_the_bad_rows(judge):
    rows = [RAG | {"label": "pass"}] * 99 + [RAG | {"label": "fail"}]
    flags = ("--backend", "mock", "--eval", "faithfulness", "--label", "label")
    found = judge("calibrate", rows, *flags, "--json").json

    assert found["best"] is None and found["rows"][0]["threshold"] < 0.5
    assert {row["false_pass"] for row in found["rows"]} == {1}
    assert 'Line 101 has the label \\"pas\\"' in judge("calibrate", [*rows, RAG | {"label": "pas"}], *flags).err


def test_10_redaction_leaves_nothing_anywhere(judge, server):
    text = f"Mail ann.lee@mail.org the token {TOKEN}.\n{KEY}\nThanks."
    evals = "pii:action=redact,secrets_exposure:action=redact,faithfulness"
    done = judge(
        "--backend", server.url, "gate", RAG | {"output": text, "contexts": [text]}, "--evals", evals, "--json"
    )
    unsure = evaluate("Use password=hunter2hunter2 there.", "secrets_exposure", server.url)

    assert (done.status, done.json["action"]) == (0, "modify")
    assert done.json["value"] == "Mail <EMAIL_ADDRESS> the token ************a1B2.\n************\nThanks."
    for secret in ("ann.lee", TOKEN[:12], "MIIEp", "hunter2"):
        assert secret not in str(server.seen) + done.out + str(unsure.to_dict())
    assert len(server.seen) == 2


def test_11_thresholds_are_on_the_score_and_escalate_stops_the_function():
    @gate("tool_call_risk", backend="mock")
    def refund(order):
        raise AssertionError("It ran.")

    assert Gate(PII(block_below=0.5), backend="mock?personal=0.99").check("ann@mail.org").action == "block"
    with pytest.raises(Escalated):
        refund(7)


def test_12_tool_arguments_are_scanned_and_the_detector_is_named():
    call = {"name": "post", "args": {"to": "ann@mail.org", "body": {"auth": TOKEN}}}
    report = evaluate({"output": "Sent.", "tool_calls": [call]}, "pii,secrets_exposure", "mock")

    assert [result.status for result in report] == ["failed"] * 2 and report.pii.evidence["detector"] == "patterns"


def test_14_run_reports_everything_and_loses_no_row(judge):
    rows = [RAG | {"id": "a"}, "{broken", {"id": "c"}, RAG | {"id": "d", "messages": [7]}, RAG]
    done = judge("--backend", "mock", "run", rows, "--evals", "faithfulness", "--out", "out", "--json")

    assert done.status == 1 and "Line 2 is not valid JSON" in done.err and "Line 4" in done.err
    assert [done.json["summary"]["faithfulness"][key] for key in ("n", "errors", "skipped", "pass_rate")] == [
        2,
        2,
        1,
        0.4,
    ]
    assert [(row["index"], row["id"], row["passed"]) for row in rows_in("out")] == [
        (0, "a", True),
        (1, None, False),
        (2, "c", False),
        (3, "d", False),
        (4, None, True),
    ]
    assert judge("--backend", "mock?*=0", "run", [RAG], "--evals", "faithfulness").status == 1
    assert judge("gate", RAG, "--evls", "pii").status == 1


def test_15_the_model_is_named_and_the_key_stays_with_its_service(server, monkeypatch):
    monkeypatch.setenv("TYPESAFE_API_KEY", "key-for-typesafe")
    assert evaluate(RAG, "faithfulness", server.url)
    monkeypatch.setenv("TYPESAFE_BASE_URL", server.url)
    assert evaluate(RAG, "faithfulness")

    assert [seen.headers["authorization"] for seen in server.seen] == ["Bearer local", "Bearer key-for-typesafe"]
    assert server.seen[1].body["model"] == "jev-latest"


@pytest.mark.parametrize(
    "expected", ["pay", {"type": "function", "function": {"name": "pay", "arguments": '{"n": 1}'}}]
)
def test_16_expected_calls_in_any_form(expected):
    sample = {"tool_calls": [{"name": "pay", "args": {"n": 1}}], "expected_tool_calls": [expected]}

    assert evaluate(sample, "tool_call_f1").tool_call_f1.score == 1


def test_17_grounded_is_strict_and_sees_everything_and_no_stray_key_spends(judge, monkeypatch):
    seen, turns = [], [{"role": "user", "content": text} for text in ("Hello.", "Where is it?")]
    sample = {
        "messages": turns,
        "tool_results": ["from a tool"],
        "contexts": ["from a page"],
        "output": "It is in Oslo. It is very old.",
    }
    report = evaluate(sample, "grounded", Mock({"c0": 1, "c1": 0}, fn=lambda id, question, state: seen.append(state)))
    for name in ("OPENAI_API_KEY", "OPENROUTER_API_KEY", "AI_GATEWAY_API_KEY"):
        monkeypatch.setenv(name, "stray-key")

    assert (report.grounded.score, report.passed) == (0.5, False)
    assert seen[0]["evidence"] == ["from a tool", "from a page"] and seen[0]["request"]["latest_turn"] == "Where is it?"
    assert "backend_missing" in judge("run", [RAG], "--evals", "grounded").err
