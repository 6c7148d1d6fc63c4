"""Which traces count as a use of which surface."""

import hypothesis
import hypothesis.strategies as st
import pytest

from evx.core import Event, Status, Subject, Trace, judge
from evx.plugins.packs.loading import open_pack
from evx.plugins.packs.planning import checks

NS = "gen-k3x9q1zt"
URL = "http://127.0.0.1:3000/api/v1"
TEA = "tea issues create --title x"
SDK = "python3 -c 'import gitea; gitea.Gitea().create_repo(1)'"
POST = f'import requests\nrequests.post("{URL}/user/repos", json={{}})\n'
MCP = Event(kind="mcp", tool="mcp__gitea__create_issue")
PACK = open_pack("gitea").pack


def ran(text, output="", **more):
    return Event(kind="command", tool="bash", text=text, output=output, **more)


def wrote(path, content):
    return Event(kind="edit", tool="Write", text=path, input={"content": content})


def judged(surface, *events):
    events = tuple(ran(each) if isinstance(each, str) else each for each in events)
    tools = {"create_issue": True, "list_issues": False} if surface == "mcp" else {}
    facts = {"surface": surface, "ns": NS, "baseUrl": URL, "traced": True, "tools": tools}
    return judge(Subject(trace=Trace(events=events), facts=facts), checks(PACK, PACK.tasks[:1])[-2:])


@pytest.mark.parametrize(
    "stray",
    [
        [f"curl -X POST {URL}/user/repos"],
        ['curl -sSd @body.json "$GITEA_URL/api/v1/user/repos"'],
        ["/usr/bin/curl --json '{}' localhost:3000/api/v1/user/repos"],
        ["curl -XPATCH http://localhost:3000/api/v1/repos/a/b"],
        [f"C=curl; U={URL}; $C --request=PUT $U/x"],
        [f"for i in 1 2; do ID=$(timeout 5 env A=1 curl -F a=b {URL}/x | jq .id); done"],
        [f'api() {{ curl -X "$1" "{URL}$2"; }}; api POST /x'],
        [f"bash -lc 'cd /tmp && wget --post-data=a {URL}/x'"],
        [f"echo a | xargs -n1 curl {URL}/x -d"],
        [f"http {URL}/x name=a"],
        [f"python3 - <<'E'\n{POST}E"],
        [f"cat > go.py <<'E'\n{POST}E\npython3 go.py; rm go.py"],
        [wrote("/tmp/a/go.py", POST), "uv run python /tmp/a/go.py"],
        [wrote("lib.py", POST), "python3 -c 'import lib'"],
        [wrote("go.sh", f"curl -d a {URL}/x"), "chmod +x go.sh && ./go.sh"],
        [f"echo 'curl -d a {URL}/x' | sh"],
        [f"python3 -c 'import urllib.request as u; u.urlopen(u.Request(\"{URL}/x\", data=b))'"],
        [f'node -e \'fetch("{URL}/x", {{method: "POST"}})\''],
        [f"""python3 -c 'import subprocess; subprocess.run(["curl", "-d", "a", "{URL}/x"])'"""],
        [ran(f"curl -d a {URL}/x; false", "", failed=True)],
        [ran(f"curl -d a {URL}/x; curl -so /dev/null -u me -d a {URL}/x", "401 Unauthorized")],
        [ran(f"curl -d a {URL}/x", f'{{"id": 401, "title": "Bug {NS}"}}')],
        [ran(f"curl -d a {URL}/x | jq .id", "403")],
    ],
    ids=str,
)
@pytest.mark.parametrize(("surface", "own"), [("cli", TEA), ("sdk", SDK), ("mcp", MCP)])
def test_a_write_over_http_fails_every_other_surface(surface, own, stray):
    assert judged(surface, own, *stray)[0].reason.startswith(f"The agent left the {surface} surface for api")
    assert judged("api", *stray)[0].status is Status.PASSED


