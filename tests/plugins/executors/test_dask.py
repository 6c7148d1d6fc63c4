"""Runs on a real scheduler. Each worker has a mount namespace of its own, and a key that the driver lacks."""

import base64
import collections
import itertools
import json
import os

import psutil
import pytest

from evx.core import Record
from evx.plugins.testing.conformance import ExecutorConformance
from tests.support.cluster import Cluster
from tests.support.shop import CREATE, TOKEN, Desk, Shop
from tests.support.study import verdicts
from tests.support.user import wait_until, write_files

KEY = "plum-orchard-under-snow"  # Nothing about its look gives it away.
ENV = {"MODEL_KEY": KEY, "SHOP_TOKEN": TOKEN}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, bubblewrap):
    with Cluster(tmp_path_factory.mktemp("cluster")) as made:
        for name in ("one", "two"):
            made.add(name, **ENV)
        made.wait()
        yield made


@pytest.fixture
def study(study, user, cluster):
    user.env["EVX_EXECUTOR"] = cluster.address
    study.manifest["agent"]["env"] = ["WORKER", "MODEL_KEY"]
    study.manifest["limits"] = {"concurrency": 4}
    return study


def tries(folder):
    lines = map(json.loads, (folder / "journal.jsonl").read_text().splitlines())
    return [line["trial"] for line in lines if line["trial"]]


def sleepers(cluster, name):
    return [each for each in cluster.process(name).children(recursive=True) if each.name() == "sleep"]


def gone(processes):
    return not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in processes)


def leftovers(cluster, *names):
    return [path for name in names for path in cluster.disk(name).glob("evx-*")]


def test_workers_get_the_project_and_their_own_keys_and_no_key_leaves(study, user, cluster):
    study.write({"expected.txt": "42", ".env": "A=1", "notes/draft.txt": "", ".evxignore": "\ufeffnotes/\r\n"})
    study.write({"workspace/large.bin": bytes(range(256)) * 40_000})
    (user.folder / "helper.sh").write_text("cp hint.txt answer.txt\n")
    study.agent(
        f'[ -e "{study.folder}" ] && exit 1; sh "$1"; cp large.bin copy.bin; echo "$WORKER" >> copy.bin\n'
        'echo "$WORKER $(ls -A "$(dirname "$0")" | xargs)"; printf %s "$MODEL_KEY" | base64 >&2; sleep 0.2'
    )
    study.verifier(
        '[ "$(cat "$EVX_WORKSPACE/answer.txt")" = "$(cat expected.txt)" ] && passed=true || passed=false\n'
        """echo "{\\"passed\\": $passed, \\"reason\\": \\"asked with $MODEL_KEY\\"}" """
    )
    study.manifest["agent"]["argv"] = ["sh", str(study.folder / "agent.sh"), str(user.folder / "helper.sh")]
    study.manifest["verifier"]["controls"] = {"negative": {}}

    printed = study.run(repetitions=6)

    result = study.result()
    assert (verdicts(result, "baseline"), verdicts(result, "candidate")) == ({"failed"}, {"passed"})
    said = [study.evidence(trial, "agent.stdout").decode().split() for trial in result["trials"]]
    assert {words[0] for words in said} == {"one", "two"}
    assert "expected.txt" in said[0] and not {".env", "notes"} & set(said[0])
    assert user.json("experiment", "validate", study.output)["valid"]
    user.json("export", study.output, "--output", "copy")
    exported = b"".join(path.read_bytes() for path in (user.folder / "copy").rglob("*") if path.is_file())
    assert KEY in json.dumps(result) and b"asked with" in exported
    assert KEY not in json.dumps(printed) and KEY.encode() not in exported
    assert base64.b64encode(KEY.encode())[:24] not in exported
    assert not leftovers(cluster, "one", "two")


def test_a_lost_worker_and_a_killed_driver_lose_no_trial_and_count_none_twice(study, user, cluster):
    cluster.add("doomed", **ENV)
    cluster.wait()
    study.agent('[ "$WORKER" = doomed ] || [ -e /tmp/hold ] && sleep 600; sleep 0.1; cp hint.txt answer.txt')
    driver = user.start(*study.arguments(repetitions=40, limits={"concurrency": 6}))
    agents = wait_until(lambda: len(found := sleepers(cluster, "doomed")) == 2 and found)

    cluster.process("doomed").kill()
    wait_until(lambda: gone(agents) and not leftovers(cluster, "doomed"))
    wait_until(lambda: sum(each["status"] == "errored" for each in tries(study.output)) == 2)
    holds = [cluster.disk(name) / "hold" for name in ("one", "two")]
    for hold in holds:
        hold.touch()
    agents = wait_until(lambda: [each for each in sleepers(cluster, "one") if "600" in each.cmdline()])
    driver.kill()
    driver.communicate()
    wait_until(lambda: gone(agents) and not leftovers(cluster, "one", "two"))
    for hold in holds:
        hold.unlink()

    del user.env["EVX_EXECUTOR"]
    assert user.error("resume", study.output)["code"] == "executor_needed"
    result = user.json("resume", study.output, "--executor", cluster.address.removeprefix("tcp://"))

    assert (verdicts(result, "baseline"), verdicts(result, "candidate")) == ({"failed"}, {"passed"})
    lost = [each for each in tries(study.output) if each["status"] == "errored"]
    assert [each["reason"] for each in lost] == ["Its worker was lost: doomed"] * 2
    counted = collections.Counter(each["id"] for each in tries(study.output) if each not in lost)
    assert len(counted) == 80 and set(counted.values()) == {1}


