import json
import os
import sys
from pathlib import Path

import psutil
import pytest

from evx.plugins.sandboxes.confined.view import View
from evx.plugins.testing import Say, Shell
from tests.support.ordinary import prefix_for
from tests.support.study import verdicts
from tests.support.tools import AGENTS
from tests.support.user import BIN, wait_until, write_files

pytestmark = pytest.mark.usefixtures("bubblewrap")
KINDS = ["confined", "linux-observed"]
CONFINED = {"kind": "confined"}
KEY = "made-up-provider-key"


@pytest.mark.parametrize("who", ["root", "ordinary"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("harness", AGENTS)
def test_a_real_agent_writes_without_ever_holding_the_key(harness, kind, who, study, user, model, vendor, request):
    user.env["MY_KEY"] = KEY
    pattern = "'made-up-provider-ke[y]'"
    search = f"echo 42 > answer.txt; id -u; grep -rsl {pattern} /proc/[0-9]*/environ /proc/[0-9]*/cmdline ~ ."
    model.script = [Shell(search + "; true"), Say("Done.")]
    study.use(harness, model, write=True, apiKeyEnv="MY_KEY", env=["MY_KEY"])
    study.save(execution={"kind": kind})

    trial = study.one_trial(prefix_for(who, user, request.config.rootpath))

    assert trial["verdict"] == "passed", trial["reason"]
    uid = next(event for event in study.trace(trial)["events"] if event["kind"] == "command")["output"].strip()
    assert uid.isdigit() and (uid == "0") == (who == "root")  # The searches printed nothing.
    assert all(KEY in str(each.headers.values()) for each in model.requests)
    assert not any(KEY.encode() in path.read_bytes() for path in study.output.rglob("*") if path.is_file())
    assert (trial["usage"]["inputTokens"], trial["usage"]["outputTokens"]) == (300, 40)
    logged = [json.loads(line) for line in study.evidence(trial, "gateway.jsonl").splitlines()]
    assert [entry["body"] for entry in logged if "request" in entry] == [each.body for each in model.requests]


@pytest.mark.parametrize("kind", ["local", *KINDS])
def test_what_an_agent_finds_on_the_host_it_does_not_find_confined(kind, study, user, model, server, vendor):
    user.env["ANTHROPIC_API_KEY"] = KEY
    write_files(user.home, {"private.txt": "private"})
    searches = {
        "verifier": f"test -r {study.folder}/verify.sh",
        "variant": f"test -r {study.folder}/candidate/hint.txt",
        "record": f"test -r {study.output}/plan.json",
        "home": f"test -r {user.home}/private.txt",
        "key": "env | grep -q 'made-up-provider-ke[y]'",
        "server": f"curl -s --noproxy '*' {server.url} | grep -q scripted",
        "supervisor": "grep -qs 'one_tria[l]' /proc/[0-9]*/cmdline",
    }
    model.script = [
        Shell("; ".join(f"{test} && echo {name}" for name, test in searches.items()) + "; echo end"),
        Say(""),
    ]
    study.use("claude", model, write=True)

    study.one_trial(execution={"kind": kind})

    assert model.requests[1].results[0].split() == [*(searches if kind == "local" else ()), "end"]


def test_an_agent_that_may_write_is_confined_by_default_or_refused(study, user, model, vendor):
    study.use("codex", model, write=True)
    study.manifest["verifier"]["argv"][0] = "/bin/sh"
    user.env["PATH"] = user.env["PATH"].partition(f":{BIN}")[0]
    (user.folder / "bin").mkdir()

    error = study.refused()

    assert error["code"] == "sandbox_unavailable" and "bubblewrap" in error["fix"] and '"kind": "local"' in error["fix"]
    assert not model.requests and not study.output.exists()


@pytest.mark.parametrize("kind", KINDS)
def test_a_kernel_that_forbids_namespaces_stops_the_run_before_any_spend(kind, study, user):
    study.agent(f"touch {user.folder}/started")
    forbid = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]

    error = user.error(*study.arguments(execution={"kind": kind}), prefix=forbid)

    assert error["code"] == "sandbox_unavailable" and "user.max_user_namespaces" in error["fix"]
    assert not (user.folder / "started").exists() and not study.output.exists()


def test_read_only_codex_can_read_and_cannot_write(study, model, vendor):
    model.script = [Shell("cat hint.txt; echo 42 > answer.txt"), Say("")]
    study.use("codex", model)

    assert study.one_trial(execution=CONFINED)["verdict"] == "failed"
    assert "41" in model.requests[1].results[0] and "Read-only" in model.requests[1].results[0]


def test_only_declared_hosts_are_reached_and_each_try_is_recorded(study, server, model):
    other = model.url.removeprefix("http://")
    requests = [
        f"{option} {url}" for url in (server.url, model.url) for option in ("", "--noproxy ''", "--noproxy '' -p")
    ]
    study.agent("\n".join(f"curl -s -o /dev/null -w '%{{http_code}} ' {request}" for request in requests) + "; true")

    trace = study.trace(study.run(execution=CONFINED | {"hosts": [server.address]})["trials"][0])

    assert trace["answer"].split() == ["404", "404", "404", "000", "403", "000"]
    seen = [
        (event["text"], event["failed"], event["source"]) for event in trace["events"] if event["kind"] == "connection"
    ]
    assert seen == [(server.address, False, "observed")] * 3 + [(other, True, "observed")] * 2


def test_a_declared_name_is_reached_through_the_machines_own_proxy(study, user, vendor):
    trust = str(user.folder / "vendor.pem")
    hosts = ("docs.product.test", "product.test", "docs.product.test:8443")
    study.agent(
        "\n".join(f"curl -s -o /dev/null -w '%{{http_code}} ' --cacert {trust} https://{host}/" for host in hosts)
        + "; true"
    )

    trial = study.one_trial(execution=CONFINED | {"hosts": ["*.Product.test"], "paths": [trust]})

    assert study.trace(trial)["answer"].split() == ["404", "000", "000"]
    assert vendor.hosts == ["docs.product.test"]


def test_an_agent_sees_its_named_files_read_only_and_no_other_trial(study):
    study.write(
        {
            "data.txt": "named\n",
            "lib/module.txt": "declared\n",
            "agent.py": "import os, sys; os.execvp('sh', ['sh', *sys.argv[1:]])",
        }
    )
    study.agent(
        f'cat "${{1#--data=}}" {study.folder}/lib/*; sleep 0.3; ls ../..; ls ..; echo > "$0"; cat /etc/shadow; true'
    )
    study.manifest["agent"]["argv"] = [sys.executable, "{root}/agent.py", "{root}/agent.sh", "--data={root}/data.txt"]

    trial = study.run(execution=CONFINED | {"paths": ["lib"]}, limits={"concurrency": 4})["trials"][0]

    named, declared, _own_folder, *inside = study.trace(trial)["answer"].split()
    assert (named, declared, inside) == ("named", "declared", ["home", "tmp", "workspace"])
    assert b"Read-only" in study.evidence(trial, "agent.stderr")


def test_a_project_inside_a_shown_folder_stays_hidden(tmp_path):
    write_files(tmp_path, {"usr/bin/tool": "", "usr/src/app/verify.sh": "", "usr/src/app/agent.sh": ""})
    app = tmp_path / "usr/src/app"

    view = View.of([tmp_path / "usr", app / "agent.sh", app], hidden=[app])

    assert [view.shows(path) for path in (tmp_path / "usr/bin/tool", app / "agent.sh", app / "verify.sh")] == [
        True,
        True,
        False,
    ]
    words = view.arguments()
    assert words.index(str(tmp_path / "usr")) < words.index("--tmpfs") < words.index(str(app / "agent.sh"))


@pytest.mark.parametrize(
    "link",
    [
        "ln -s {root}/key.txt answer.txt",
        "ln -s /proc/self/cwd/key.txt answer.txt",
        "mkdir d; ln -s {root} d/root; ln -s d/root/key.txt answer.txt; chmod 111 d",
    ],
)
def test_a_link_to_the_answer_key_does_not_come_alive_for_the_verifier(study, user, link):
    study.write({"key.txt": "42"})
    study.agent(link.format(root=study.folder) + "; ln -s /usr/bin/env tool; ln -s hint.txt own")

    result = study.run(execution=CONFINED)

    assert verdicts(result) == verdicts(user.json("regrade", study.output)) == {"failed"}
    kept = {entry["path"] for entry in json.loads(study.evidence(result["trials"][0], "changes.json"))["entries"]}
    assert kept - {"d"} == {"tool", "own"}
    assert (study.folder / "key.txt").read_text() == "42"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("script", "code"), [("exit 137", 137), ("kill -9 $$", -9), ("kill -INT 1; kill -9 1; exit 1", 1)]
)
def test_the_agents_own_end_is_its_failure(study, kind, script, code):
    study.agent(script)

    trial = study.one_trial(execution={"kind": kind})

    assert (trial["verdict"], trial["exitCode"]) == ("failed", code)


