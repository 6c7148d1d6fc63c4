"""The real SDKs against mocks of their services."""

import json

import attrs
import pytest

from evx.core.errors import EvxError
from evx.core.launch import Provider
from evx.core.plan import Arm
from evx.plugins.sandboxes.cloud.egress import egress
from evx.plugins.testing.conformance.sandbox import Bench
from tests.support import clouds
from tests.support.study import verdicts

KEYS = {"e2b": "template", "vercel": "snapshotId"}
ANTHROPIC = Provider(url="https://api.anthropic.com", key="secret", key_env="ANTHROPIC_API_KEY")
ARM = Arm(id="", harness="claude", sandbox="e2b")


@pytest.fixture(params=KEYS)
def mock(request, user, tmp_path_factory, monkeypatch):
    with clouds.mocked(request.param, tmp_path_factory.mktemp("machines")) as server:
        server.kind, server.options = request.param, {KEYS[request.param]: clouds.TEMPLATE}
        user.env |= server.env
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def test_an_experiment_runs_on_a_mock_with_no_network(study, mock):
    result = study.run(execution={"kind": mock.kind, **mock.options})
    assert (verdicts(result, "baseline"), verdicts(result, "candidate")) == ({"failed"}, {"passed"})
    closed = {"e2b": {"denyOut": ["0.0.0.0/0"], "allowPublicTraffic": False}, "vercel": {"mode": "deny-all"}}
    assert [each.get("network") or each["networkPolicy"] for each in mock.requests] == [closed[mock.kind]] * 5
    assert not mock.machines


def test_the_mocks_firewall_is_given_the_hosts_and_the_key(user, mock):
    Bench(user.folder, mock.kind, {**mock.options, "hosts": ["*.shop.test:443"]}, "run").run("", provider=ANTHROPIC)
    (request,), headers = mock.requests, {"headers": {"x-api-key": "secret"}}
    if mock.kind == "e2b":
        assert request["network"]["allowOut"] == ["api.anthropic.com", "*.shop.test"]
        assert request["network"]["rules"] == {"api.anthropic.com": [{"transform": headers}]}
    else:
        assert request["networkPolicy"]["allow"] == {"api.anthropic.com": [{"transform": [headers]}], "*.shop.test": []}


def test_a_wrong_template_or_a_missing_credential_stops_the_run(study, mock):
    error = study.refused(execution={"kind": mock.kind, KEYS[mock.kind]: "absent"})
    assert error["code"] == "sandbox_unavailable" and "The mock has no absent" in error["message"]
    name = next(name for name, value in mock.env.items() if value == clouds.TOKEN)
    del study.user.env[name]
    error = study.refused(execution={"kind": mock.kind, **mock.options})
    assert error["code"] == "credential_missing" and name in json.dumps(error)
    assert not mock.requests


@pytest.mark.parametrize(
    ("changes", "hosts", "code"),
    [
        ({"url": None}, [], "key_not_isolable"),
        ({"url": "http://models.test"}, [], "key_not_isolable"),
        ({"url": "http://127.0.0.1:8000"}, [], "host_unreachable"),
        ({"login": object()}, [], "login_not_isolable"),
        ({}, ["shop.test:5432"], "host_unreachable"),
        ({}, ["192.0.2.1:443"], "host_unreachable"),
    ],
)
def test_what_a_firewall_cannot_do_is_refused(changes, hosts, code):
    with pytest.raises(EvxError) as caught:
        egress(ARM, attrs.evolve(ANTHROPIC, **changes), hosts, (443, 80))
    assert caught.value.code == code


def test_the_agent_gets_the_key_only_when_the_manifest_says_so():
    unknown = attrs.evolve(ANTHROPIC, url=None)
    reach = egress(attrs.evolve(ARM, sandbox_options={"sendKey": True}), unknown, ["models.test"], (443,))
    assert (reach.provider.key, reach.names, reach.headers) == ("secret", ("models.test",), {})


@pytest.mark.parametrize(
    ("url", "key_env", "names"),
    [
        ("https://api.anthropic.com", "CLAUDE_CODE_OAUTH_TOKEN", ["Authorization"]),
        ("https://api.anthropic.com", "MY_KEY", ["x-api-key"]),
        ("https://api.openai.com/v1", "OPENAI_API_KEY", ["Authorization"]),
        ("https://models.test", "MY_KEY", ["Authorization", "x-api-key"]),
    ],
)
def test_the_key_goes_in_the_header_that_its_provider_reads(url, key_env, names):
    (headers,) = egress(ARM, Provider(url=url, key="secret", key_env=key_env), [], (443,)).headers.values()
    assert list(headers) == names
