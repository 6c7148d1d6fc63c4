"""Groups, layers and the four scopes, in a run and in `debug`."""

import json
import shlex
import subprocess

import pytest

from evx.plugins.suites import api
from evx.plugins.suites.debugging import _locator
from tests.plugins.suites.support import in_terminal, saying
from tests.support import clouds
from tests.support import podman as podmans

HOOKS = """
    from journal import log
    def hook(name, scope, fails=""):
        def step(part):
            def run(context):
                log(f"{part} {name}")
                assert fails != part, "on purpose"
            return run
        return Plugin(name, scope=scope, setup=step("up"), teardown=step("down"))
"""
MEMBER = """
    @evaluation(workspace="start")
    def test(t):
        t.send(t.id)
        t.check(t.sandbox.run("ls; cat start.txt").stdout.split(), ["base.txt", "prepared.txt", "start.txt", "own"])
        t.sandbox.write("deep/left.txt", "behind")
        t.command("cat deep/left.txt; echo x >> $HOME/count; touch stray", "behind")
        t.command("wc -l < $HOME/count", "1" if t.id.endswith("a") else "2")
"""
BUILT = "@evaluation(sandbox=dockerfile_sandbox('image'))\ndef test(t): t.command('busybox true')"
LAYER = (
    "setup=shell('echo base | tee base.txt start.txt; touch $HOME/set-up'), prepare=command('touch', 'prepared.txt')"
)


def grouped(suite, group, members=MEMBER):
    files = {f"evals/g/{name}.eval.py": members for name in "ab"}
    group = f"from hooks import *\ngroup = Group({group})"
    suite.write({"hooks.py": HOOKS, "evals/g/eval_group.py": group, "evals/g/start/start.txt": "own", **files})


def with_hooks(suite, name, options):
    text = f"from agents import *\nfrom hooks import *\nexperiment = Experiment(agent=echo, {options})"
    suite.write({"hooks.py": HOOKS, f"experiments/{name}.py": text})


def test_a_group_shares_its_home_and_everything_is_torn_down_in_reverse(suite, bubblewrap):
    plugins = "plugins=[hook('g', 'group'), hook('s1', 'sandbox'), hook('s2', 'sandbox', 'down')]"
    grouped(suite, f"on_unavailable='stop-group', sandbox=confined_sandbox({LAYER}), {plugins}")
    with_hooks(suite, "e", "plugins=[hook('x1', 'experiment'), hook('x2', 'experiment'), hook('e', 'eval')]")

    done = suite.run()

    assert done.verdicts == {"g/a": "passed", "g/b": "passed"}, done.reasons
    assert ", ".join(suite.calls()) == (
        "up x1, up x2, up g, up s1, up s2, up e, g/a, down e, up e, g/b, down e, "
        "down s2, down s1, down g, down x2, down x1"
    )
    assert (done.code, [each["phase"] for each in done.of("warning")]) == (1, ["sandbox.teardown"])
    assert [each["status"] for each in done.of("experiment_setup") + done.of("experiment_teardown")] == [
        "started",
        "done",
    ] * 2
    assert (suite.run().code, suite.calls()) == (0, [])  # What is carried sets nothing up.
    assert (suite.user.run("suite", "run", "--teardown").returncode, suite.calls()) == (0, ["down x2", "down x1"])


def test_a_failed_setup_is_torn_down_and_errors_only_what_needs_it(suite):
    once = "shell('test -e {root}/$0.log || { touch {root}/$0.log; exit 7; }'.replace('$0', __name__))"
    for name, rule in (("stops", "stop-group"), ("replaces", "replace-sandbox")):
        group = f"group = Group(on_unavailable={rule!r}, sandbox=Layer(setup={once}))"
        suite.write(
            {f"evals/{name}/eval_group.py": group, **{f"evals/{name}/{id}.eval.py": saying(name) for id in "ab"}}
        )
    with_hooks(suite, "groups", "")
    hooks = "hook('1', 'experiment'), hook('2', 'experiment', 'up'), hook('3', 'experiment')"
    with_hooks(suite, "broken", f"plugins=[{hooks}], evals='stops/a'")

    done = suite.run()

    verdicts = {event["evalId"]: event["verdict"] for event in done.of("eval") if event["experimentId"] == "groups"}
    assert verdicts == {"stops/a": "errored", "stops/b": "errored", "replaces/a": "errored", "replaces/b": "passed"}
    assert "group was stopped" in done.reasons["stops/b"] and "status 7" in done.reasons["replaces/a"]
    assert suite.calls() == ["up 1", "up 2", "replaces", "down 2", "down 1"]


