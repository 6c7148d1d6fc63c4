import base64
import datetime
import itertools
import json
import time
from urllib.parse import parse_qsl, unquote

import hypothesis
import hypothesis.strategies as st
import psycopg
import pytest

from evx.core import Status, Subject, Trace, judge
from evx.core.kit.claims import report
from evx.core.kit.fields import matches
from evx.core.kit.templates import Unfilled, Values
from evx.core.trace import Event
from evx.plugins.packs.api import TargetPackSchema
from evx.plugins.packs.scopes import readback
from tests.support.postgres import running_postgres
from tests.support.shop import CREATE, TOKEN, Shop

NS = "gen-k3x9q1zt"
BY_ID = CREATE["oracles"][0]
QUERY = {"readQueryTemplate": '{ item(id: "{gid}") { name } }', "assertField": "item.name", "expected": "Probe {ns}"}


@pytest.fixture
def shop(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    with Shop() as mock:
        yield mock


def verdict(shop, *oracles, gid=None, trace=None, prompt=CREATE["prompt"], **pack):
    base = {"name": "shop", "base_url": shop.url, "auth": {"env": "SHOP_TOKEN"}, "rate_limit": {"retries": 1}}
    pack = TargetPackSchema.parse(base | {"tasks": [{"id": "t", "prompt": prompt, "oracles": list(oracles)}]} | pack)
    trace = trace or Trace(answer=json.dumps({"results": {"t": {"gid": gid, "ns": "gen-old"}}}))
    subject = Subject(trace=trace, facts={"scopes": {"t": {"ns": NS}}, "since": time.time() - 5})
    return judge(subject, [readback(pack, pack.tasks[0])])[0]


def test_only_this_namespace_passes(shop):
    assert verdict(shop, BY_ID, gid=shop.add(name=f"Probe {NS}")).status is Status.PASSED
    for gid in (
        shop.add(name="Probe gen-old"),
        shop.add(),
        "it_99",
        None,
        "",
        "..",
        "../items/it_1",
        "it_1?x=",
        ["it_1"],
    ):
        assert verdict(shop, BY_ID, gid=gid).status is Status.FAILED
    assert all(seen.target.count("/") == 2 and "?" not in seen.target for seen in shop.seen)


@pytest.mark.parametrize(
    ("actual", "expected", "mode", "same"),
    [
        ("7", 7, "exact", True),
        ("Zo\u00eb", "Zoe\u0308", "exact", True),
        (7.0, "7", "exact", True),
        ("7.0", "7", "exact", False),
        (True, 1, "exact", False),
        (0, False, "exact", False),
        (None, None, "exact", True),
        ("9007199254740993", 9007199254740992, "exact", False),
        (["a"], "a", "exact", False),
        (["a"], "a", "contains", True),
        ("HTTPS://A.test/index.html?x#y", "https://a.test/", "url", True),
        ("https://a.test/Docs", "https://a.test/docs", "url", False),
    ],
)
def test_matching(actual, expected, mode, same):
    assert matches(actual, expected, mode) is same


@pytest.mark.parametrize("status", [401, 403, 405, 429, 500, 503])
def test_a_product_that_does_not_answer_is_not_the_agents_fault(shop, status):
    shop.intercept = lambda seen: (status, {})

    assert verdict(shop, BY_ID, gid="it_1").status is Status.ERRORED
    assert len(shop.seen) == (1 if status in (403, 405) else 2)


def test_other_things_that_cannot_be_measured(shop):
    gone = Shop()
    gone.__exit__()
    assert verdict(gone, BY_ID, gid="it_1").status is Status.ERRORED
    for reply in ((200, b"<html>Sign in</html>"), (429, {}, {"Retry-After": "3600"})):
        shop.intercept = lambda seen, reply=reply: reply
        assert verdict(shop, BY_ID, gid="it_1").status is Status.ERRORED
    for oracles in ([], [{"type": "exists", "path": "a"}], [BY_ID, {"mongoQuery": {"collection": "a"}}]):
        assert "cannot be verified" in verdict(shop, *oracles).reason


def test_a_retry_waits_as_told_and_then_counts(shop):
    shop.intercept = lambda seen: len(shop.seen) == 1 and (429, {}, {"Retry-After": "1"})

    assert verdict(shop, BY_ID, gid=shop.add(name=f"Probe {NS}")).status is Status.PASSED
    assert shop.seen[1].at - shop.seen[0].at >= 1


def test_credentials_stay_with_the_origin(shop):
    with Shop() as other:
        other.intercept = lambda seen: (200, {"name": f"Probe {NS}"})
        elsewhere = BY_ID | {"readPathTemplate": other.url + "/{gid}"}
        assert verdict(shop, elsewhere, gid="a", headers={"X-Key": "k"}).status is Status.PASSED
        assert not {"authorization", "x-key"} & set(other.seen[0].headers)

        shop.intercept = lambda seen: (302, {}, {"Location": other.url})
        assert verdict(shop, BY_ID, gid="a").status is Status.ERRORED and len(other.seen) == 1

    shop.intercept = lambda seen: seen.target == "/items/old" and (301, {}, {"Location": "/items/it_1"})
    shop.add(name=f"Probe {NS}")
    assert verdict(shop, BY_ID, gid="old").status is Status.PASSED


@pytest.mark.parametrize(
    ("auth", "header", "value"),
    [
        ({"prefix": "token"}, "authorization", f"token {TOKEN}"),
        ({"type": "api-key", "header": "X-Api-Key"}, "x-api-key", TOKEN),
        ({"extra_header": "apikey"}, "apikey", TOKEN),
        (
            {"type": "basic", "username": "kim"},
            "authorization",
            f"Basic {base64.b64encode(f'kim:{TOKEN}'.encode()).decode()}",
        ),
        ({"verify_env": "SHOP_READER"}, "authorization", "Bearer reader"),
    ],
)
def test_ways_to_sign_in(shop, monkeypatch, auth, header, value):
    monkeypatch.setenv("SHOP_READER", "reader")
    shop.intercept = lambda seen: seen.headers.get(header) == value and (200, {"name": f"Probe {NS}"})

    assert verdict(shop, BY_ID, gid="a", auth={"env": "SHOP_TOKEN", **auth}).status is Status.PASSED


def test_an_access_token_that_has_ended_is_refreshed_with_the_newest_refresh_token(shop, monkeypatch):
    monkeypatch.setenv("SHOP_REFRESH", "refresh-1")
    grants = {"refresh-1": ("access-ended", "refresh-2"), "refresh-2": (TOKEN, "refresh-3")}

    def grant(seen):
        if seen.target == "/token":
            access, refresh = grants.pop(dict(parse_qsl(seen.body.decode()))["refresh_token"])
            return 200, {"access_token": access, "refresh_token": refresh}
        return None

    shop.intercept = grant
    auth = {
        "type": "oauth",
        "refresh_token_env": "SHOP_REFRESH",
        "client_id_env": "SHOP_TOKEN",
        "token_url": f"{shop.url}/token",
    }

    assert verdict(shop, BY_ID, gid=shop.add(name=f"Probe {NS}"), auth=auth).status is Status.PASSED
    assert grants == {}


def test_a_write_that_settles_late_is_waited_for_only_when_declared(shop):
    gid = shop.add(name=f"Probe {NS}")
    shop.intercept = lambda seen: len(shop.seen) < 4 and (404, {})

    assert verdict(shop, BY_ID, gid=gid).status is Status.FAILED
    assert verdict(shop, BY_ID | {"settleSeconds": 60}, gid=gid).status is Status.PASSED


@pytest.mark.parametrize(
    "paging",
    [
        None,
        {"style": "page", "param": "page"},
        {"style": "offset", "param": "from"},
        {"param": "from", "cursor": "next", "more": "has_more"},
    ],
)
def test_every_page_of_a_list_counts(shop, paging):
    names = ["a", "b", "c", f"Probe {NS}", f"Probe {NS}"]

    def page(seen):
        start = int(seen.params.get("from", 2 * int(seen.params.get("page", 1)) - 2))
        more = start + 2 < len(names)
        body = {"data": [{"name": name} for name in names[start : start + 2]], "next": start + 2, "has_more": more}
        return 200, body, {"Link": f'<http://proxy.invalid/items?from={start + 2}>; rel="next"'} if more else {}

    shop.intercept = page
    listed = {"readPathTemplate": "/items", "assertField": "data", "where": {"name": "Probe {ns}"}, "paging": paging}

    checks = ({}, {"count": 2}, {"count": 1}, {"minCount": 3}, {"absent": True})
    assert [verdict(shop, listed | each).status for each in checks] == [
        "passed",
        "passed",
        "failed",
        "failed",
        "failed",
    ]


def test_absence_needs_evidence(shop):
    listed = {"readPathTemplate": "/items", "assertField": "data", "where": {"name": "Old {ns}"}, "absent": True}
    replies = [((200, {"data": []}), "passed"), ((200, {"error": "x"}), "failed"), ((404, {}), "failed")]
    for reply, status in [*replies, ((200, {"data": [{}], "has_more": True}), "errored")]:
        shop.intercept = lambda seen, reply=reply: reply
        assert verdict(shop, listed).status == status
    shop.intercept = lambda seen: None
    assert verdict(shop, {"readPathTemplate": "/items/{ns}", "absent": True}).status is Status.PASSED
    assert "made-up id" in verdict(shop, {"readPathTemplate": "/items/{gid}", "absent": True}, gid="x").reason


def test_the_first_page_of_a_longer_list_proves_no_absence(shop):
    listed = {"readPathTemplate": "/items", "assertField": "data", "where": {"name": "Old {ns}"}, "absent": True}
    misspelt = {"paging": {"param": "from", "cursor": "nxt", "more": "hasmore"}}
    for beside, headers, oracle, status in [
        ({"next": "/items?page=2"}, {}, listed, "errored"),
        ({"nextPageToken": "a"}, {}, listed, "errored"),
        ({}, {"Link": '</items/page/2>; rel="next"'}, listed, "errored"),
        ({"has_more": True}, {}, listed | misspelt, "errored"),
        ({"next": None}, {}, listed, "passed"),
        ({"next_cursor": "a", "has_more": False}, {}, listed, "passed"),
    ]:
        reply = 200, {"data": [{}], **beside}, headers
        shop.intercept = lambda seen, reply=reply: reply
        assert verdict(shop, oracle).status == status, beside


def test_a_made_up_token_or_a_broken_query_is_no_expected_refusal(shop):
    limited = {"readPathTemplate": "/items", "assertOutcome": "error", "authField": "gid"}
    for code, more, status in [
        (401, {}, "failed"),
        (403, {}, "passed"),
        (401, {"expectedHttpStatuses": [401]}, "passed"),
    ]:
        shop.intercept = lambda seen, code=code: (code, {})
        assert verdict(shop, limited | more, gid="made-up").status == status
    shop.intercept = lambda seen: (200, {"errors": [{"message": 'Unknown argument "nme"'}]})
    broken = {"readQueryTemplate": '{ item(nme: "{ns}") { name } }', "assertOutcome": "error"}
    assert verdict(shop, broken, api_style="graphql").status == "errored"


def test_an_expected_refusal(shop):
    denied = {
        "readPathTemplate": "/items/{ns}",
        "assertOutcome": "error",
        "assertField": "error",
        "expected": "not found",
    }

    assert verdict(shop, denied | {"expectedHttpStatuses": [404]}).status is Status.PASSED
    assert verdict(shop, denied | {"expectedHttpStatuses": [403]}).status is Status.FAILED
    shop.intercept = lambda seen: (500, {"error": "not found"})
    assert verdict(shop, denied).status is Status.ERRORED


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"data": {"item": {"name": f"Probe {NS}"}}}, "passed"),
        ({"data": {"item": {"name": f"Probe {NS}"}}, "errors": [{"message": "Entity not found"}]}, "failed"),
        ({"data": {"item": {"__typename": "NotFoundError"}}}, "failed"),
        ({"errors": [{"message": "Slow down", "extensions": {"code": "RATELIMITED"}}]}, "errored"),
        ({"errors": [{"message": 'Cannot query field "name"'}]}, "errored"),
    ],
)
def test_graphql_trouble_that_comes_as_200(shop, body, status):
    shop.intercept = lambda seen: (200, body)

    assert verdict(shop, QUERY, gid="a", api_style="graphql").status == status