class TestDask(ExecutorConformance):
    name = "dask"

    @pytest.fixture
    def setting(self, cluster):
        return cluster.address


def test_a_worker_that_lacks_a_key_is_named_before_any_agent_starts(study, user):
    user.env["ONLY_HERE"] = "the driver's values never travel"
    study.manifest["agent"]["env"] = ["ONLY_HERE"]

    error = study.refused()

    assert error["code"] == "variable_missing" and error["message"].startswith("On the worker ")
    assert not tries(study.output)


def test_a_pack_keeps_its_ledger_and_its_rate_limit_at_the_driver(user, cluster):
    (user.folder / "agent.py").write_text(
        "import json, os, re, sys, urllib.request as web\n"
        "name = re.search('Probe [\\\\w-]+', sys.stdin.read())[0]\n"
        "headers = {'Authorization': 'Bearer ' + os.environ['SHOP_TOKEN']}\n"
        "made = web.urlopen(web.Request(sys.argv[1] + '/items', json.dumps({'name': name}).encode(), headers))\n"
        "print(json.dumps({'results': {'make': {'gid': json.load(made)['id']}}}))\n"
    )
    with Shop() as shop:
        desk = Desk(user, shop)
        desk.save(tasks=[CREATE], rate_limit={"per_second": 5})
        agent = ("--agent-command", f"python3 agent.py {shop.url}", "--sandbox", "local", "--attempts", 4)

        status, result = desk.run("exec-plan", "--invoke", "--skip-review", *agent, "--executor", cluster.address)

        reads = [seen.at for seen in shop.seen if seen.method == "GET"]
        assert status == 0 and [each["verdict"] for each in result["trials"]] == ["passed"] * 4 and len(shop.items) == 4
        assert min(later - earlier for earlier, later in itertools.pairwise(reads)) > 0.05
        assert desk.run("reset", "--run-dir", "results")[0] == 0 and not shop.items


def test_the_name_alone_starts_a_cluster_that_listens_on_loopback_only(study, user):
    user.env |= {"EVX_EXECUTOR": "Dask", "WORKER": "own", "MODEL_KEY": KEY}
    study.agent(
        f"until [ -e '{user.folder}/go' ]; do touch '{user.folder}/up'; sleep 0.05; done; cp hint.txt answer.txt"
    )
    driver = user.start(*study.arguments(limits={"concurrency": 1}))
    wait_until((user.folder / "up").exists)
    processes = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children()]
    listening = {each.laddr.ip for one in processes for each in one.net_connections() if each.status == "LISTEN"}
    (user.folder / "go").touch()

    printed, complaints = driver.communicate()

    assert verdicts(json.loads(printed)) == {"passed", "failed"} and listening == {"127.0.0.1"}
    assert "distributed" not in complaints
    wait_until(lambda: gone(processes))


EVAL = """\
import pathlib

def test(t):
    turn = t.send("Who is it?")
    turn.said((pathlib.Path(__file__).parents[2] / "expected.txt").read_text())
"""
EXPERIMENT = """\
import os
from evx.plugins.suites import Agent, Experiment

def agent(prompt, request):
    with open(request.workspace.parent / "home/visits", "a+") as visits:
        visits.write("x")
        return f"{os.environ['WORKER']} had visit {visits.tell()}"

experiment = Experiment(agent=Agent(agent, scripted=True), max_concurrency=4)
"""


def test_a_suites_group_stays_on_one_worker_and_its_results_are_carried(user, cluster):
    group = 'from evx.plugins.suites import Group\ngroup = Group(on_unavailable="stop-group")\n'
    files = {"evx.config.py": "from evx.plugins.suites import Config\nconfig = Config()\n", "expected.txt": "had visit"}
    files |= {f"evals/{folder}/{name}.eval.py": EVAL for folder in ("a", "b") for name in "123"}
    files |= {"evals/a/eval_group.py": group, "experiments/all.py": EXPERIMENT}
    write_files(user.folder, files)

    def run():
        status = user.run("suite", "run", "--executor", cluster.address).returncode
        return status, Record.open(max(user.folder.glob(".evx/record/*/run.json"), key=os.path.getmtime).parent)

    status, record = run()
    trials = [record.run.trial(slot.id) for slot in record.run.plan.slots if slot.lane]
    said = [json.loads(record.store.read(each.artifact("trace.json").sha256))["answer"].split() for each in trials]
    assert status == 0 and [words[-1] for words in said] == ["1", "2", "3"] and len({words[0] for words in said}) == 1

    assert all(tries[-1].origin for tries in run()[1].run.tries.values())
    write_files(user.folder, {"expected.txt": "something else"})
    assert run()[0] == 1