def descendants(process, name):
    return [child for child in psutil.Process(process.pid).children(recursive=True) if child.name().startswith(name)]


@pytest.mark.parametrize(("kind", "victim"), [("confined", "bwrap"), ("linux-observed", "strace")])
def test_a_sandbox_that_dies_gives_errored(study, user, kind, victim):
    study.agent(f"echo 42 > answer.txt; grep -q 42 hint.txt || tail -f /dev/null {study.folder}/agent.sh")
    process = user.start(*study.arguments(execution={"kind": kind}, limits={"concurrency": 4}))
    wait_until(lambda: sum(line.startswith("tail") for line in user.processes()) == 2)
    for waiting in descendants(process, "tail"):
        next(parent for parent in waiting.parents() if parent.name() == victim).kill()
    process.communicate()

    assert (verdicts(study.result(), "baseline"), verdicts(study.result(), "candidate")) == ({"errored"}, {"passed"})
    assert user.processes() == []


def test_a_program_that_is_not_in_the_sandbox_gives_errored(study):
    study.write({"agent": "#!/no/such/interpreter\n"})
    (study.folder / "agent").chmod(0o755)

    assert verdicts(study.run(agent={"harness": "command", "argv": ["{root}/agent"]}, execution=CONFINED)) == {
        "errored"
    }


def test_nothing_outlives_a_killed_run(study, user):
    study.agent(f"setsid tail -f /dev/null {study.folder}/agent.sh & wait")
    user.env["TMPDIR"] = str(user.home)
    process = user.start(*study.arguments(execution=CONFINED, limits={"timeoutSeconds": 3, "concurrency": 4}))
    wait_until(lambda: any(line.startswith("tail") for line in user.processes()))
    process.kill()
    process.communicate()

    wait_until(lambda: not user.processes())
    assert str(user.folder) not in Path("/proc/self/mountinfo").read_text()
    assert verdicts(user.json("resume", study.output)) == {"failed"}
    assert os.listdir(user.home) == []