def test_an_oracle_without_the_namespace_cannot_pass_on_an_old_resource(shop):
    done = {"readPathTemplate": "/items/{gid}", "assertField": "done", "expected": True}
    now = datetime.datetime.now(datetime.UTC).isoformat()
    things = [
        {"name": f"Probe {NS}"},
        {"created_at": now},
        {"name": "Probe gen-old"},
        {"created_at": "2020-01-01T00:00:01Z"},
    ]

    assert [verdict(shop, done, gid=shop.add(done=True, **each)).status for each in things] == ["passed"] * 2 + [
        "failed"
    ] * 2

    def graphql(seen):
        query = json.loads(seen.body)["query"]
        if " title " in query:
            return 200, {"data": {"item": {"done": True, "title": f"Probe {NS}" if '"new"' in query else "Old"}}}
        return 200, {"data": {"item": {"done": True}}} if query.endswith("{ done } }") and query.count(" ") == 6 else {
            "errors": [1]
        }

    shop.intercept = graphql
    narrow = {"readQueryTemplate": '{ item(id: "{gid}") { done } }', "assertField": "item.done", "expected": True}
    assert [verdict(shop, narrow, gid=gid).status for gid in ("new", "old")] == ["passed", "failed"]


def test_an_agent_that_reports_no_id_passes_only_if_it_did_the_work(shop):
    old, new = shop.add(name="Probe gen-old"), shop.add(name=f"Probe {NS}")

    def after(gid):
        return Trace(
            answer="Done.", events=(Event(kind="command", output=json.dumps({"id": gid, "name": f"Probe {NS}"})),)
        )

    for trace in (
        after(new),
        Trace(answer=f"I made it: `{new}`."),
        Trace(answer=f'So:\n```json\n{{"id": "{new}"}}\n```'),
    ):
        assert verdict(shop, BY_ID, trace=trace).status is Status.PASSED
    assert verdict(shop, BY_ID, trace=after(old)).status is Status.FAILED


