"""Every built-in plugin against the kit of its kind. The sandboxes and the Dask executor are with their own tests."""

import json
import sys

import pytest

from evx.core import Arm, Event, Plan, Subject, Trace, registry
from evx.core.kit import credentials
from evx.core.kit.pack import Auth
from evx.plugins.testing import conformance as kit
from evx.plugins.testing.conformance.runs import finished, start_experiment
from tests.support.inside import Insider
from tests.support.shop import CREATE, TOKEN, Desk, Shop
from tests.support.study import VERIFIER
from tests.support.user import User
from tests.support.vendor import vendor_for

for_class = pytest.fixture(scope="class", autouse=True)


def each(base, names, **attributes):
    """A test class for each name. An attribute that is a dict gives each its own value."""
    for name in names:
        own = {key: values[name] for key, values in attributes.items() if name in values}
        title = f"Test{base.kind.title()}{name.title().replace('-', '')}"
        globals()[title] = type(title, (base,), {"name": name, **own})


each(kit.CommandConformance, registry.names("command"))
each(kit.TargetConformance, registry.names("target"))
each(kit.ListenerConformance, registry.names("listener"))
each(kit.ExecutorConformance, ["local"])


class RealAgent(kit.AgentConformance):
    @for_class
    @classmethod
    def installed(cls, env, tmp_path_factory):
        """Whatever it sends beyond loopback ends at the mock vendor."""
        user = User(tmp_path_factory.mktemp("user"))
        user.install(cls.name)
        with vendor_for(user, None):
            for name in ("no_proxy", "NO_PROXY", "https_proxy", "http_proxy"):
                env.delenv(name, raising=False)
            for name, value in user.env.items():
                env.setenv(name, value)
            yield


MODELS = {"claude": "sonnet", "codex": "gpt-5.5", "opencode": "m1", "pi": "m1"}
each(RealAgent, MODELS, arm={name: {"model": model} for name, model in MODELS.items()}, closing={"pi": b"agent_end"})
SCRIPTS = {"command": {"argv": ("cat",)}, "demo": {"argv": ("echo", '{"kind": "message", "text": "Done."}')}}
each(kit.HarnessConformance, SCRIPTS, arm=SCRIPTS)

SURFACES = {
    "api": ({}, Event(kind="command", text="curl -X POST http://product.invalid/items")),
    "cli": ({"bin": "true"}, Event(kind="command", text="true items create")),
    "sdk": (
        {"package": "sqlite3", "language": "python", "runtime": sys.executable},
        Event(kind="command", text="python3 -c 'import sqlite3; sqlite3.create_item()'"),
    ),
    "mcp": (
        {"server": sys.executable, "args": ["-m", "evx.targets.demo.mcp_server"]},
        Event(kind="mcp", tool="mcp__shop__add_item"),
    ),
}
each(
    kit.SurfaceConformance,
    SURFACES,
    options={name: options for name, (options, _) in SURFACES.items()},
    use={name: use for name, (_, use) in SURFACES.items()},
)


class Redactor(kit.RedactorConformance):
    @for_class
    @classmethod
    def known(cls, env):
        env.setenv("DEPLOY_PASSWORD", "correct horse battery")
        env.setenv("EVX_TOKEN", "an account's own words")
        env.setenv("PLAIN", "a provider's plain words")
        env.setattr(credentials, "_issued", set())
        credentials.headers(Auth(type="basic"), "user:issued")

    @pytest.fixture
    def plan(self):
        arm = Arm(id="", harness="codex", api_key_env="PLAIN")
        return Plan(name="", job="", root="", seed=0, tasks=(), arms=(arm,), slots=())


SECRETS = {
    "account": ["an account's own words"],
    "credentials": ["Xk29fLq8Zp41mN"],
    "logins": ["a provider's plain words"],
    "pack-tokens": ["dXNlcjppc3N1ZWQ="],
    "private-keys": [f"-----BEGIN {'PRIVATE'} KEY-----\n{'MIIEvQIBADANBgkq' * 4}\n-----END PRIVATE KEY-----"],
    "tokens": ["ghp_" + "a1B2c3" * 6],
    "variables": ["correct horse battery"],
}
each(Redactor, SECRETS, secrets=SECRETS, context={"credentials": '"password": "{}"'})


def judged(seen):
    """Every option gets an even share, in the format of whichever service was asked."""
    body = json.loads(seen.body)
    if "messages" in body:
        asked = json.loads(body["messages"][1]["content"])["questions"]
        said = {id: dict.fromkeys(each["options"], 0.3) if "options" in each else 0.5 for id, each in asked.items()}
        return 200, {"choices": [{"message": {"content": json.dumps(said)}}]}
    return 200, {"answers": {id: {"noul": 0.5, "probabilities": [1 / 3] * 3} for id in body["questions"]}}


class Served(kit.BackendConformance):
    key = "made-up-judge-key"

    @for_class
    @classmethod
    def server(cls, env):
        with Shop() as mock:
            mock.intercept = judged
            for name in ("TYPESAFE", "KEV", "AI_GATEWAY", "OPENAI", "OPENROUTER", "EVX_LLM"):
                env.setenv(f"{name}_BASE_URL", mock.url)
                env.setenv(f"{name}_API_KEY", cls.key)
            env.setenv("no_proxy", "127.0.0.1")
            cls.spec = mock.url if cls.name == "http" else None
            yield


