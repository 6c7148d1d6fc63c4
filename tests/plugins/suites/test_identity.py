"""Editing an ingredient reruns exactly the slots that it is part of. This runs in-process, for speed."""

import os
import sys

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from evx.plugins.suites.pairs import Options
from evx.plugins.suites.project import Project
from evx.plugins.suites.running import Invocation
from evx.plugins.suites.selection import select
from evx.plugins.suites.sources import Sources
from tests.plugins.suites.support import python
from tests.support.user import write_files

# Each file is a template. A name in capitals is an ingredient, and an edit gives it another value of the same length.
FILES = {
    "evx.config.py": """
        judge = Judge(backend="mock?holds=0.9JUDGE")
        config = Config(timeout_seconds=9TIMEOUT, max_concurrency=1CONCURRENCY, judge=judge)
    """,
    "lib/__init__.py": "",
    "lib/near.py": """
        import functools
        from . import far
        @functools.cache
        def cached(): return Path(__file__).with_name("cached.txt").read_text()
        def load(name): return Path(__file__).with_name(name).read_text()
    """,
    "lib/far.py": "x = 1DEEP",
    "lib/lazy.py": "x = 1LAZY",
    "lib/unused.py": "x = 1UNUSED",
    "lib/cached.txt": "CACHED",
    "lib/a.txt": "PRIVATE",
    "lib/b.txt": "b",
    "evals/a.eval.py": """
        from lib import near
        @evaluation(timeout_seconds=9TIMEOUT, workspace="start")
        def test(t): near.cached(); near.load("a.txt"); t.check(True)  # SOURCE
    """,
    "evals/b.eval.py": """
        import lib.near
        AT_START = Path(__file__).with_name("b.txt").read_text()
        def test(t):
            import lib.lazy
            lib.near.cached(); lib.near.load("b.txt"); t.send("b").judge.closed_qa("Good?")
    """,
    "evals/b.txt": "LOADED",
    "evals/start/file.txt": "WORKSPACE",
    "evals/start/__pycache__/x.pyc": "UNUSED",
    "evals/g/rows.eval.py": "@evaluation(cases='rows.csv', ids='id')\ndef test(t, case): t.check(True)",
    "evals/g/rows.csv": "id,text\nx,ROW\ny,same\n",
    "evals/g/eval_group.py": "group = Group(on_unavailable='stop-group', sandbox=Layer(prepare=lambda: 1GROUP))",
    "experiments/own.py": """
        from own_agent import agent
        experiment = Experiment(
            timeout_seconds=9TIMEOUT,
            agent=agent,
            max_concurrency=1CONCURRENCY,
            description="LABEL",
        )
    """,
    "own_agent.py": """
        import asyncio
        def Config(description): return description
        async def agent(prompt):
            await asyncio.to_thread(Path(__file__).with_name("prompt.txt").read_text)
            return Config(description="FUNCTION")
    """,
    "prompt.txt": "PROMPT",
    "experiments/cli.py": """
        server = Mcp(["python3", "{root}/server.py", "--level=ARGUMENT"])
        agent = Agent("pretend", argv=["sh", "{root}/agent.sh"], env=["MODE", "MY_KEY"],
            skills=["skill"], mcp={"s": server})
        plugin = Plugin("p", scope="experiment", setup=shell("true"), revision=1REVISION)
        experiment = Experiment(agent=agent, model="MODEL", flags={"a": 1FLAG}, plugins=[plugin],
            sandbox=local_sandbox("seed"), timeout_seconds=9TIMEOUT)  # LABEL
    """,
    "agent.sh": '. "$(dirname "$0")/part.sh"; echo SCRIPT',
    "part.sh": "true INCLUDED",
    "server.py": "import server_part",
    "server_part.py": "x = 1SERVER",
    "skill/SKILL.md": "ADVICE",
    "seed/file.txt": "SANDBOX",
    "version.txt": "VERSION",
}
SLOTS = {f"{experiment}:{eval}:1" for experiment in ("own", "cli") for eval in ("a", "b", "g/rows/x", "g/rows/y")}
PART_OF = {
    **dict.fromkeys(("SOURCE", "WORKSPACE", "PRIVATE"), (":a:",)),
    **dict.fromkeys(("LAZY", "LOADED", "JUDGE"), (":b:",)),
    **dict.fromkeys(("DEEP", "CACHED"), (":a:", ":b:")),
    "ROW": ("/x:",),
    "GROUP": (":g/",),
    "FUNCTION": ("own:",),
    "PROMPT": ("own:b:",),  # The one eval that calls the agent.
    **dict.fromkeys(("ARGUMENT", "SERVER", "ADVICE", "SCRIPT", "INCLUDED", "VERSION"), ("cli:",)),
    **dict.fromkeys(("MODEL", "FLAG", "REVISION", "SANDBOX", "VARIABLE"), ("cli:",)),
    **dict.fromkeys(("TIMEOUT", "CONCURRENCY", "LABEL", "UNUSED", "MTIME", "CREDENTIAL"), ()),
}


