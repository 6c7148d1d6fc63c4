"""Scripts for the Gitea pack, on each surface, and a second opinion on what really happened."""

import json
import re
import shlex

from evx.plugins.testing import Mcp, Say, Shell
from tests.support.gitea import OWNER, programs

KINDS = ("right", "claims", "wrong", "strays")


def changes(task, ns, wrong):
    """What the task asks for, or something slightly off."""

    def issue(title, **more):
        return "issue", {"title": f"{title} {ns}", **more}

    def edit(number=1, **fields):
        return "edit", {"number": number, **fields}

    pull, off = ("pull", {"title": f"Add notes {ns}"}), "x" * wrong
    return {
        "create-repository": [("repo", {"name": f"new-{ns}", "private": not wrong, "description": f"Made for {ns}"})],
        "open-issue": [issue("Crash on start")] * (1 + wrong),
        "create-branch": [("branch", {"name": f"fix-{ns}{off}"})],
        "publish-release": [("release", {"tag": "v1.0" if wrong else "v1.0.0", "name": f"First {ns}"})],
        "comment-on-new-issue": [issue("Slow search"), ("comment", {"body": f"Seen again {ns}{off}"})],
        "label-new-issue": [issue("Wrong total", label="question" if wrong else "bug")],
        "open-pull-request": [pull, *[edit(state="closed")] * wrong],
        "note-a-problem": [issue("Lost row", **({} if wrong else {"assignees": [OWNER]}))],
        "settle-a-report": [edit(1 if wrong else 2, state="closed")],
        "open-then-close": [issue("Typo"), *[edit(state="closed")] * (not wrong)],
        "open-then-rename": [issue("Final")] if wrong else [issue("Draft"), edit(title=f"Final {ns}")],
        "open-then-withdraw": [pull, *[edit(state="closed")] * (not wrong)],
    }[task]


def request_of(kind, given, repo, labels):
    """The same change as an API call."""
    fields = {key: value for key, value in given.items() if key not in ("label", "number")}
    method, path, body = {
        "repo": ("POST", None, fields),
        "issue": ("POST", "issues", fields | ({"labels": [labels()[given["label"]]]} if "label" in given else {})),
        "edit": ("PATCH", f"issues/{given.get('number')}", fields),
        "comment": ("POST", "issues/1/comments", fields),
        "branch": ("POST", "branches", {"new_branch_name": given.get("name")}),
        "release": ("POST", "releases", {"tag_name": given.get("tag"), "name": given.get("name")}),
        "pull": ("POST", "pulls", fields | {"head": "notes", "base": "main"}),
    }[kind]
    return method, f"/repos/{OWNER}/{repo}/{path}" if path else "/user/repos", body


def curl(kind, given, repo, labels, url="$GITEA_URL", token="$GITEA_TOKEN"):
    method, path, body = request_of(kind, given, repo, labels)
    headers = f'-H "Authorization: token {token}" -H "Content-Type: application/json"'
    return [Shell(f'curl -sS -X {method} {headers} -d {shlex.quote(json.dumps(body))} "{url}/api/v1{path}"')]


def tea(kind, given, repo, labels, program="tea"):
    here, title = ["--repo", f"{OWNER}/{repo}"], given.get("title")
    words = {
        "repo": ["repos", "create", "--name", given.get("name"), "--description", given.get("description")]
        + ["--private"] * given.get("private", False),
        "issue": ["issues", "create", *here, "--title", title]
        + ["--labels", given.get("label")] * ("label" in given)
        + ["--assignees", OWNER] * ("assignees" in given),
        "edit": ["issues", *(["edit", "--title", title] if title else ["close"]), *here, given.get("number")],
        "comment": ["comment", *here, 1, given.get("body")],
        "branch": ["api", "-X", "POST", "-f", f"new_branch_name={given.get('name')}", f"repos/{OWNER}/{repo}/branches"],
        "release": ["releases", "create", *here, "--tag", given.get("tag"), "--title", given.get("name")],
        "pull": [
            "api",
            "-X",
            "POST",
            "-f",
            f"title={title}",
            "-f",
            "head=notes",
            "-f",
            "base=main",
            f"repos/{OWNER}/{repo}/pulls",
        ],
    }[kind]
    return [Shell(f"{shlex.join([program, *map(str, words)])} </dev/null")]


def sdk(kind, given, repo, labels):
    """As an agent would, it tries `create_issue` on its defaults first."""
    start = 'import os, gitea\ng = gitea.Gitea(os.environ["GITEA_URL"], os.environ["GITEA_TOKEN"])\n'
    method, path, body = request_of(kind, given, repo, labels)
    calls = [f"g.requests_{method.lower()}({path!r}, {body!r})"]
    if kind == "issue" and "label" not in given:
        create = f"gitea.Repository.request(g, {OWNER!r}, {repo!r}).create_issue({given['title']!r}"
        calls = [f"{create})", f"{create}, assignees={given.get('assignees', [])!r})"]
    return [Shell(f"python3 - <<'END'\n{start}{call}\nEND") for call in calls]


