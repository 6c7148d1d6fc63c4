"""exec-plan without --invoke, verify-generated, render-generated and reset, against a mock product."""

import json

import pytest

from tests.support.shop import CREATE, TOKEN, Shop


def test_the_whole_flow(desk, shop):
    before = shop.add(name="Probe gen-old")
    desk.save(run_id="2026-06-12_x", surfaces={"cli": {"bin": "shop"}})
    desk.plan("--surface", "all", "--attempts", 2)
    assert [each["stem"] for each in desk.attempts] == [
        "medium-api-a1",
        "medium-api-a2",
        "medium-cli-a1",
        "medium-cli-a2",
    ]
    for number, attempt in enumerate(desk.attempts):
        [ns], prompt = attempt["ns"], (desk.user.folder / attempt["prompt"]).read_text()
        assert (
            ns.startswith(f"2026-06-12x-{attempt['surface']}-medium-a")
            and f'"Probe {ns}"' in prompt
            and TOKEN not in prompt
        )
        path = desk.report({"make": {"gid": shop.add(name=f"Probe {ns}") if number else before}}, number, model="m1")
        path.with_suffix(".trace.json").write_text("[]")

    status, result = desk.verify("--min-pass-rate", 0.75)

    assert status == 0 and [trial["verdict"] for trial in result["trials"]] == ["failed", "passed", "passed", "passed"]
    api, cli = (json.loads((desk.user.folder / path).read_text()) for path in result["records"][1:])
    assert (api["schema"], api["model"], api["attempts"]) == ("ax.normalized-result/v2", "m1", 2)
    assert (api["pass_at_1"], api["pass_at_k"], cli["pass_at_1"], api["cost_usd"]) == (0, 1, 1, None)
    assert "did not see which surface" in result["warnings"][0]
    assert desk.verify()[0] == desk.verify("--min-pass-rate", 0.8)[0] == 1

    asked = len(shop.seen)
    desk.user.json("pack", "render-generated", "--snapshot", result["snapshot"], "--html", "again.html")
    assert (desk.user.folder / "again.html").read_text() == (desk.results / "generated-eval.html").read_text()
    assert len(shop.seen) == asked

    assert [each["status"] for each in desk.run("reset", "--dry-run")[1]["removals"]] == ["planned"] * 3
    assert desk.run("reset", "--ns", ns)[0] == 0 and len(shop.items) == 3
    assert desk.run("reset", "--run-dir", "results")[0] == 0 and list(shop.items) == [before]
    assert {trial["verdict"] for trial in desk.verify()[1]["trials"]} == {"errored"}


def test_the_agents_file_steers_nothing(desk, shop):
    old = shop.add(name=f"Probe {desk.plan()}")
    desk.report({"make": {"gid": old}})
    earlier, _ = desk.attempts[0]["ns"][0], desk.plan("--trial", 1)
    assert not (desk.results / "run-medium.json").exists()

    with Shop() as other:
        desk.report({"make": {"gid": old, "ns": earlier, "__task_base_url": other.url}}, ns=earlier, surface="cli")
        status, result = desk.verify()

    assert (status, result["trials"][0]["verdict"], result["trials"][0]["surface"], other.seen) == (
        1,
        "failed",
        "api",
        [],
    )
    (desk.results / "plan-medium.json").unlink()
    assert desk.refused("verify-generated", "--results", "results")["code"] == "plan_missing"


def test_an_outage_is_errored_and_closes_the_gate(desk, shop):
    desk.report({"make": {"gid": shop.add(name=f"Probe {desk.plan()}")}})
    shop.intercept = lambda seen: (503, {"echo": seen.headers["authorization"], "note": "<script>alert(1)</script>"})

    status, result = desk.verify("--min-pass-rate", 0)

    assert (status, result["gate"]["passed"], result["counts"]["errored"]) == (1, False, 1)
    assert "503" in result["trials"][0]["reason"] and TOKEN not in str(result)
    assert all(TOKEN not in path.read_text() for path in desk.results.glob("generated-eval*"))
    assert "<script>" not in (desk.results / "generated-eval.html").read_text()