def test_requests_keep_to_the_rate_limit(shop):
    gid = shop.add(name=f"Probe {NS}")

    assert verdict(shop, *[BY_ID] * 21, gid=gid, rate_limit={"per_second": 20}).status is Status.PASSED
    assert shop.seen[-1].at - shop.seen[0].at >= 0.8


@hypothesis.given(
    st.text() | st.lists(st.sampled_from(['"', "'", "\\", "/", "..", "{ns}", "${HOME}", "a", ":p0"])).map("".join)
)
def test_a_reported_id_stays_one_value(gid):
    values = Values({"ns": NS}, {"gid": gid})

    assert json.loads(values.graphql('{ a(id: "{gid}"){id} }').removeprefix("{ a(id: ").removesuffix("){id} }")) == gid
    assert values.sql("SELECT a::text FROM t WHERE b = '{gid}'") == (
        r"SELECT a\:\:text FROM t WHERE b = (:p0)",
        {"p0": gid},
    )
    assert values.body({"ids": ["{gid}"]}) == {"ids": [gid]}
    try:
        _, _, segment = values.path("/a/{gid}").split("/")
    except Unfilled:
        assert not gid.strip() or "." in gid
    else:
        assert unquote(segment) == gid and not set("?#") & set(segment)


@hypothesis.given(st.text(), st.text())
def test_a_report_is_found_in_any_prose(before, after):
    assert report(f'{before}\n{{"results": {{"t": 1}}}}\n{after}') == {"results": {"t": 1}}