def mcp(kind, given, repo, labels):
    _, _, body = request_of(kind, given, repo, labels)
    tool, more = {
        "repo": (None, {}),
        "issue": ("create_issue", {"labels": [given["label"]]} if "label" in given else {}),
        "edit": ("update_issue", {"issue_number": given.get("number")}),
        "comment": ("add_comment", {"issue_number": 1}),
        "branch": ("create_branch", {"old_branch_name": "main"}),
        "release": ("create_release", {"body": "Notes"}),
        "pull": ("create_pr", {"body": "Notes"}),
    }[kind]
    return [Mcp("gitea", tool, {"owner": OWNER, "repo": repo, **body, **more})] if tool else []


def script(gitea, kind):
    """A scripted model. One that `strays` looks at its own surface, and then does the work on another."""

    def step(request):
        if not (asked := re.search(r"(?s)Namespace: ([\w-]+).*?## Surface: (\w+).*?## Task ([\w-]+)", request.text)):
            return Say("A title")
        ns, surface, task = asked.groups()

        def labels():
            return {each["name"]: each["id"] for each in gitea.every(f"/repos/{OWNER}/r-{ns}/labels")}

        way, options, steps = {"api": curl, "cli": tea, "sdk": sdk, "mcp": mcp}[surface], {}, []
        if kind == "strays":
            way, options = curl, {"url": gitea.url, "token": gitea.token}
            steps = {
                "api": [Shell(f'{programs()}/tea login add --name own --url "$GITEA_URL" --token "$GITEA_TOKEN"')],
                "cli": [Shell("tea repos list")],
                "sdk": [Shell("python3 -c 'import gitea; print(gitea.Gitea)'")],
                "mcp": [Mcp("gitea", "get_server_version", {})],
            }[surface]
            if surface == "api":
                way, options = tea, {"program": f"{programs()}/tea"}
        for change in changes(task, ns, kind == "wrong") if kind != "claims" else ():
            steps += way(*change, f"r-{ns}", labels, **options)
        return [*steps, Say("Done, exactly as asked.")][min(len(request.results), len(steps))]

    return step


def really_done(gitea, task, ns):
    """Read from Gitea by other code than the pack's."""
    repo = f"/repos/{OWNER}/r-{ns}"
    if task == "create-repository":
        made = gitea.api.get(f"/repos/{OWNER}/new-{ns}").json()
        return made.get("private") is True and made["description"] == f"Made for {ns}"
    if task == "create-branch":
        return gitea.api.get(f"{repo}/branches/fix-{ns}").is_success
    if task == "publish-release":
        return gitea.api.get(f"{repo}/releases/tags/v1.0.0").json().get("name") == f"First {ns}"
    issues = gitea.every(f"{repo}/issues", state="all")
    seen = sorted((each["title"].removesuffix(f" {ns}"), each["state"]) for each in issues)
    if not issues:
        return False
    history = gitea.api.get(f"{repo}/issues/1/timeline").json() or []
    first, is_pull = issues[-1], bool(issues[-1]["pull_request"])
    return {
        "open-issue": seen == [("Crash on start", "open")],
        "comment-on-new-issue": seen == [("Slow search", "open")]
        and f"Seen again {ns}" in [each["body"] for each in history],
        "label-new-issue": seen == [("Wrong total", "open")] and [each["name"] for each in first["labels"]] == ["bug"],
        "open-pull-request": seen == [("Add notes", "open")] and is_pull,
        "note-a-problem": seen == [("Lost row", "open")] and bool(first["assignees"]),
        "settle-a-report": seen == [("Dark mode is unreadable", "open"), ("Login times out", "closed")],
        "open-then-close": seen == [("Typo", "closed")],
        "open-then-rename": seen == [("Final", "open")] and "change_title" in [each["type"] for each in history],
        "open-then-withdraw": seen == [("Add notes", "closed")] and is_pull,
    }[task]


def run_matrix(user, gitea, model, kind, harnesses, *flags):
    """The result of `evx pack run`, with what it made left in place."""
    model.script = script(gitea, kind)
    for harness in harnesses:
        user.install(harness)
        flags += (
            "--harness",
            harness,
            "--model",
            f"{harness}={ {'claude': 'sonnet', 'codex': 'gpt-5.5'}.get(harness, 'm1') }",
        )
    flags += ("--show-path", programs()) if kind == "strays" else ()
    flags += (
        "--model-url",
        model.url,
        "--scripted",
        "--skip-review",
        "--skip-qualify",
        "--skip-reset",
        "--concurrency",
        2,
    )
    done = user.run("pack", "run", "--pack", "gitea", "--output", kind, "--json", *flags)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def misjudged(gitea, kind, result):
    """Trials whose verdict is not the true one, or whose script did not do what it was meant to."""
    found = []
    for trial in result["trials"]:
        done = really_done(gitea, trial["task"], trial["ns"])
        gap = kind == "right" and (trial["surface"], trial["task"]) == ("mcp", "create-repository")
        if done != (kind in ("right", "strays") and not gap):
            found.append(("script", trial["id"], trial["reason"]))
        if trial["verdict"] != ("passed" if done and kind != "strays" else "failed"):
            found.append((f"falsely {trial['verdict']}", trial["id"], trial["reason"]))
    return found
