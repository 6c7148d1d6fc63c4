"""The account commands against the real service."""

import json
import re
import uuid

import pytest

from evx.core.errors import EvxError
from evx.plugins.account import websites
from evx.plugins.account.client import Client
from tests.plugins.account.conftest import keep_login, retried
from tests.support.docs_site import pages, serving
from tests.support.user import last_error, write_files

EVENT = {"id": str(uuid.UUID(int=7)), "source": "script", "evidence": "self-reported", "metrics": {"turns": 0}}


def test_tokens_are_listed_made_for_another_environment_and_revoked(user, member, service):
    folder = user.folder / "agent/config"
    done = user.run("auth", "tokens", "create", "--name", "sandbox", "--output", folder, "--read-only")
    [file], made = folder.iterdir(), json.loads(done.stdout)
    listed = user.run("auth", "tokens").stdout

    assert (folder.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)
    for token in (member.token, json.loads(file.read_text())["token"]):
        assert token not in done.stdout + done.stderr + listed
    for taken in (folder, user.home / ".config/evx"):
        assert user.error("auth", "tokens", "create", "--name", "x", "--output", taken)["code"] == "output_exists"
    assert user.error("auth", "tokens", "create", "--name", "x", "--output", "relative")["code"] == "usage"
    assert len(json.loads(listed)["items"]) == len(user.json("auth", "tokens", "list")["items"]) == 2

    own, user.env = user.env, user.env | {"EVX_CONFIG_HOME": str(folder)}
    assert user.json("auth", "status")["account"]["email"] == member.email
    assert user.error("projects", "create", "--name", "x")["code"] == "scope_required"
    other, user.env = user.env, own
    assert user.json("auth", "tokens", "revoke", made["id"])["revoked"]
    user.env = other
    error = user.error("auth", "status")
    assert error["code"] == "token_invalid" and error["fix"].startswith("evx auth login")
    assert user.json("auth", "logout")["removed"] and not file.exists()


def test_logout_revokes_and_the_api_command_revokes_only_the_environments_token(user, member, service):
    own, user.env = user.env, user.env | service.env(service.token(member))

    assert user.json("auth", "status")["source"] == "environment"
    assert user.json("api", "DELETE", "/auth/token")["revoked"]
    assert "EVX_TOKEN" in user.error("auth", "status")["fix"]
    user.env = own
    assert user.json("auth", "status")["source"] == "saved"
    assert user.json("auth", "logout")["revoked"] and not list(user.home.rglob("*.json"))
    assert service.api(member.token).get("/account").status_code == 401


def test_projects_come_one_page_at_a_time(user, member):
    ids = [user.json("projects", "create", "--name", f"P{number}")["id"] for number in range(3)]
    write_files(user.folder, {"project.txt": '{"name": "Über"}\r\n'.encode("utf-16"), "bad.json": '{"name": }'})

    assert user.json("projects", "update", ids[0], "--file", "project.txt")["name"] == "Über"
    assert "line 1" in user.error("projects", "update", ids[0], "--file", "bad.json")["message"]
    first = user.json("projects", "list", "--limit", 2)
    last = user.json("projects", "list", "--cursor", first["nextCursor"])
    assert [each["id"] for each in first["items"] + last["items"]] == ids[::-1] and "nextCursor" not in last
    assert user.json("api", "GET", "/projects", "--cursor", first["nextCursor"]) == last
    assert user.json("projects", "get", ids[0]) == last["items"][0]
    assert user.error("projects", "list", "--cursor", "x&y")["code"] == "cursor_invalid"


def test_telemetry_from_a_file_stdin_and_hooks_is_stored_once(user, member):
    result = {"type": "result", "session_id": "s", "usage": {"input_tokens": 3, "output_tokens": 1}, "result": "Prose"}
    guess = EVENT | {"id": str(uuid.UUID(int=8)), "outcome": "passed"}
    write_files(user.folder, {"event": json.dumps(EVENT), "guess": json.dumps(guess), "result": json.dumps(result)})
    capture = "--format", "claude-result", "--file", "result"

    with (user.folder / "event").open() as stdin:
        assert user.json("telemetry", "ingest", "--file", "-", stdin=stdin)["id"] == EVENT["id"]
    user.json("telemetry", "ingest", "--file", "event")
    assert user.error("telemetry", "ingest", "--file", "guess")["code"] == "request_invalid"
    (user.folder / "adapted").write_text(user.run("hooks", "adapt", *capture).stdout)
    assert len(user.json("telemetry", "list")["items"]) == 1
    assert user.json("hooks", "ingest", *capture, "--upload") == user.json("telemetry", "ingest", "--file", "adapted")

    hooked, own = user.json("telemetry", "list")["items"]
    assert (hooked["metrics"]["inputTokens"], hooked["metrics"]["costUsd"], own["metrics"]["turns"]) == (3, None, 0)


