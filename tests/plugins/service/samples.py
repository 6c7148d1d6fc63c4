"""Things to save, and short ways to talk to the service."""

import base64
import concurrent.futures
import gzip
import hashlib
import json
import uuid

from tests.support.user import wait_until

GRANT = "urn:ietf:params:oauth:grant-type:device_code"


def new_id():
    return str(uuid.uuid4())


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def ok(reply, status=None):
    assert reply.status_code == status if status else reply.is_success, reply.text
    return reply.json()


def refusal(reply):
    return reply.status_code, reply.json()["error"]["code"]


def result_of(run):
    return json.loads((run / "result.json").read_text())


def upload(content, **changes):
    packed = base64.b64encode(gzip.compress(content, 1)).decode()
    return {"sha256": sha256(content), "status": "unchanged", "gzipBase64": packed} | changes


def uploads_of(run):
    paths = {file["path"] for trial in result_of(run)["trials"] for file in trial["artifacts"]}
    return [upload((run / path).read_bytes()) for path in sorted(paths)]


def save_run(api, run, **declared):
    result, id = result_of(run), new_id()
    ok(api.post("/experiments", json={"id": id, "manifest": result["manifest"], **declared}))
    ok(api.put(f"/experiments/{id}/result", json={"result": result}))
    ok(api.post(f"/experiments/{id}/traces", json={"files": uploads_of(run)}))
    return id


def awaiting(api, *contents):
    """The path at which these files may be attached."""
    files = [
        {"trial": "one", "name": f"file-{n}", "sha256": sha256(each), "bytes": len(each)}
        for n, each in enumerate(contents)
    ]
    id = ok(api.post("/experiments", json={"id": new_id(), "kind": "other", "manifest": {"name": "other"}}))["id"]
    ok(api.put(f"/experiments/{id}/result", json={"result": {"schema": "other/v1"}, "files": files}))
    return f"/experiments/{id}/traces"


def interface_report(**changes):
    finding = {"rule": "unstable", "priority": "med", "place": "list", "evidence": "It varies.", "fix": "Find out why."}
    report = {"schema": "evx.interface-report/v1", "id": new_id(), "name": "shop", "title": "Shop API", "kind": "api"}
    report |= {"target": "https://shop.example", "createdAt": "2027-01-04T12:00:00+00:00", "planSha256": "0" * 64}
    seen = [{"probe": "list", "outcome": "observed", "status": 200, "seconds": 0.02, "tokens": 40, "expected": True}]
    report |= {"status": "complete", "planned": 1, "observed": 1, "observations": seen}
    return report | {"findings": [finding], "limits": ["It shows nothing about agents."]} | changes


def event(**changes):
    return {"id": new_id(), "source": "claude-result", "evidence": "provider-reported"} | changes


def ask_audit(api, url, **changes):
    return api.post("/reports", json={"url": url, "requestId": new_id()} | changes)


def finished(api, report):
    return wait_until(lambda: (found := ok(api.get(f"/reports/{report['id']}")))["finishedAt"] and found)


def at_once(action, times=8):
    with concurrent.futures.ThreadPoolExecutor(times) as pool:
        return list(pool.map(action, range(times)))


def furnish(service, run, site):
    """An operator who has one of everything, and the ids of those things by the path that comes before them."""
    member = service.account(operator=True)
    api = service.api(member.token)
    assert service.submit(service.browser(member), "/usage/trial").status_code == 303
    project = ok(api.post("/projects", json={"name": "secret-project"}))["id"]
    report = ok(ask_audit(api, f"{site.url}/?secret-page"))
    ok(api.post("/telemetry", json=event(source="secret-source", metrics={"inputTokens": 1200, "costUsd": 0.04})))
    return member, {
        "projects": project,
        "experiments": save_run(api, run, projectId=project),
        "traces": uploads_of(run)[0]["sha256"],
        "files": uploads_of(run)[0]["sha256"],
        "interfaces": ok(api.post("/interfaces", json={"report": interface_report(title="secret-interface")}))["id"],
        "tokens": ok(api.post("/auth/tokens", json={"name": "secret-token"}))["id"],
        "reports": report["id"],
        "audits": report["id"],
        "websites": report["propertyKey"],
    }
