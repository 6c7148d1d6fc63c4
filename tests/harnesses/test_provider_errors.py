"""Each agent reports a provider's error in its own way, some with exit status 0. None is the agent's failure."""

import socket

import pytest

from evx.plugins.testing import Refuse, Say, Shell
from tests.support.study import ANSWER_VERIFIER


@pytest.mark.parametrize("status", [401, 429, 529])
def test_a_refusal_is_errored_even_after_the_work_was_done(harness, status, study, model):
    model.script = [Shell("echo 42 > answer.txt"), Refuse(status, retry_after=0 if harness == "codex" else 1)]
    study.use(harness, model, write=True)

    trial = study.one_trial(execution={"kind": "local"})

    assert (trial["verdict"], trial["ending"]) == ("errored", "outage")
    assert str(status) in trial["reason"]


def test_a_timeout_spent_on_retries_is_errored(harness, study, model):
    """With no Retry-After, each is still backing off at the timeout or has just given up."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        study.use(harness, model, baseUrl=f"http://127.0.0.1:{closed.getsockname()[1]}")

        trial = study.one_trial(limits={"timeoutSeconds": 30 if harness == "opencode" else 10})

    assert trial["verdict"] == "errored"
    assert trial["usage"]["inputTokens"] is None


def test_an_error_that_the_agent_outlives_does_not_count(harness, study, model):
    model.script = lambda request: Say("42") if model.requests[1:] else Refuse(500, retry_after=1)
    study.verifier(ANSWER_VERIFIER)
    study.use(harness, model)

    trial = study.one_trial()

    assert (trial["verdict"], trial["usage"]["outputTokens"]) == ("passed", 20)


@pytest.mark.parametrize("name", ["claude", "codex", "pi"])
def test_an_overflowing_context_is_the_agents_failure(name, study, model, vendor):
    model.script = [Refuse(400, "prompt is too long: 300000 tokens > 200000 maximum")]
    study.use(name, model)

    assert study.one_trial()["verdict"] == "failed"


def test_an_agent_that_rejects_its_configuration_was_not_measured(study, model, vendor):
    study.use("codex", model, argv=["codex", "-c", "approval_policy=7"])

    trial = study.one_trial()

    assert trial["verdict"] == "errored"
    assert "did not start" in trial["reason"]
