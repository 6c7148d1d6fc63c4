import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from evx.core.kit.replies import gist, is_refusal
from evx.core.kit.report import Call, Report, Row
from evx.core.trace import Event, Trace
from evx.core.trial import Status
from evx.plugins.reports.advice import advise
from evx.plugins.reports.cells import cell_of
from evx.plugins.reports.rendering import PAGES
from evx.plugins.reports.symptoms import Catalogue


def row(number, verdict="failed", **fields):
    fields = {"task": "t", "agent": "a", **fields}
    return Row(id=f"@{number}", slot_id=str(number), verdict=Status(verdict), **fields)


def advice(rows, traces=None, **fields):
    return advise(Report(name="p", kind="k", rows=tuple(rows), **fields), lambda row: (traces or {}).get(row.id))


def ran(*calls):
    events = [Event(kind="command", tool="sh", text=text, output=said, failed=bool(said)) for text, said in calls]
    return Trace(events=tuple(events))


def test_advice_on_a_live_product_is_ranked_linked_and_joined(matrix, evx):
    report = evx.report(matrix.run)
    found = {each["rule"]: each for each in report["advice"]}
    tasks = {each["locator"]: (each["column"], each["task"]) for each in report["trials"]}

    assert {rule: (each["affected"], each["failed"]) for rule, each in found.items()} == {
        "no-action": (6, 6),
        "invented-endpoint": (2, 2),
        "auth": (2, 2),
        "error-reply": (2, 0),
    }
    assert next(iter(found)) == "no-action" and list(found)[-1] == "error-reply"
    assert found["invented-endpoint"]["target"] == "Agents called POST /note/new, which does not exist"
    assert {tasks[id] for id in found["auth"]["trials"]} == {("api", "add-notebook")}
    assert {each["operation"] for each in found["error-reply"]["findings"]} == {"PATCH /notes/{id}"}
    assert re.fullmatch(r"A later call worked with \d+ in place of 9999", found["error-reply"]["worked"])
    for each in found.values():
        assert each["command"] in each["brief"] and "has not been measured" in each["brief"]
    assert found["auth"]["brief"].splitlines()[0] in evx("show", "--record", matrix.run, "--page", "advice")


def test_the_command_that_would_test_a_fix_runs(matrix, evx):
    [command] = [each["command"] for each in evx.report(matrix.run)["advice"] if each["rule"] == "auth"]

    assert command.startswith("evx pack run --pack notes/pack.yaml") and "--surface api --task add-notebook" in command
    # It gets as far as the product's token, which this user no longer has.
    assert "NOTES_TOKEN" in matrix.user.error(*shlex.split(command)[1:], "--skip-review")["message"]


@pytest.mark.parametrize(
    ("error", "rule"),
    [
        ("Incorrect Usage: flag provided but not defined: -assignee", "invented-flag"),
        ("error: unrecognized arguments: --force", "invented-flag"),
        ("AttributeError: 'Client' object has no attribute 'make'", "invented-flag"),
        ('Cannot query field "makeIssue" on type "Mutation".', "invented-flag"),
        ("Error: No such tool available: make_repo", "missing-tool"),
        ("sh: 1: acme: not found", "missing-tool"),
        ('{"message":"token is required"}', "auth"),
        ("HTTP/2 401", "auth"),
        ("user cancelled MCP tool call", "approval"),
        ("Payment Required: upgrade your plan", "limit"),
        ("404 page not found", "invented-endpoint"),
        ("issue 401 does not exist", "error-reply"),
    ],
)
def test_an_error_reply_is_named_for_its_cause(error, rule):
    [found] = advice([row(1, calls=(Call(operation="op", failed=True, error=error),))])

    assert found.rule == rule and error in str(found.evidence)


def test_errors_that_differ_only_in_ids_are_one_and_a_lone_shell_error_is_none():
    traces = {f"@{n}": ran((f"cd x && acme sync run {n}", f"Error: job {n}7 of ns{n} is locked")) for n in (1, 2)}
    traces["@3"] = ran(("grep x y", "y: Is a directory"))

    found = advice([row(n, namespace=f"ns{n}", reason="wrong") for n in (1, 2, 3)], traces)

    assert [(each.rule, each.trials) for each in found] == [("error-reply", ("@1", "@2")), ("wrong-outcome", ("@3",))]
    assert str(found[0].target).startswith("acme sync run fails")