def test_experiments_that_share_state_take_turns_and_one_reuses_its_sandbox(suite):
    count = """
        @evaluation(cases=[1, 2])
        def test(t, case): t.send(t.sandbox.run('echo >> ~/n; wc -l < ~/n').stdout.strip()).succeeded()
    """
    suite.write({"evals/count.eval.py": count})
    for name, reuse in (("a", True), ("b", False)):
        options = f"shared_state='db', sandbox_reuse={reuse}, max_concurrency=1, plugins=[hook({name!r}, 'experiment')]"
        with_hooks(suite, name, options)

    assert len(suite.run().receipt["runIds"]) == 2
    assert suite.calls() == ["up a", "1", "2", "down a", "up b", "1", "1", "down b"]


def test_a_command_agent_is_given_its_conversation_and_a_failed_sandbox_is_kept(suite, user):
    suite.write(
        {
            "agent.sh": "cat $EVX_CONVERSATION_FILE; cat seed.txt > made.txt",
            "seed/seed.txt": "seed",
            "experiments/e.py": """
                agent = Agent('command', argv=['sh', '{root}/agent.sh'])
                experiment = Experiment(agent=agent, sandbox=local_sandbox('seed'))
            """,
            "evals/a.eval.py": """
                def test(t): t.send('one'); t.send('two').said('one')
                def test_bad(t): t.send('x').said('nope')
            """,
        }
    )
    done = suite.run("--keep-sandbox")
    [kept] = done.of("kept")

    assert (done.verdicts, kept["evalId"], kept["provider"]) == ({"a": "passed", "a/bad": "failed"}, "a/bad", "local")
    assert subprocess.check_output(f"{kept['enter']} && cat made.txt", shell=True) == b"seed"
    assert set(suite.dry("--keep-sandbox", "all").values()) == {"keep-sandbox: --keep-sandbox all"}
    assert user.json("suite", "clean", "--kept")["keptRemoved"] == [kept["locator"][1:]]


def test_a_group_shares_one_real_container_and_its_image_is_part_of_the_identity(suite):
    with podmans.started() as podman:
        suite.user.env |= podman.env
        member = """
            def test(t):
                t.sandbox.write("in.txt", t.id)
                seen = "up" + "g/ag/b"[: 3 if t.id == "g/a" else 6]
                t.command("ls; cat in.txt >> /seen; cat /seen; touch stray", equals(f"in.txt\\n{seen}"))
                t.check(t.id, "g/a")
        """
        steps = "setup=shell('printf up > /seen'), teardown=shell('test -s /seen')"
        layer = f"docker_image_sandbox({podmans.IMAGE!r}, {steps})"
        grouped(suite, f"on_unavailable='stop-group', sandbox={layer}", member)
        suite.experiment("e")

        done = suite.run("--keep-sandbox")

        assert done.verdicts == {"g/a": "passed", "g/b": "failed"} and "equals 'g/a'" in done.reasons["g/b"], (
            done.reasons
        )
        assert (done.of("warning"), podman.leftovers()) == ([], [])
        enter = [word for word in shlex.split(done.of("kept")[0]["enter"])[1:] if word != "-it"]
        assert podman(*enter, "-c", "cat /seen") == ["upg/ag/b"]
        suite.write({"image/Dockerfile": f"FROM {podmans.IMAGE}\n", "evals/built.eval.py": BUILT})
        assert suite.run("e", "built").verdicts == {"built": "passed"}
        podman("tag", done.of("kept")[0]["sandboxId"], podmans.IMAGE)
        assert set(suite.dry().values()) == {"changed: config:sandbox.image"}


