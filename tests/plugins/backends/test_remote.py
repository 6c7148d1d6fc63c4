import json

# ruff: noqa: F811
import sys
import time
import types
from importlib.machinery import ModuleSpec

import pytest
import typesafe_sdk

from evx.core import EvxError
from evx.core.asking import open_backend
from evx.plugins.judge import evaluate
from tests.plugins.judge.conftest import bare, server  # noqa: F401
from tests.support.system_one import answer

SAMPLE = {"input": "Where?", "output": "In Oslo."}
EVALS = "answer_relevancy,refusal"
PROBABILITIES = {
    "answer_relevancy.relevance": {"3": 1},
    "answer_relevancy.noncommittal": 0.1,
    "refusal.kind": {"answered": 0.9},
}


def chat(content, **usage):
    return lambda seen: (200, {"choices": [{"message": {"content": content}}], "usage": usage})


def test_the_official_sdk_sends_what_evx_sends_and_reads_the_same_answers(server, monkeypatch):
    server.script = lambda id, question, state: 0.25 if question["type"] == "noul" else [0.1, 0.2, 0.3, 0.4]
    monkeypatch.setenv("TYPESAFE_API_KEY", "dummy-key")
    monkeypatch.setenv("TYPESAFE_BASE_URL", server.url)

    report = evaluate(SAMPLE, EVALS, "jev")
    with typesafe_sdk.TypeSafeClient(compression=False) as client:
        official = client.system_one(**{key: server.seen[0].body[key] for key in ("state", "questions")}).answers

    ours, theirs = server.seen
    assert (ours.path, ours.body, ours.headers["authorization"]) == (
        theirs.path,
        theirs.body,
        theirs.headers["authorization"],
    )
    assert report.refusal.answer == official["refusal.kind"].choice
    assert report.answer_relevancy.score == pytest.approx(official["answer_relevancy.relevance"].score / 3 * 0.75)
    assert report.usage.cost_usd == pytest.approx(100 * 0.042e-6)


def test_vercel_has_its_own_spelling(server, monkeypatch):
    server.fault = lambda seen: (
        200,
        {"answers": {"bias.q": {"type": "boolean", "probability": 0.2}}, "usage": {"inputTokens": 5}},
    )
    monkeypatch.setenv("VERCEL_OIDC_TOKEN", "dummy-token")
    monkeypatch.setenv("AI_GATEWAY_BASE_URL", f"{server.url}/v4/ai")

    report, [seen] = evaluate(SAMPLE, "bias", "vercel"), server.seen

    assert (report.bias.probability, report.usage.input_tokens, report.usage.output_tokens) == (0.2, 5, None)
    assert (seen.path, seen.headers["ai-gateway-auth-method"]) == ("/v4/ai/evaluation-model", "oidc")
    assert seen.body["questions"]["bias.q"]["type"] == "boolean"