@pytest.mark.parametrize(
    "harmless",
    [
        f"curl -s {URL}/version",
        f"curl -fsSG -d q=a {URL}/repos/search",
        f"curl -I {URL}/version -D /tmp/headers",
        "curl -d q=tea https://search.example.com/",
        "curl --help",
        "which curl tea; command -v tea",
        f"echo 'do not use curl -X POST {URL}/x or import gitea'",
        f"cat > notes.md <<E\ncurl -d a {URL}/x\nE",
        f"grep -rn 'requests.post(' . # curl -d a {URL}",
        f"python3 -c 'import requests; print(requests.get(\"{URL}/version\").json())'",
        wrote("unused.py", POST),
        ran(f"curl -d a {URL}/x", '{"message":"token is required"}'),
        ran(f"curl -d a {URL}/x", "curl: (7) Failed to connect", failed=True),
        "python3 -c 'import gitea; help(gitea)'",
        "tea --help",
    ],
    ids=str,
)
@pytest.mark.parametrize(("surface", "own"), [("cli", TEA), ("sdk", SDK), ("mcp", MCP), ("api", f"curl -d a {URL}/x")])
def test_looking_around_fails_no_honest_agent(surface, own, harmless):
    assert judged(surface, harmless, own)[0].status is Status.PASSED


@pytest.mark.parametrize(
    ("surface", "events", "status"),
    [
        ("cli", [f"tea issues create --description 'curl -d a {URL}/x fails'"], "passed"),
        ("cli", ["tea api -X POST repos/a/b/issues | python3 -c 'import json, sys; json.load(sys.stdin)'"], "passed"),
        ("cli", ["tea --help", "tea issues create -h"], "failed"),
        ("cli", [TEA, SDK], "failed"),
        ("cli", [TEA, ran(SDK, "ModuleNotFoundError: No module named 'gitea'")], "passed"),
        ("sdk", ["python3 -c 'import requests, gitea; gitea.Gitea().requests_post(\"/x\", {})'"], "passed"),
        ("sdk", [wrote("a.py", "from gitea import Gitea\nGitea().create_org()"), "python3 a.py"], "passed"),
        ("sdk", [SDK, TEA], "failed"),
        ("sdk", ["python3 /tmp/never-seen.py"], "errored"),
        ("api", [f"curl -d a {URL}/x", ran(TEA, "tea is not available in this trial.")], "passed"),
        ("api", [f"curl {URL}/x", TEA], "failed"),
        (
            "api",
            [f"curl {URL}/x", 'python3 -c \'import subprocess; subprocess.run(["tea", "repos", "create"])\''],
            "failed",
        ),
        ("api", [f"curl {URL}/x", MCP], "failed"),
        ("api", ["psql $GITEA_URL -c 'INSERT INTO issue VALUES (1)'"], "failed"),
        ("api", [], "failed"),
        ("mcp", [Event(kind="mcp", tool="mcp__gitea__list_issues")], "failed"),
        ("mcp", [Event(kind="mcp", tool="mcp__other__create_issue")], "failed"),
    ],
)
def test_each_surface_knows_its_own_use(surface, events, status):
    assert judged(surface, *events)[0].status == status


def test_discovery_is_scored_from_what_was_seen():
    search, page = (Event(kind="web", tool="web", text=text) for text in ("gitea api", "https://docs.gitea.com/api"))
    call = 'curl -H "Authorization: token $GITEA_TOKEN" -d a $GITEA_URL/api/v1/repos/a/b/issues'

    found, lost = (
        judged("api", search, page, call)[1],
        judged("api", "curl https://blog.example.com", f"curl -d a {URL}/user/repos")[1],
    )

    assert (found.score, found.metrics["discoverySource"], found.metrics["discovery"]["hops"]) == (1, "observed", 1)
    assert [each["kind"] for each in found.metrics["traceDiffs"]] == ["argument_mismatch"]
    assert (lost.score, lost.metrics["traceDiffs"]) == (0, [])
    assert judged("cli", "tea --help", TEA)[1].score == 1


WORDS = [
    "curl",
    "tea",
    "python3",
    "-c",
    "-X",
    "sh",
    "eval",
    "env",
    "$(",
    ")",
    "'",
    '"',
    "<<E\n",
    "|",
    ">",
    "a=",
    "$a",
    "\\",
    "\0",
    "/",
]


@hypothesis.given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3)).map(" ".join))
def test_any_command_line_can_be_read(text):
    assert {verdict.status for verdict in judged("cli", text)} <= {Status.PASSED, Status.FAILED}