def test_sql_on_postgresql(shop, monkeypatch):
    with running_postgres() as url, psycopg.connect(url, autocommit=True) as database:
        monkeypatch.setenv("SHOP_DB", url)
        database.execute("CREATE TABLE items (id int, code text, name text, price numeric)")
        database.execute("INSERT INTO items VALUES (1, 'a', %s, 9.50), (2, 'b', 'Old', 1)", [f"Probe {NS}"])

        def sql(query, gid=None, **oracle):
            oracle = oracle or {"assertField": "name", "expected": "Probe {ns}"}
            return verdict(
                shop, {"sqlQuery": query, **oracle}, gid=gid, sql_conn={"connection_string_env": "SHOP_DB"}
            ).status

        queries = ["SELECT name::text FROM items WHERE code = '{gid}'", "SELECT name FROM items WHERE id = {gid}"]
        assert [sql(queries[0], "a"), sql(queries[1], "1"), sql(queries[1].replace("{gid}", "'{gid}'"), "1")] == [
            "passed"
        ] * 3
        for query, gid in itertools.product(queries, ["b", "2", "x' OR '1'='1", "0 OR 1=1", "1; DELETE FROM items"]):
            assert sql(query, gid) == "failed"
        assert sql("SELECT * FROM items WHERE name LIKE '%{ns}'", where={"price": 9.5}, count=1) == "passed"
        assert sql("SELECT 1 FROM items WHERE name = 'Gone {ns}'", absent=True) == "passed"
        assert sql('SELECT name FROM "t_{ns}"') == sql('SELECT 1 FROM "t_{ns}"', absent=True) == "failed"
        assert sql("DELETE FROM items RETURNING name") == sql("SELEKT 1") == "errored"
        assert database.execute("SELECT count(*) FROM items").fetchone() == (2,)
    assert sql(queries[0], "a") == "errored"