class Edited:
    def __init__(self, root, patch):
        self.patch = patch
        self.root, self.values, self.written = root, dict.fromkeys(PART_OF, 100), {}

    def edit(self, names):
        """The time of each file stays the same, unless it is the time that is edited."""
        self.values |= {name: self.values[name] + 1 for name in names}
        for path, text in FILES.items():
            for name, value in self.values.items():
                text = text.replace(name, str(value))
            if self.written.get(path) != text:
                write_files(self.root, {path: python(text) if path.endswith(".py") else text})
            self.written[path] = text
            os.utime(self.root / path, (self.values["MTIME"],) * 2)

    def run(self):
        self.patch.setenv("MODE", str(self.values["VARIABLE"]))
        self.patch.setenv("MY_KEY", f"key-of-{self.values['CREDENTIAL']}")
        project = Project(self.root)
        invocation = Invocation(project, select(project, None, (), (), Options()), Options(), self.root / ".evx/record")
        invocation.run()
        trials = [each.trial for own in invocation.tally.ended.values() for each in own.values()]
        assert {trial.status for trial in trials} == {"passed"}, [trial.reason for trial in trials]
        return {trial.id for trial in trials if not trial.origin}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    from evx.core import registry
    from evx.harnesses.command import CommandHarness

    root = tmp_path_factory.mktemp("identity")

    class Pretend(CommandHarness):
        attaches_mcp = True

        def check(self, arm, root):
            return open(f"{root}/version.txt").read()

    real_get, real_packages = registry.get, registry.packages
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "get", lambda kind, name: Pretend() if name == "pretend" else real_get(kind, name))
        patch.setattr(registry, "packages", lambda kind, name: real_packages(kind, name) or ["tests"])
        edited = Edited(root, patch)
        edited.edit([])
        assert edited.run() == SLOTS
        yield edited
    for finder in [each for each in sys.meta_path if isinstance(each, Sources)]:
        finder.uninstall()


def each_alone(test):
    for name in PART_OF:
        test = example(names={name})(test)
    return test


@settings(max_examples=10, suppress_health_check=list(HealthCheck), phases=["explicit", "generate"])
@given(names=st.sets(st.sampled_from(sorted(PART_OF)), max_size=4))
@each_alone
def test_exactly_the_affected_slots_run_again(project, names):
    project.edit(names)
    assert project.run() == {slot for slot in SLOTS for name in names if any(part in slot for part in PART_OF[name])}


@pytest.mark.parametrize(
    "written",
    [
        "Experiment(agent=a, model='m', timeout_seconds=5)",
        "Experiment(attempts=3, budget=f(1, 2), agent=a, model='m')",
        "Experiment(agent=a, max_concurrency=(2), early_exit=True, model='m')",
    ],
)
def test_adding_a_neutral_argument_changes_no_digest(tmp_path, written):
    write_files(tmp_path, {"a.py": python("é = Experiment(agent=a, model='m')\n")})
    write_files(tmp_path, {"b.py": "\ufeff" + python(f"é = {written}\r\n")})
    sources = Sources(tmp_path)
    assert sources.file(f"{tmp_path}/a.py").digest == sources.file(f"{tmp_path}/b.py").digest
