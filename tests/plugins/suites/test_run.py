"""`evx suite run`: its flags, its events, and what it keeps."""

import json
import re
import signal
from xml.etree import ElementTree

from tests.plugins.suites.support import Stream, in_terminal, saying
from tests.support.user import last_error, wait_until

FLAKY = "def test(t): t.send(f'try {t.number}'); t.check(t.number >= 2)"
GATED = """
    from journal import log
    @evaluation(cases=range(6))
    def test(t, case):
        t.send(f"case {case}")
        while case >= 3 and not Path("go").exists(): time.sleep(0.01)
        t.check(True)
"""


def logged(suite, count):
    log = suite.folder / "calls.log"
    wait_until(lambda: log.exists() and len(log.read_text().splitlines()) >= count)


def test_results_are_carried_until_rerun_and_show_reads_the_current_ones(suite, user):
    suite.write({"evals/good.eval.py": saying("yes", options="tags='smoke'"), "evals/bad/eval.py": saying("no", "yes")})
    suite.experiment("compare/a")
    suite.experiment("compare/b", "evals=['good']")

    first = suite.run("compare", "--junit", "out/junit.xml")
    assert first.start | {"format": "niceeval.exp", "total": 3, "reused": 0, "configs": 2} == first.start
    assert (first.code, first.receipt["completion"], len(suite.calls())) == (1, "completed", 3)
    assert re.fullmatch("@1[0-9A-Z]{12}", locator := first.of("failure")[0]["locator"])
    junit = ElementTree.parse(suite.folder / "out/junit.xml").getroot()
    assert (junit.get("tests"), junit.get("failures")) == ("3", "1")

    words = user.run("suite", "run")
    assert (words.returncode, suite.calls()) == (1, [])
    assert f"failed  compare/a  bad  {locator}" in words.stdout and "3 carried" in words.stderr
    assert suite.run("experiments/compare/a.py", "--rerun").start["reused"] == 1 and suite.calls() == ["no"]
    assert suite.run("compare/a", "--rerun", "all", "--tag", "smoke").code == 0 and suite.calls() == ["yes"]

    assert "t.send('no').said('yes')" in user.run("show", locator, "--source").stdout
    shown = user.run("show", "--experiment", "compare/a", "--page", "trials").stdout
    assert len(set(re.findall(r"@1\w{12}", shown))) == 4  # Both runs of each, and no carried copy.
    suite.write({"evals/bad/eval.py": saying("yes")})
    suite.experiment("unfit", "sandbox=local_sandbox('gone')")
    shown = user.run("show").stdout
    assert "unfit is left out" in shown
    assert locator not in shown and "1 of 3 slots have no result" in shown
    assert locator in user.run("show", "--run", first.receipt["runIds"][0]).stdout
    assert suite.dry("compare/a") == {"bad": "changed: source:evals/bad/eval.py", "good": "carried"}


def test_attempts_and_early_exit_follow_the_flag_then_the_experiment_then_the_config(suite):
    suite.write({"evx.config.py": "config = Config(attempts=2, max_concurrency=7)", "evals/flaky.eval.py": FLAKY})
    suite.experiment("plain")
    suite.experiment("eager", "attempts=4, early_exit=True, max_concurrency=3")
    suite.user.env |= {"EVX_ATTEMPTS": "9", "EVX_MAX_CONCURRENCY": "9"}

    done = suite.run()
    eager, plain = sorted(done.of("eval"), key=lambda event: event["experimentId"])
    assert eager | {"attempts": 2, "planned": 4, "unstarted": 2, "reason": "early_exit"} == eager
    assert (plain["verdict"], plain["attempts"], plain["passed"], done.code) == ("passed", 2, 1, 0)
    assert (done.start["concurrency"], done.start["experimentConcurrency"]) == (7, {"eager": 3, "plain": 7})
    assert sorted(suite.calls()) == ["try 1", "try 1", "try 2", "try 2"]

    done = suite.run(
        "eager", "--no-early-exit", "--attempts", "3", "--max-concurrency", "5", "--max-build-concurrency", "1"
    )
    assert (done.of("eval")[0]["passed"], done.start["concurrency"], suite.calls()) == (2, 5, ["try 3"])
    assert suite.run("plain", "--early-exit", "--attempts", "5").of("eval")[0]["unstarted"] == 3
    assert suite.calls() == []


def test_a_budget_is_each_experiments_own_and_the_next_run_goes_on(suite):
    suite.write({"evals/many.eval.py": "@evaluation(cases=range(5))\ndef test(t, case): t.send('a').said('a')"})
    suite.experiment("thrifty", "budget=1, max_concurrency=1")
    suite.experiment("free")

    done = suite.run("--record", "elsewhere")
    [exhausted] = done.of("budget_exhausted")
    assert (done.code, exhausted["experimentId"], exhausted["spent"], exhausted["unstarted"]) == (1, "thrifty", 1, 3)
    assert len(suite.calls()) == 7
    done = suite.run("--budget", "1.5", "--record", "elsewhere")
    assert (done.code, done.start["reused"], len(suite.calls())) == (0, 7, 3)
    assert not (suite.folder / ".evx/record").exists()