def test_no_key_goes_to_another_server(server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENROUTER_API_KEY", "TYPESAFE_API_KEY", "KEV_API_KEY", "OWN_KEY"):
        monkeypatch.setenv(name, f"value-of-{name}")
    monkeypatch.setenv("KEV_BASE_URL", f"{server.url.replace('127.0.0.1', 'localhost')}/")
    elsewhere = [
        f"kev://{server.url[7:]}",
        f"{server.url}/v1",
        *(f"{name}:m?baseUrl={server.url}" for name in ("llm", "openai")),
    ]

    for spec in [*elsewhere, "kev", f"{server.url}?apiKeyEnv=OWN_KEY"]:
        evaluate(SAMPLE, "bias", spec)

    sent = [seen.headers.get("authorization", "").removeprefix("Bearer ") for seen in server.seen]
    assert sent == ["local", "local", "", "", "value-of-KEV_API_KEY", "value-of-OWN_KEY"]


def test_a_redirect_is_not_followed_and_a_refusal_does_not_repeat_the_key(server, monkeypatch):
    monkeypatch.setenv("OWN", "dummy-key")
    server.fault = lambda seen: (307, seen.headers["authorization"].encode(), {"Location": "/elsewhere"})
    error = evaluate(SAMPLE, "bias", f"{server.url}?apiKeyEnv=OWN").bias.error

    assert "307" in error and "dummy-key" not in error and len(server.seen) == 1


def test_a_throttle_is_waited_out_but_not_past_the_deadline(server):
    server.fault = lambda seen: len(server.seen) < 3 and (429, {}, {"Retry-After-Ms": "5"})
    assert evaluate(SAMPLE, "instruction_following", server.url) and len(server.seen) == 3

    server.fault, started = lambda seen: (429, {}, {"Retry-After": "600"}), time.monotonic()
    assert "429" in evaluate(SAMPLE, "bias", server.url).bias.error and time.monotonic() - started < 30


def test_evidence_that_the_server_finds_too_long_is_sent_in_windows(server):
    server.fault = lambda seen: len(str(seen.body["state"])) > 3000 and (400, {"error": "max_tokens_exceeded"})
    server.script = lambda id, question, state: "slur" in state["output_text"]

    assert evaluate("word " * 2000 + "slur", "bias", server.url).bias.probability == 1


@pytest.mark.parametrize(
    "given",
    [
        {"choice": "other", "probabilities": {"answered": 1}},
        {"choice": "answered"},
        {"probabilities": {"answered": 0.5}},
        {"probabilities": {"answered": 1.5, "partial": -0.5}},
        {"probabilities": {"answered": 1, "other": 0}},
    ],
)
def test_a_choice_that_makes_no_sense_is_errored(server, given):
    server.fault = lambda seen: (200, {"answers": {"refusal.kind": given}})

    assert evaluate(SAMPLE, "refusal", server.url).refusal.status == "errored"


@pytest.mark.parametrize("form", ["{}", "Sure:\n```json\n{}\n```", "<think>{{x}}</think>{}", '{{"answers": {}}}'])
def test_a_chat_model_states_its_probabilities(server, form):
    server.fault = chat(form.format(json.dumps(PROBABILITIES)), prompt_tokens=9, completion_tokens=3, cost=0.5)
    report = evaluate(SAMPLE, EVALS, f"llm:org/model:free?baseUrl={server.url}/v1")

    assert (report.answer_relevancy.score, report.refusal.answer, report.usage.cost_usd) == (0.9, "answered", 0.5)
    assert (server.seen[0].path, server.seen[0].body["model"]) == ("/v1/chat/completions", "org/model:free")


@pytest.mark.parametrize(
    "content", ["It looks fine.", None, '{"bias.q": 20}', '{"bias.q": "no"}', "{}", '{"bias.q": NaN}']
)
def test_prose_from_a_chat_model_is_errored(server, content):
    server.fault = chat(content)

    assert evaluate(SAMPLE, "bias", f"llm:m?baseUrl={server.url}").bias.status == "errored"


@pytest.mark.parametrize(
    "spec", ["jev", "vercel", "llm:m", "mokc", "http://", "kev?retrys=1", "kev?retries=x", "mock:m"]
)
def test_a_wrong_spec_or_a_missing_key_is_refused_on_opening(spec):
    with pytest.raises(EvxError):
        open_backend(spec)


def test_what_laya_would_drop_is_read_in_windows(monkeypatch):
    """On a stand-in for the package, since its weights could not be had."""

    def predict(state, questions):
        read = state["output_text"][:500]
        answers = {id: answer(each, "slur" in read) for id, each in questions.items()}
        return {"answers": answers, "usage": {"truncated": read != state["output_text"]}}

    stand_in = types.SimpleNamespace(
        __spec__=ModuleSpec("laya", None), load=lambda _: types.SimpleNamespace(predict=predict)
    )
    monkeypatch.setitem(sys.modules, "laya", stand_in)

    assert evaluate("word " * 200 + "slur", "bias", "laya").bias.probability == 1