SERVED = ("http", "jev", "kev", "llm", "openai", "openrouter", "typesafe", "vercel")
each(Served, SERVED)
each(kit.BackendConformance, ["mock"])


class TestVerifierCommand(kit.VerifierConformance):
    name = "command"
    options = {"argv": ["sh", "-c", VERIFIER], "env": {}, "timeoutSeconds": 60}

    def solved(self, workspace):
        (workspace / "answer.txt").write_text("42")
        return Subject(trace=Trace())


class TestVerifierReadback(kit.VerifierConformance):
    name = "readback"

    @for_class
    @classmethod
    def product(cls, env):
        with Shop() as cls.shop:
            env.setenv("SHOP_TOKEN", TOKEN)
            env.setenv("no_proxy", "127.0.0.1")
            cls.options = {"task": CREATE, "connection": {"base_url": cls.shop.url, "auth": {"env": "SHOP_TOKEN"}}}
            yield

    def solved(self, workspace):
        answer = json.dumps({"results": {"make": {"gid": self.shop.add(name="Probe ns-one")}}})
        ns = "ns-one" if workspace.name == "workspace" else "ns-two"
        return Subject(trace=Trace(answer=answer), facts={"scopes": {"make": {"ns": ns}}, "since": 0, "once": True})


class TestVerifierSurface(kit.VerifierConformance):
    name = "surface"
    options = {"surfaces": {"cli": {"bin": "true"}}, "product": "shop", "variables": [], "graphql": False}
    options |= {"creates": True, "discovery": {}, "trace": {}}

    def solved(self, workspace):
        return Subject(trace=Trace(events=(SURFACES["cli"][1],)), facts={"surface": "cli", "ns": "n", "traced": True})


class TestVerifierProcess(TestVerifierSurface):
    name = "process"
    decides = False


class TestVerifierDecision(kit.VerifierConformance):
    name = "decision"
    options = {"eval": "trajectory_match", "sample": {"expected_tool_calls": [{"name": "ls", "args": {}}]}}

    def solved(self, workspace):
        return Subject(trace=Trace(answer="Done.", events=(Event(kind="tool", tool="ls", input={}, output=""),)))

    def unsolved(self, workspace):
        return Subject(trace=Trace(answer="Done.", events=(Event(kind="tool", tool="rm", input={}, output=""),)))


class TestVerifierAssertion(kit.VerifierConformance):
    """It is given a measurement, not the work."""

    name = "assertion"

    def solved(self, workspace):
        self.options = {"score": 0.9, "threshold": 0.5}
        return Subject(trace=Trace())

    def unsolved(self, workspace):
        self.options = {"score": 0.4, "threshold": 0.5}
        return Subject(trace=Trace())


PACK = {"name": "shop", "base_url": "http://product.invalid", "tasks": [CREATE]}


class TestVerifierPackGeneration(kit.VerifierConformance):
    name = "pack-generation"
    options = {"draft": PACK}

    def solved(self, workspace):
        return Subject(trace=Trace(answer=f"```yaml\n{json.dumps(PACK)}\n```"))


class TestJobExperiment(kit.JobConformance):
    name = "experiment"

    @classmethod
    def run(cls, folder):
        return finished(start_experiment(folder, "cat hint"), folder).folder


class TestJobPack(kit.JobConformance):
    name = "pack"

    @for_class
    @classmethod
    def token(cls, env):
        env.setenv("SHOP_TOKEN", TOKEN)

    @classmethod
    def run(cls, folder):
        with Shop() as shop:
            desk = Desk(Insider(folder), shop)
            desk.run("exec-plan", "--invoke", "--skip-review", "--agent-command", "true", "--sandbox", "local")
        return desk.results / "record-1"


class TestJobPackGeneration(kit.JobConformance):
    name = "pack-generation"

    @classmethod
    def run(cls, folder):
        from evx.plugins.packs.authoring import improve
        from evx.plugins.packs.loading import as_pack

        arm = Arm(id="generator", harness="command", argv=("echo", f"```yaml\n{json.dumps(PACK)}\n```"))
        improve.improve(improve.Draft(as_pack(PACK, folder), {}), arm, {}, 1, folder / "run")
        return folder / "run"


class TestJobSuite(kit.JobConformance):
    name = "suite"

    @classmethod
    def run(cls, folder):
        user = User(folder)
        user.json("suite", "init", "--example")
        user.run("suite", "run")
        return next(folder.glob(".evx/record/*/run.json")).parent


def test_no_built_in_is_left_out():
    classes = [each for name, each in globals().items() if name.startswith("Test")]
    tested = {(each.kind, each.name) for each in classes} | {("executor", "dask")}
    tested |= {("backend", name) for name in ("https", "laya", "local")}  # `http` with TLS, and two that load a model.
    tested |= {("harness", name) for name in ("function", "http")}  # They stand for agents that a suite calls itself.
    installed = {(kind, name) for kind in registry.KINDS if kind != "sandbox" for name in registry.names(kind)}
    assert installed <= tested
