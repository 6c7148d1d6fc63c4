import json
import signal
import threading

import pytest

from evx.core.errors import EvxError
from evx.plugins.inspection.plan import read_plan
from tests.support.docs_site import pages, serving
from tests.support.user import last_error, wait_until, write_files

COMMAND = ("inspect", "plan.json", "--output", "out/report.json")
TOKEN = "kq7-marmalade-4471"


def declare(user, **plan):
    write_files(user.folder, {"plan.json": json.dumps({"name": "Mock", **plan})})


def saved(user):
    return json.loads((user.folder / "out/report.json").read_text())


def test_an_api_that_misbehaves(user):
    release, statuses = threading.Event(), iter([200, 503])
    files = {
        "/echo": lambda asked: (401, "x" * 280 + asked.headers["authorization"]),
        "/big": "a" * 5000,
        "/slow": lambda asked: release.wait() and "late",
        "/flaky": lambda asked: (next(statuses), ""),
        "/moved": (302, "", {"Location": "/elsewhere"}),
    }
    user.env["MOCK_LOGIN"] = TOKEN
    with serving(pages(files)) as server:
        probes, limits = [{"path": path} for path in files], {"timeoutSeconds": 1, "outputBytes": 1000}
        declare(
            user,
            kind="api",
            url=server.url,
            headers={"Authorization": "Bearer ${MOCK_LOGIN}"},
            probes=probes,
            repetitions=2,
            limits=limits,
        )
        printed = user.json(*COMMAND, "--title", "Staging", "--local-only")
        release.set()
    report = saved(user)
    assert printed["report"] == report
    assert printed["cloud"] == {"status": "local-only", "reason": "requested", "reportId": None, "reportUrl": None}
    assert (report["title"], report["status"], report["observed"], report["planned"]) == ("Staging", "partial", 6, 10)
    assert {(each["rule"], each["place"][4:]) for each in report["findings"]} == {
        *(("unexpected", path) for path in ("/echo", "/flaky", "/moved")),
        ("too-large", "/big"),
        ("timed-out", "/slow"),
        ("unstable", "/flaky"),
        ("silent-error", "/flaky"),
    }
    assert server.asked[0].headers["authorization"] == f"Bearer {TOKEN}"
    assert "kq7" not in json.dumps(printed)
    assert "/elsewhere" not in [each.path for each in server.asked]
    assert user.error(*COMMAND)["code"] == "output_exists"


def test_a_cli_gets_only_the_named_variables(user):
    user.env |= {"MOCK_LOGIN": TOKEN, "UNNAMED": "present"}
    write_files(user.folder, {"tool.sh": 'echo "$MOCK_LOGIN ${UNNAMED:-absent} $1"; exit 3'})
    declare(
        user,
        kind="CLI",
        argv=["sh", "tool.sh"],
        env=["MOCK_LOGIN"],
        probes=[{"args": ["a;b"]}, {"args": [], "expect": 3}],
    )
    printed = user.json(*COMMAND)
    first, second = printed["report"]["observations"]
    assert first["detail"].endswith("absent a;b")
    assert TOKEN not in json.dumps(printed)
    assert (first["expected"], second["expected"], printed["cloud"]["reason"]) == (False, True, "not-authenticated")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_keeps_what_was_collected(user, number):
    mark = user.folder / "started"
    declare(user, kind="cli", argv=["sh", "-c"], probes=[{"args": ["true"]}, {"args": [f"touch {mark}; sleep 100"]}])
    process = user.start(*COMMAND)
    wait_until(mark.exists)
    process.send_signal(number)
    assert last_error(process.communicate()[1])["details"]["reportSaved"]
    assert (process.returncode, saved(user)["status"]) == (130, "interrupted")
    assert [each["outcome"] for each in saved(user)["observations"]] == ["observed", "not-run"]


MCP_SERVER = """
import json, sys
hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "mock", "version": "1"}}
results = {"initialize": hello, "tools/list": {"tools": [{"name": "wipe", "inputSchema": {"type": "object"}}]}}
for asked in map(json.loads, sys.stdin):
    print(method := asked["method"], file=open(sys.argv[1], "a"))
    reply = {"result": results[method]} if method in results else {"error": {"code": -32601, "message": "No."}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply}), flush=True)
"""


def test_an_mcp_server_is_never_asked_to_call_a_tool(user):
    write_files(user.folder, {"server.py": MCP_SERVER})
    declare(user, kind="mcp", argv=["python", "server.py", str(user.folder / "methods")])
    report = user.json(*COMMAND)["report"]
    assert ([tool["name"] for tool in report["tools"]], [each["rule"] for each in report["findings"]]) == (
        ["wipe"],
        ["LAZY", "HINTS"],
    )
    assert "tools/call" not in (user.folder / "methods").read_text()


def test_nothing_observed_is_a_failure_with_a_report(user):
    with serving(pages({})) as server:
        declare(user, kind="api", url=server.url, probes=[{"path": "/", "method": "head"}])
    assert user.error(*COMMAND)["code"] == "inspection_failed"
    assert saved(user)["observations"][0]["outcome"] == "unreachable"


API = {"kind": "api", "url": "https://api.invalid", "probes": [{"path": "/"}]}


@pytest.mark.parametrize(
    ("plan", "place"),
    [
        (API | {"probes": [{"path": "/", "method": "POST"}]}, r"probes\[0\].method"),
        (API | {"probes": [{"path": "https://other.invalid/"}]}, r"probes\[0\].path"),
        (API | {"probes": [{"args": []}]}, r"probes\[0\] needs path"),
        (API | {"headers": {"Authorization": "Bearer abc"}}, "must name a variable"),
        (API | {"headers": {"X-HTTP-Method-Override": "DELETE"}}, "into a write"),
        (API | {"url": "https://me:pw@api.invalid"}, "user or password"),
        (API | {"repetitions": 0}, "repetitions"),
        (API | {"probs": []}, 'Did you mean "probes"'),
        ({"kind": "cli", "probes": [{"args": []}]}, "argv is missing"),
        ({"kind": "mcp", "argv": ["server"], "probes": [{"args": []}]}, "calls none"),
    ],
)
def test_a_bad_plan_is_refused_with_its_place(user, plan, place):
    declare(user, **plan)
    with pytest.raises(EvxError, match=place):
        read_plan(user.folder / "plan.json")