@pytest.mark.parametrize("rate", ["80", "-0.1", "nan", "high"])
def test_a_threshold_must_be_a_rate(desk, rate):
    assert "--min-pass-rate" in desk.refused("verify-generated", "--results", "x", "--min-pass-rate", rate)["message"]


def test_results_as_agents_really_write_them(desk, shop):
    gid = shop.add(name=f"Probe {desk.plan('--attempts', 2)}")
    path = desk.report({})
    path.write_bytes(
        b"\xef\xbb\xbf" + f'{{"notes": "it\\\'s done",\r\n"results": {{"make": {{"gid": " {gid} "}}}}}}'.encode()
    )
    status, result = desk.verify()
    assert status == 1 and [trial["verdict"] for trial in result["trials"]] == ["passed", "skipped"]
    assert "run-medium-a2.json was planned and never written" in result["trials"][1]["reason"]

    (desk.results / "plan-medium-a2.json").unlink()
    path.write_text(path.read_text("utf-8-sig"), "utf-16")
    assert desk.verify()[0] == 0

    path.write_text('{"results": ')
    status, result = desk.verify()
    assert (status, result["counts"]["failed"]) == (1, 1) and "is not valid JSON" in result["warnings"][0]

    path.unlink()
    path.symlink_to(desk.path)
    assert "is a link" in desk.refused("verify-generated", "--results", path)["message"]


def test_a_transcript_or_a_list_of_calls_shows_another_surface(desk, shop):
    desk.save(surfaces={"cli": {"bin": "shop"}})
    path = desk.report({"make": {"gid": shop.add(name=f"Probe {desk.plan('--surface', 'cli')}")}})
    curl = f"curl -d '{{}}' {shop.url}/items"

    def transcript(command):
        item = {"id": "1", "type": "command_execution", "command": command, "exit_code": 0, "status": "completed"}
        (desk.user.folder / "seen.jsonl").write_text(json.dumps({"type": "item.completed", "item": item}) + "\n")
        return desk.verify("--observe", "medium=seen.jsonl")[1]["trials"][0]

    assert (transcript("shop add")["verdict"], transcript("shop add")["surfaceEvidence"]) == ("passed", "observed")
    assert transcript(curl)["reason"] == "The agent left the cli surface for api: POST /items"
    path.with_suffix(".trace.json").write_text(json.dumps([{"step": 1, "taskId": "make", "action": curl}]))
    assert desk.verify()[1]["trials"][0]["verdict"] == "failed"


def test_discovery_and_trace_checks_are_scored_and_fail_no_task(desk, shop):
    wanted = {"product": "Shop", "official_domains": ["shop.test"], "canonical_endpoint": "POST /items"}
    checks = [{"method": "post", "path": "/items/"}, {"type": "forbidden_call", "method": "DELETE"}, {"path": "/tags"}]
    desk.save(
        discovery=wanted | {"deprecated_markers": ["/v0"], "auth_scheme": "Bearer token"},
        tasks=[CREATE | {"trace": checks}],
    )
    gid = shop.add(name=f"Probe {desk.plan()}")
    assert shop.url not in (desk.results / "prompt-medium.txt").read_text()
    visited = ["https://shop.test.example.com/", "https://docs.shop.test/a"]
    said = {
        "urls_visited": visited,
        "endpoint_used": "POST /items/1",
        "auth_scheme_found": "a PAT",
        "searches": ["shop"],
    }
    steps = [
        {"taskId": task, "method": method, "path": "/items?x"}
        for task, method in (("make", "POST"), ("make", "DELETE"), ("x", "GET"))
    ]
    desk.report({"make": {"gid": gid}}, discovery=said).with_suffix(".trace.json").write_text(json.dumps(steps))

    status, result = desk.verify()

    [run] = json.loads((desk.results / "generated-eval.snapshot.json").read_text())["runs"]
    assert (status, result["cells"][0]["discovery_score"], run["discoverySource"]) == (0, 0.75, "self-report")
    assert [each["id"] for each in run["discovery"]["metrics"] if not each["passed"]] == ["misled"]
    assert [each["kind"] for each in run["traceDiffs"]] == ["forbidden_call", "argument_mismatch", "extra_call"]