@pytest.mark.parametrize("kind", ["e2b", "vercel"])
def test_a_mock_cloud_machine_lasts_for_all_of_an_attempt(suite, kind, tmp_path_factory):
    agent = "Agent('command', argv=['sh', '-c', 'cat >> ~/heard; cat ~/heard'])"
    suite.write(
        {
            "experiments/e.py": f"experiment = Experiment(agent={agent}, sandbox={kind}_sandbox({clouds.TEMPLATE!r}))",
            "evals/a.eval.py": "def test(t): t.send('a'); t.send('b').said('ab')",
        }
    )
    with clouds.mocked(kind, tmp_path_factory.mktemp("machines")) as mock:
        suite.user.env |= mock.env
        done = suite.run()
        assert (done.verdicts, len(mock.requests), mock.machines) == ({"a": "passed"}, 2, {}), done.reasons


def test_debug_prints_the_plan_in_order_and_runs_nothing(suite, user):
    script = r"'if true; then\n\tcurl https://me:pw1@x.test/a?k=pw2#pw3\n\nfi \x1b[2J\n'"
    setup = f"shell({script}, env={{'A': 'pw4'}}, stdin='pw5')"
    layer = f"dockerfile_sandbox('private/dir', setup={setup}, teardown=command('rm', 'a b'))"
    grouped(suite, f"on_unavailable='stop-group', sandbox={layer}, plugins=[hook('g', 'group')]")
    with_hooks(suite, "e", "attempts=2, setup=shell('touch ran')")

    document = user.json("suite", "debug", "e", "g/b")
    words = user.run("suite", "debug", "e", "g/b").stdout

    [lane] = document["experiments"][0]["lanes"]
    assert (document["schema"], lane["group"]) == ("niceeval.debug-plan/v1", "g")
    assert [(slot["evalId"], slot["attempt"]) for slot in lane["slots"]] == [("g/b", 1), ("g/b", 2)]
    assert lane["physicalEnter"][1]["command"] == "if true; then\n\tcurl https://x.test/a\n\nfi \x1b[2J\n"
    assert (lane["beforeSlots"][0]["kind"], lane["physicalExit"][0]["command"]) == ("opaque", "rm 'a b'")
    order = ["COMMAND PLAN", "experiment.setup", "group.setup", "sandbox.materialize", "sandbox.setup", "Slot g/b"]
    order += ["sandbox.teardown", "sandbox.finalize", "group.teardown", "experiment.teardown"]
    assert sorted(order, key=words.index) == order
    assert r"\tcurl" in words and r"\x1b[2J" in words and "╭" not in words
    assert not any(hidden in words + json.dumps(document) for hidden in ("pw", "private/dir"))
    assert (suite.calls(), (suite.folder / "ran").exists(), (suite.folder / ".evx").exists()) == ([], False, False)
    assert user.error("suite", "debug", "e", "g/b", "--attempts", "2")["code"] == "usage"

    shown = in_terminal(user, "suite", "debug", "e", "g/b")
    assert shown.count("╭") == sum(bool(line) and not line.startswith(" ") for line in words.splitlines())


@pytest.mark.parametrize(
    ("layer", "provider", "shown"),
    [
        (api.docker_image_sandbox("ghcr.io:443/a/b-c:v1"), "docker", "ghcr.io:443/a/b-c:v1"),
        (api.docker_image_sandbox(f"node@sha256:{'a' * 64}"), "docker", f"node@sha256:{'a' * 64}"),
        (api.docker_image_sandbox("me:pw@ghcr.io/a"), "docker", None),
        (api.docker_image_sandbox("https://ghcr.io/a"), "docker", None),
        (api.dockerfile_sandbox("https://me:p/w@x.test/r.git?t=1#b"), "dockerfile", "https://x.test/r.git"),
        (api.dockerfile_sandbox("https://x.test/r.git", dockerfile="own/Dockerfile"), "dockerfile", None),
        (api.dockerfile_sandbox("file:///home/me"), "dockerfile", None),
        (api.docker_compose_sandbox("compose.yaml", "app"), "compose", None),
        (api.e2b_sandbox("base"), "e2b", None),
        (api.vercel_sandbox("snap_1"), "vercel", None),
        (api.local_sandbox("dir"), "local", None),
        (api.local_sandbox(), "local", "author-base-dir"),
    ],
)
def test_a_locator_is_shown_only_when_it_is_safe(layer, provider, shown):
    assert (layer.template.provider, _locator(layer.template).get("value")) == (provider, shown)