def test_vibecheck_survives_a_lost_reply_and_its_report_is_public(user, member, service, wire):
    with serving(pages({"/docs": "<html><title>Docs</title><h1>Docs</h1></html>"})) as site:
        url = f"{site.url}/docs"
        wire.lose_reply("POST", "/reports")
        error = user.error("vibecheck", f"{url}#top", "--wait")
        assert wire.sent == ["POST /reports"] and error["details"]["delivery"] == "unconfirmed"
        report = retried(user, error)
        later = user.json("vibecheck", url, "--wait", "--compare", report["id"])

    request = error["details"]["requestId"]
    assert (report["status"], report["requestId"], later["comparison"]["scoreChange"]) == ("completed", request, 0)
    assert user.error("vibecheck", f"{url}?v=2", "--request-id", request)["code"] == "conflict"
    assert len(user.json("reports", "list")["items"]) == 2
    [history] = user.json("api", "GET", "/websites")["items"]
    assert len(user.json("api", "GET", f"/websites/{history['key']}")["items"]) == 2

    keep_login(user, service.origin, service.account().token)
    assert user.error("vibecheck", url, "--request-id", request)["code"] == "conflict"
    keep_login(user, service.origin, expires_at="2020-01-01T00:00:00Z")
    assert user.json("reports", "get", report["id"])["score"] == report["score"]
    plan = user.json("reports", "fixes", report["id"])
    assert plan["actions"] and plan["actions"][0]["change"] in plan["agentBrief"]
    keep_login(user, service.origin, member.token)
    user.json("api", "DELETE", f"/reports/{report['id']}")
    assert user.error("reports", "fixes", report["id"])["code"] == "not_found"


def test_waiting_ends_without_cancelling_and_a_failed_audit_is_no_failed_command(user, mock, wire):
    queued, unfinished = {"id": "r", "status": "queued"}, (409, {"error": {"code": "report_not_completed"}})
    replies = iter([(503, "", {"Retry-After": "0"}), queued | {"status": "failed"}])
    server = mock({"/reports": queued, "/reports/r": lambda _: next(replies, queued), "/reports/r/fixes": unfinished})
    keep_login(user, server.url)

    assert user.json("vibecheck", server.url, "--wait")["status"] == "failed"
    assert user.error("reports", "fixes", "r")["code"] == "report_not_completed"
    wire.lose_reply("GET", "/reports/r", KeyboardInterrupt())
    done = user.run("vibecheck", server.url, "--wait")

    error = last_error(done.stderr)
    assert done.returncode == 130 and retried(user, error) == queued and "DELETE" not in " ".join(wire.sent)
    assert re.search("Request (.*)", done.stderr)[1] == error["details"]["requestId"]
    with pytest.raises(EvxError, match="not ended"):
        websites.ended(Client(mock({"/reports/r": queued}, tls=False).url), "r", 0.2)


def inspect(user, *flags):
    plan = {
        "name": "Echo",
        "kind": "cli",
        "argv": ["sh", "-c", f"echo >> {user.folder}/calls"],
        "probes": [{"args": []}],
    }
    write_files(user.folder, {"plan.json": json.dumps(plan)})
    return "inspect", "plan.json", "--output", "report.json", *flags


def test_an_inspection_is_saved_and_can_be_downloaded(user, member):
    printed = user.json(*inspect(user, "--title", "Production API"))

    id, [listed] = printed["report"]["id"], user.json("interfaces", "list")["items"]
    assert printed["cloud"] == {"status": "saved", "reportId": id, "reportUrl": listed["url"]}
    assert listed["title"] == "Production API" and user.json("interfaces", "get", id)["report"] == printed["report"]
    user.json("interfaces", "get", id, "--output", "saved.json")
    assert json.loads((user.folder / "saved.json").read_text()) == printed["report"]
    assert user.json("interfaces", "validate", "saved.json")["valid"]
    assert user.error("interfaces", "validate", "plan.json")["code"] == "report_invalid"
    assert user.error("interfaces", "get", id, "--output", "plan.json")["code"] == "output_exists"
    assert user.error("interfaces", "upload", "saved.json", "--title", "Other")["details"]["reason"] == "conflict"


def test_local_only_keeps_an_inspection_here(user, member, wire):
    assert user.json(*inspect(user, "--local-only"))["cloud"]["reason"] == "requested" and not wire.sent


@pytest.mark.parametrize(
    ("fault", "reason", "status"),
    [
        ("lost", "network_error", "unconfirmed"),
        ("cancelled", "cancelled", "unconfirmed"),
        ("expired", "login_expired", "failed"),
        ("read-only", "scope_required", "failed"),
        ("terms", "terms_required", "failed"),
    ],
)
def test_a_failed_save_keeps_the_report_and_its_retry_collects_nothing(
    user, member, service, wire, fault, reason, status
):
    if fault in ("lost", "cancelled"):
        wire.lose_reply("POST", "/interfaces", KeyboardInterrupt() if fault == "cancelled" else None)
    token = service.account(terms=False).token if fault == "terms" else service.token(member, fault == "read-only")
    keep_login(user, service.origin, token, expires_at="2020-01-01T00:00:00Z" if fault == "expired" else None)

    done = user.run(*inspect(user, "--title", "--it's $HOME"))

    error = last_error(done.stderr)
    details, ending = error["details"], (130, "cancelled") if fault == "cancelled" else (1, "INSPECTION_SAVE_FAILED")
    assert (done.returncode, error["code"]) == ending and not done.stdout and len(wire.sent) == (fault != "expired")
    assert (details["reason"], details["cloud"]["status"]) == (reason, status)
    assert (details["output"], details["reportSaved"]) == ("report.json", True)
    keep_login(user, service.origin, member.token)
    assert retried(user, error)["cloud"]["status"] == "saved" and (user.folder / "calls").read_text() == "\n"
    assert [each["title"] for each in user.json("interfaces", "list")["items"]] == ["--it's $HOME"]