def test_a_timeout_reruns_only_what_it_would_have_changed(suite):
    suite.write(
        {
            "agents.py": "def echo(prompt): time.sleep(60 * (prompt == 'hang')); return prompt",
            "evals/hangs.eval.py": saying("hang", options="timeout_seconds=500"),
            "evals/quick.eval.py": "def test(t): time.sleep(0.01); t.check(True)",
        }
    )
    suite.experiment("e", "timeout_seconds=400")

    assert suite.run("e", "--timeout", "1500").reasons == {"hangs": "The agent timed out after 1.5 s"}
    assert suite.dry("e") == {"hangs": "timeout: it timed out, and now has 400 s", "quick": "carried"}
    shorter = suite.dry("e", "--timeout", "1ms")
    assert shorter["hangs"] == "carried" and shorter["quick"].startswith("timeout: it took")


def test_a_killed_run_keeps_its_attempts_and_clean_removes_only_remnants(suite, user):
    suite.write({"evals/gated.eval.py": GATED})
    suite.experiment("e", "max_concurrency=1")
    user.env["TMPDIR"] = str(scratch := suite.folder / "home")
    process = suite.start()
    logged(suite, 4)
    assert user.json("suite", "clean", "--yes")["cleaned"] == []  # It is alive.
    process.kill()
    process.communicate()
    (suite.folder / ".evx/record/.evx-draft-abc").mkdir()

    draft, killed = user.json("suite", "clean")["remaining"]
    assert [*scratch.glob("evx-*")]
    assert user.json("suite", "clean", killed)["remaining"] == [draft] and not [*scratch.glob("evx-*")]
    assert user.error("suite", "clean", killed)["code"] == "writer_not_found"
    assert user.error("resume", f".evx/record/{killed}")["code"] == "suite_not_resumed"
    (suite.folder / "go").touch()
    suite.calls()
    assert (suite.run().start["reused"], suite.calls()) == (3, ["case 3", "case 4", "case 5"])


def test_two_runs_at_once_pay_once(suite):
    suite.write({"evals/gated.eval.py": GATED})
    suite.experiment("e", "max_concurrency=2")
    first = suite.start()
    logged(suite, 5)
    second = suite.start()
    logged(suite, 6)  # It passes over the two that the first is working on.
    (suite.folder / "go").touch()
    one, two = Stream(first), Stream(second)

    assert sorted(suite.calls()) == [f"case {n}" for n in range(6)]
    assert (one.code, two.code, len(one.verdicts)) == (0, 0, 6)
    assert {each["locator"] for each in one.of("eval")} == {each["locator"] for each in two.of("eval")}
    assert [each.get("resolution") for each in two.of("lock_wait")] == [None, None, "carried", "carried"]


def test_an_interrupt_tears_down_and_ends_with_a_receipt(suite):
    suite.write({"evals/gated.eval.py": GATED})
    plugin = "Plugin('p', scope='eval', teardown=shell('echo eval >> {root}/calls.log'))"
    suite.experiment("e", f"max_concurrency=1, teardown=lambda: log('experiment'), plugins=[{plugin}]")
    process = suite.start()
    logged(suite, 7)
    process.send_signal(signal.SIGTERM)
    done = Stream(process)

    assert (done.code, done.receipt["completion"], done.events[-1]) == (130, "interrupted", {"event": "interrupted"})
    assert suite.calls()[-3:] == ["case 3", "eval", "experiment"]
    assert "same command" in last_error(done.stderr)["fix"]


def test_a_heartbeat_and_a_reporter_that_fails(suite, user):
    suite.write(
        {
            "evx.config.py": "from evx.plugins.suites import events\nevents.HEARTBEAT_SECONDS = 0.1\nconfig = Config()",
            "evals/a.eval.py": "def test(t): os.system('echo noise'); time.sleep(0.5); t.check(True)",
        }
    )
    suite.experiment("e")
    done = suite.run("--junit", "evals", "--local-only")

    assert any(each | {"total": 1, "running": 1, "queued": 0, "passed": 0} == each for each in done.of("progress"))
    assert (done.code, done.verdicts, done.of("reporter_error")[0]["reporter"]) == (1, {"a": "passed"}, "junit")


def test_a_terminal_gets_a_bar_with_errors_above_it(suite, user):
    suite.write({"evals/a.eval.py": "def test(t): 1 / 0"})
    suite.experiment("e")
    shown = in_terminal(user, "suite", "run")
    assert "e:a:1 errored" in shown and "1 errored" in shown and "Traceback" not in shown


def test_diff_compares_two_experiments(suite, user):
    suite.write({"evals/a.eval.py": "@evaluation(cases=range(12))\ndef test(t, case): t.check(t.flags['good'])"})
    for name, good in (("base", True), ("head", False), ("unrun", True)):
        suite.experiment(f"x/{name}" if name != "unrun" else name, f"flags={{'good': {good}}}")
    suite.run("x")

    done = user.run("diff", "x/base", "x/head", "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["cells"][0]["change"], found["cells"][0]["head"]) == (
        3,
        -1,
        {"passed": 0, "trials": 12},
    )
    assert "config:flags" in found["notes"][0]
    assert user.run("diff", "x/base", "unrun").returncode == 4


def test_a_sandbox_is_not_kept_on_a_worker_that_would_delete_it(suite, user):
    refusal = user.error("suite", "run", "--keep-sandbox", "failed", "--executor", "dask")

    assert "--executor local" in refusal["message"]
