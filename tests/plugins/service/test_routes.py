"""Every route, from the service's own tables, tried by those who may not use it."""

import re

import pytest
import sqlalchemy as sa

from evx.plugins.service import app, tables
from evx.plugins.service.api.routing import OPERATIONS, PREFIX
from evx.plugins.service.settings import Settings
from evx.plugins.service.web.visits import PAGES
from tests.plugins.service import samples
from tests.plugins.service.samples import finished, furnish, new_id, ok, refusal

# Written out, so that opening a route to everyone takes a change here too.
PUBLIC = {"/health", "/terms", "/auth/device", "/auth/device/token", "/reports/{id}", "/reports/{id}/fixes"}
PUBLIC_PAGES = {"/login", "/join/{code}", "/terms", "/reports/{id:uuid}"}


def is_public(operation):
    return operation.path in PUBLIC and operation.method != "DELETE"


def filled(path, ids):
    path = re.sub(r"(\w+)/\{(?:id|key|sha256)[^}]*\}", lambda found: f"{found[1]}/{ids[found[1]]}", path)
    return path.replace("{name}", "index")


def bodies(run, site, ids):
    """A valid body for each write, which names the owner's things wherever it can."""
    result, project = samples.result_of(run), {"projectId": ids["projects"]}
    return {
        "create_token": {"name": "mine"},
        "create_project": {"id": ids["projects"], "name": "secret-project"},
        "update_project": {"name": "taken"},
        "declare_experiment": {"id": ids["experiments"], "manifest": result["manifest"], **project},
        "save_result": {"result": result},
        "attach_traces": {"files": samples.uploads_of(run)},
        "save_interface": {"report": samples.interface_report(id=ids["interfaces"])},
        "ingest_event": samples.event(**project),
        "ingest_events": {"events": [samples.event(**project)]},
        "request_audit": {"url": site.url, "requestId": new_id(), "compareTo": ids["reports"]},
    }


def holdings(service, member):
    """Every row of the account, and of what hangs from its experiments."""
    own = sa.select(tables.experiments.c.id).where(tables.experiments.c.account_id == member.id)
    with service.database.reading() as db:
        found = {"account": db.execute(sa.select(tables.accounts).where(tables.accounts.c.id == member.id)).all()}
        for name, table in tables.metadata.tables.items():
            rows = sa.select(*(each for each in table.c if each.name != "last_used_at")).order_by(*table.primary_key)
            if "account_id" in table.c:
                found[name] = db.execute(rows.where(table.c.account_id == member.id)).all()
            elif "experiment_id" in table.c:
                found[name] = db.execute(rows.where(table.c.experiment_id.in_(own))).all()
    return found


@pytest.fixture
def owner(service, run, site):
    member, ids = furnish(service, run, site)
    finished(service.api(), {"id": ids["reports"]})
    return member, ids


def test_the_tables_hold_every_route():
    routes = app.create_app(Settings(origin="https://localhost", database="sqlite:///unused")).app.routes
    served = {(method, route.path) for route in routes for method in route.methods - {"HEAD"}}
    listed = {(each.method, PREFIX + each.path) for each in OPERATIONS} | {(each.method, each.path) for each in PAGES}
    assert served - listed == {("GET", f"{PREFIX}/openapi.json"), ("GET", "/static/{name}")}


def test_no_api_route_serves_another_account_a_reader_or_nobody(service, owner, run, site):
    member, ids = owner
    reader, expired = (service.api(service.token(member, **{how: True})) for how in ("read_only", "expired"))
    stranger, cookies, nobody = service.account(operator=True), service.browser(member), service.api()
    unbound = service.api(service.account(terms=False).token)
    before, sent = holdings(service, member), bodies(run, site, ids)
    for each in OPERATIONS:
        path, name = filled(each.path, ids), each.function.__name__

        def tried(client, path=path, each=each, name=name):
            return client.request(each.method, path, json=sent.get(name))

        if is_public(each):
            reply = tried(nobody)
            assert reply.status_code == (422 if each.form else 200), name
            assert member.id not in reply.text and member.email not in reply.text, name
            continue
        assert refusal(tried(nobody)) == (401, "not_authenticated"), name
        assert refusal(tried(cookies, PREFIX + path)) == (401, "not_authenticated"), name
        assert refusal(tried(service.api("evx_unknown"))) == (401, "token_invalid"), name
        assert refusal(tried(expired)) == (401, "token_expired"), name
        if each.method == "GET":
            assert tried(reader).status_code == 200, name
        elif name != "revoke_own_token":
            assert refusal(tried(reader)) == (403, "scope_required"), name
            assert name == "revoke_token" or refusal(tried(unbound)) == (403, "terms_required"), name
        reply = tried(service.api(service.account(operator=True).token))
        assert "secret-" not in reply.text and member.id not in reply.text, name
        if "{" in each.path:
            assert refusal(reply) == (404, "not_found"), name
        elif each.method == "POST" and name not in ("create_token", "save_interface"):
            assert refusal(reply)[1] in ("not_found", "conflict", "comparison_invalid"), name
        else:
            assert reply.is_success, name
    assert refusal(service.api(stranger.token).get("/experiments", params={"projectId": ids["projects"]}))[0] == 404
    assert holdings(service, member) == before

    # The same requests are sound: the owner's all succeed.
    for each in sorted(OPERATIONS, key=lambda each: (each.method == "DELETE", each.method == "PATCH")):
        if not each.form and (name := each.function.__name__) != "save_interface":
            ok(service.api(service.token(member)).request(each.method, filled(each.path, ids), json=sent.get(name)))


def test_no_page_serves_another_account_another_site_or_nobody(service, owner):
    member, ids = owner
    own, stranger = service.browser(member), service.browser(service.account())
    csrf = re.search(r'name="csrf" value="(\w+)"', own.get("/login").text)[1]
    before = holdings(service, member)
    for each in sorted(PAGES, key=lambda each: each.path == "/logout"):
        path, public = (
            filled(each.path, ids),
            each.path in PUBLIC_PAGES and (each.method, each.path) != ("POST", "/terms"),
        )
        if not public:
            for nobody in (service.browser(), service.api(member.token)):
                reply = nobody.request(each.method, service.origin + path)
                assert (reply.status_code, reply.headers["Location"][:6]) == (303, "/login"), path
            reply = (
                stranger.get(path, follow_redirects=True)
                if each.method == "GET"
                else service.submit(stranger, path, name="x")
            )
            assert "secret-" not in reply.text and member.email not in reply.text, path
            assert "{" not in each.path or reply.status_code == 404, path
            assert each.access != "operator" or reply.status_code == 403, path
        if each.method == "GET":
            assert public or own.get(path, follow_redirects=True).status_code == 200, path
            continue
        for fields, headers in (
            ({}, {}),
            ({"csrf": "0" * 64}, {}),
            ({"csrf": csrf}, {"Origin": "https://127.0.0.1:1"}),
            ({"csrf": csrf}, {"Sec-Fetch-Site": "same-site"}),
        ):
            reply = own.post(path, data=fields, headers=headers)
            assert reply.status_code == 403 and "cross_site" in reply.text, path
    assert holdings(service, member) == before
