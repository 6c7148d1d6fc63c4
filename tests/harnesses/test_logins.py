"""Subscriptions, with the real CLIs on a made-up login, in a throwaway home, against a mock vendor."""

import json
import time

import pytest

from evx.core import Arm, registry
from evx.plugins.testing import Say, Shell
from tests.support.study import ANSWER_VERIFIER, verdicts
from tests.support.user import write_files


def sign_in(harness, user, vendor):
    """A login whose access token has run out. Returns its file."""
    access, refresh, ended = vendor.access_token, vendor.refresh_token, int(time.time() - 3600) * 1000
    routed = {"type": "oauth", "access": access, "refresh": refresh, "expires": ended, "accountId": "account-1"}
    claude = {"accessToken": access, "refreshToken": refresh, "expiresAt": ended, "scopes": ["user:inference"]}
    codex = {"access_token": access, "id_token": access, "refresh_token": refresh, "account_id": "account-1"}
    name, content = {
        "claude": (".claude/.credentials.json", {"claudeAiOauth": claude}),
        "codex": (".codex/auth.json", {"tokens": codex, "last_refresh": "2020-01-01T00:00:00Z"}),
        "opencode": (".local/share/opencode/auth.json", {"openai": routed}),
        "pi": (".pi/agent/auth.json", {"anthropic": routed}),
    }[harness]
    write_files(user.home, {name: json.dumps(content)})
    return user.home / name


def subscriber(harness, study, **agent):
    study.user.install(harness)
    names = {"claude": "sonnet", "codex": "gpt-5.5", "opencode": "openai/gpt-5.5", "pi": "anthropic/claude-sonnet-4-5"}
    study.manifest["agent"] = {"harness": harness, "model": names[harness], "scripted": True, **agent}


def test_a_refresh_during_concurrent_trials_leaves_the_user_signed_in(harness, study, user, model, vendor):
    file = sign_in(harness, user, vendor)
    user.env |= {"ANTHROPIC_API_KEY": "stray", "OPENAI_API_KEY": "stray"}
    study.verifier(ANSWER_VERIFIER)
    subscriber(harness, study)

    result = study.run(limits={"concurrency": 4})

    assert verdicts(result) == {"passed"}, result["trials"][0]["reason"]
    assert (vendor.refreshes, vendor.reuses) == (1, 0)
    assert vendor.refresh_token in file.read_text() and not file.is_symlink()
    assert all(vendor.access_token in str(request.headers) for request in model.requests)
    assert not any(
        vendor.refresh_token.encode() in path.read_bytes() for path in study.output.rglob("*") if path.is_file()
    )


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_confined_agent_uses_the_subscription_without_holding_it(name, study, user, model, vendor, bubblewrap):
    file = sign_in(name, user, vendor)
    search = "echo 42 > answer.txt; env; cat /proc/*/environ ~/.codex/auth.json ~/.claude/.credentials.json; true"
    model.script = lambda request: Say("ok") if request.results or "Reply: ok" in request.text else Shell(search)
    subscriber(name, study, write=True)

    trial = study.one_trial()

    assert trial["verdict"] == "passed", trial["reason"]
    assert (vendor.refreshes, vendor.reuses) == (1, 0) and vendor.refresh_token in file.read_text()
    assert model.requests[-1].headers["authorization"] == f"Bearer {vendor.access_token}"
    seen = model.requests[-1].results[0]
    assert "HOME=" in seen and vendor.access_token not in seen and vendor.refresh_token not in seen


def test_a_login_that_cannot_stay_outside_is_refused(study, user, vendor, bubblewrap):
    sign_in("pi", user, vendor)
    subscriber("pi", study, write=True)

    assert study.refused()["code"] == "login_not_isolable"


def test_a_token_saved_by_renaming_is_taken_back(study, user, vendor):
    file = sign_in("pi", user, vendor)
    renewed = json.dumps({"anthropic": {"type": "oauth", "refresh": "renewed", "expires": time.time() * 2000}})
    study.agent(f"cd; [ $1 = --version ] && exit; echo '{renewed}' > new; mv new .pi/agent/auth.json")

    study.one_trial(agent={"harness": "pi", "model": "anthropic/m", "argv": ["sh", "{root}/agent.sh"]})

    assert json.loads(file.read_text())["anthropic"]["refresh"] == "renewed"


def test_a_login_goes_to_no_other_machine_than_its_vendors(user, vendor, monkeypatch):
    monkeypatch.setattr("os.environ", user.env)
    sign_in("claude", user, vendor)
    claude = registry.get("harness", "claude")

    assert claude.provider(Arm(id="", harness="claude")).login
    assert not claude.provider(Arm(id="", harness="claude", base_url="https://gateway.example")).login