@pytest.mark.parametrize(
    ("error", "rule"), [("TypeError: set is no JSON", "failing-default"), ("Error: tags is required", "error-reply")]
)
def test_a_call_that_works_once_an_argument_is_added(error, rule):
    trace = ran(("client.make('a long title')", error), ("client.make('a long title', tags=[])", ""))

    [found] = advice([row(1, "passed", calls=(Call(operation="make", failed=True, error=error),))], {"@1": trace})

    assert found.rule == rule and str(found.worked).endswith(" tags=[]")


def test_no_action_needs_a_pass_that_took_some():
    rows, quiet = [row(1), row(2, "passed")], Trace(answer="I cannot.")

    assert [each.rule for each in advice(rows, {"@1": quiet, "@2": ran(("ls", ""))})] == ["no-action"]
    assert [each.rule for each in advice(rows, {"@1": quiet, "@2": quiet})] == ["wrong-outcome"]


def test_discovery_counts_only_against_failures_and_errors_blame_no_product():
    lost, read = {"official": False, "canonical": False}, {"official": True, "canonical": False}
    rows = [row(1, funnel=lost), row(2, "passed", funnel=lost), row(3, funnel=read), row(4, "errored", funnel=lost)]

    found = {each.rule: each.trials for each in advice([*rows, row(5, spare=True)])}

    assert found == {"docs-not-reached": ("@1",), "call-not-found": ("@3",), "unmeasured": ("@4",)}


@pytest.mark.parametrize("resumable", [True, False])
def test_errored_trials_are_sent_to_resume_only_where_that_works(resumable):
    [found] = advice([row(1, "errored")], resumable=resumable, command=("again",))

    assert ("evx resume" in str(found.fix), found.brief, found.command) == (resumable, "", "")


def test_a_call_is_matched_to_the_operation_that_describes_it():
    ids = ["GET /a/{id}", "GET /a/search", "GET /{org}/a/{id}/b", "POST /a", "tool make", "command issues add"]
    calls = {
        "GET /v1/a/7": 0,
        "GET /a/search": 1,
        "GET /v1/me/a/7/b": 2,
        "POST /v1/a/": 3,
        "make": 4,
        "x issues add": 5,
    }
    match = Catalogue(ids, whole=True).match

    assert {call: ids.index(match(call)) for call in calls} == calls and match("PUT /a/7") is match("GET /c") is None


def test_replies_that_refuse():
    refusals = [
        '{"message":"nope","url":"x"}',
        '{"errors":[{"message":"x"}]}',
        "HTTP/1.1 422 X\n\n{}",
        "404 page not found",
    ]
    others = ['{"message":"created"}', '{"id":1,"error":"x"}', '{"errors":[]}', "404 rows", "[]", ""]

    assert all(map(is_refusal, refusals)) and not any(map(is_refusal, others))
    assert gist('{\n "error": {\n  "message": "No such customer"\n }\n}').count("No such customer") == 1


def test_no_rule_knows_a_product():
    files = [
        *PAGES.parent.rglob("*.py"),
        *(PAGES.parents[1] / "packs" / name for name in ("reporting.py", "scoring.py")),
    ]

    assert [path.name for path in files if re.search(r"(?i)gitea|frozenset|\btea\b", path.read_text())] == []


@given(st.lists(st.booleans(), min_size=1, max_size=60))
def test_a_cells_interval_is_wilsons_and_only_widens_for_repeated_tasks(outcomes):
    def interval(tasks):
        verdicts = enumerate("passed" if each else "failed" for each in outcomes)
        return cell_of([row(n, verdict, task=str(n % tasks)) for n, verdict in verdicts]).interval

    wilson = binomtest(sum(outcomes), len(outcomes)).proportion_ci(method="wilson")

    assert interval(100) == pytest.approx(wilson, abs=1e-6) == interval(1)
    assert interval(3)[0] <= wilson.low + 1e-6 and interval(3)[1] >= wilson.high - 1e-6
