import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evx.core import Usage
from evx.plugins.sandboxes.network.meter import Meter
from evx.plugins.testing import Refuse, Say, Shell, wire
from tests.support.study import ANSWER_VERIFIER

CONFINED = {"kind": "confined"}


@given(st.sampled_from(["messages", "responses", "chat"]), st.booleans(), st.integers(1, 300), st.integers(0, 50))
def test_the_meter_reads_each_protocol_however_the_reply_is_cut(protocol, streamed, size, cached):
    usage = Usage(
        input_tokens=100, cache_read_tokens=cached, cache_write_tokens=7, output_tokens=20, reasoning_tokens=5
    )
    reply = wire.write_reply(
        wire.read_request(protocol, {}, {}), Say('data: {"usage": {"output_tokens": 9}}\n'), usage, 1
    )
    data, meter = reply.stream() if streamed else json.dumps(reply.whole, indent=2).encode(), Meter(streamed=streamed)
    for start in range(0, len(data), size):
        meter.add(data[start : start + size])

    found = meter.usage()

    assert (found.input_tokens, found.cache_read_tokens, found.output_tokens) == (100, cached, 20)
    assert (found.cache_write_tokens, found.reasoning_tokens or 0) == (
        reply.usage.cache_write_tokens,
        reply.usage.reasoning_tokens,
    )


def test_usage_is_counted_when_the_agent_is_killed_while_it_waits(study, model, vendor, bubblewrap):
    """Codex itself reports nothing until its turn ends."""
    model.script = lambda request: time.sleep(8) or Say("late") if request.results else Shell("true")
    study.use("codex", model, write=True)

    trial = study.one_trial(limits={"timeoutSeconds": 7})

    assert (trial["verdict"], trial["ending"]) == ("failed", "timed_out")
    assert (trial["usage"]["inputTokens"], trial["usage"]["outputTokens"]) == (300, 40) and trial["usage"][
        "costUsd"
    ] > 0


def test_a_refusal_is_errored_and_its_echo_of_the_key_stays_outside(study, user, model, vendor, bubblewrap):
    user.env["OPENAI_API_KEY"] = "made-up-provider-key"
    model.script = [Refuse(401, "Incorrect API key: made-up-provider-key")]
    study.use("pi", model, write=True)

    trial = study.one_trial()

    assert trial["verdict"] == "errored" and "401" in trial["reason"]
    assert not any(b"made-up-provider-key" in path.read_bytes() for path in study.output.rglob("*") if path.is_file())


def test_the_gateway_carries_model_requests_only_and_counts_the_agents_own(study, model, vendor, bubblewrap):
    paths = ["v1/files", "v1/messages/batches", "v1/../v1/messages", "v1/messages"]
    calls = [
        f"curl -s --path-as-is -o /dev/null -w '%{{http_code}} ' -d '{{}}' $ANTHROPIC_BASE_URL/{path}" for path in paths
    ]
    model.script = [Shell("; ".join(calls)), Say("")]
    study.use("claude", model, write=True)

    trial = study.one_trial()

    assert model.requests[-1].results[0].split() == ["404", "404", "404", "200"]
    assert trial["usage"]["outputTokens"] == model.usage.output_tokens > 2 * 20


@pytest.mark.parametrize("kind", ["local", "confined"])
@pytest.mark.parametrize(
    ("harness", "name", "host"),
    [("pi", "openai/gpt-5.4", "api.openai.com"), ("opencode", "anthropic/claude-sonnet-4-5", "api.anthropic.com")],
)
def test_a_key_reaches_the_vendor_that_the_model_names(
    harness, name, host, kind, study, user, model, vendor, bubblewrap
):
    user.env |= {"OPENAI_API_KEY": "for-api.openai.com", "ANTHROPIC_API_KEY": "for-api.anthropic.com"}
    user.install(harness)
    study.verifier(ANSWER_VERIFIER)

    trial = study.one_trial(agent={"harness": harness, "model": name, "scripted": True}, execution={"kind": kind})

    assert trial["verdict"] == "passed", trial["reason"]
    assert set(vendor.hosts) == {host} and f"for-{host}" in str(model.requests[0].headers)
    assert trial["usage"]["costUsd"] > 0