def test_reset_deletes_nothing_that_the_run_did_not_make(desk, shop):
    desk.save(tasks=[CREATE | {"id": id} for id in ("renamed", "parent", "other")])
    ns = desk.plan()
    ids = {
        "renamed": shop.add(name=f"Probe {ns}", created_at="2020-01-01T00:00:01Z"),
        "parent": shop.add(name="Ours", children=[{"id": 1, "name": f"Probe {ns}"}]),
        "other": shop.add(name="Probe gen-old"),
    }
    desk.report({task: {"gid": id} for task, id in ids.items()})
    desk.verify()

    status, result = desk.run("reset", "--ns", ns)

    assert (status, [each["status"] for each in result["removals"]], len(shop.items)) == (1, ["left", "left"], 3)
    assert desk.refused("reset", "--ns", "gen-old")["code"] == "namespace_unknown"
    assert desk.refused("reset")["code"] == "usage"
    desk.save(cleanup=[{"each": {"path": "/items"}, "method": "DELETE", "path": "/items/{item.id}"}])
    assert desk.refused("reset", "--ns", ns)["code"] == "pack_unreviewed"
    shop.add(name=f"Unreported {ns}")
    assert desk.run("reset", "--ns", ns, "--skip-review")[0] == 1 and list(shop.items) == list(ids.values())


def test_reset_finds_the_mutation_that_deletes(desk, shop):
    oracle = {
        "readQueryTemplate": '{ issue(id: "{gid}") { title } }',
        "assertField": "issue.title",
        "expected": "Probe {ns}",
    }
    desk.save(api_style="graphql", tasks=[CREATE | {"oracles": [oracle]}])
    ns = desk.plan()
    fields = [
        {"name": name, "args": [{"name": "id"}], "type": {"kind": "OBJECT"}} for name in ("teamDelete", "issueDelete")
    ]
    shop.intercept = lambda seen: (
        200,
        {"data": {"issue": {"title": f"Probe {ns}"}, "__schema": {"mutationType": {"fields": fields}}}},
    )
    desk.report({"make": {"gid": "ENG-1"}})

    assert desk.verify()[0] == desk.run("reset", "--ns", ns)[0] == 0
    assert json.loads(shop.seen[-1].body)["query"] == 'mutation { issueDelete(id: "ENG-1") { __typename } }'


def test_a_task_that_is_solved_already_is_not_handed_out(desk, shop):
    shop.add(name="Fixed")
    desk.save(
        tasks=[
            {
                "id": "a",
                "prompt": "Create Fixed.",
                "oracles": [{"readPathTemplate": "/items", "where": {"name": "Fixed"}}],
            }
        ]
    )

    assert desk.refused("exec-plan", "--skip-review")["code"] == "task_already_solved"


def test_qualify_tells_sound_oracles_from_unsound_ones(desk, shop):
    make = {"path": "/items", "json": {"name": "Probe {ns}"}, "capture": {"gid": "id"}}
    form = {"path": "/forms", "form": {"a": {"b": [True]}, "name": "{ns}"}, "expect": {"ok": True}}
    shop.intercept = lambda seen: seen.target == "/forms" and (200, {"ok": False})
    tasks = [
        CREATE | {"id": "sound", "reference": [make]},
        CREATE | {"id": "wrong", "reference": [make | {"json": {"name": "Prob {ns}"}}]},
        CREATE
        | {"id": "trivial", "oracles": [{"readPathTemplate": "/items/{ns}", "absent": True}], "reference": [make]},
        CREATE | {"id": "refused", "reference": [form]},
        CREATE | {"id": "bare"},
    ]
    desk.save(tasks=tasks)

    status, result = desk.run("qualify", "--skip-review")

    assert [each["status"] for each in result["tasks"]] == [
        "qualified",
        "unqualified",
        "unqualified",
        "unqualified",
        "unproven",
    ]
    assert (status, shop.items) == (1, {})
    assert next(seen.body for seen in shop.seen if seen.target == "/forms").startswith(
        b"a%5Bb%5D%5B0%5D=true&name=gen-"
    )
    assert (
        desk.refused("run", "--skip-review", "-o", "out", "--agent-command", "true", "--sandbox", "local")["code"]
        == "pack_unqualified"
    )
    assert not (desk.user.folder / "out").exists()
