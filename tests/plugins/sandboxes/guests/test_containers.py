import json
import os
import shutil
import subprocess
from pathlib import Path

import attrs
import pytest

from evx.core.errors import EvxError
from evx.core.launch import Provision
from evx.core.trial import Ending
from evx.plugins.testing import Say, ScriptedModel, Shell
from evx.plugins.testing.conformance.sandbox import Bench, said, serving, shell
from tests.support import tools
from tests.support.podman import IMAGE, busybox_root
from tests.support.study import verdicts
from tests.support.user import wait_until

DOCKER = {"kind": "docker", "image": IMAGE}
COMPOSE = {"kind": "compose", "file": "compose.yaml", "workspaceService": "agent"}
KEY = "sk-ant-api03-not-a-real-key"


def bench_for(user, **options):
    return Bench(user.folder, "docker", options, "run")


def test_a_dockerfile_with_an_ordinary_user_runs_an_experiment(study, podman):
    study.write(
        {"image/Dockerfile": f'\ufeffFROM {IMAGE}\r\nENV TOOL=built\r\nUSER 1234:1234\r\nENTRYPOINT ["false"]\r\n'}
    )
    (study.folder / "agent.sh").chmod(0o600)
    study.agent('[ "$TOOL $(id -u)" = "built 1234" ] && touch ~/file && cp hint.txt answer.txt')
    result = study.run(execution={"kind": "dockerfile", "context": "image"})
    assert (verdicts(result, "baseline"), verdicts(result, "candidate")) == ({"failed"}, {"passed"})
    (built,) = set(podman("images", "-q", "--no-trunc", "--filter=dangling=true"))
    assert built in (study.output / "journal.jsonl").read_text()
    assert not podman.leftovers()


def test_compose_services_reach_each_other_and_start_fresh(study, podman, compose):
    study.user.env["ANSWER"] = "4$2"
    services = f"""
        services:
          agent:
            build: {{context: image, args: {{BASE: {IMAGE}}}}}
            depends_on: {{shop: {{condition: service_healthy}}}}
            command: [sh, -c, "while sleep 0.1; do :; done"]
          shop:
            image: {IMAGE}
            container_name: the-shop
            ports: ["80:80"]
            volumes: ["stock:/www", "./seed:/seed:ro"]
            environment: [ANSWER]
            command: [sh, -c, 'echo "$$ANSWER" | tr -d "$$(cat /seed/drop)" >>/www/answer; httpd -f -h /www']
            healthcheck: {{test: [CMD, wget, -qO-, "http://127.0.0.1/answer"], interval: 1s, retries: 60}}
        volumes:
          stock: {{name: fixed}}
    """
    study.write({"compose.yaml": services, "image/Dockerfile": "ARG BASE\nFROM $BASE\n", "seed/drop": "$"})
    study.agent("! ip route | grep default && wget -Y off -qO answer.txt http://the-shop/answer && echo $no_proxy")
    result = study.run(execution=COMPOSE)
    assert verdicts(result) == {"passed"}, result["trials"]
    assert b"shop,the-shop" in study.evidence(result["trials"][0], "agent.stdout")
    assert not podman.leftovers()


@pytest.mark.parametrize(
    ("command", "words"), [("exit 3", "exited"), ("nc -l -p 80 -e true; exit 3", "during the trial")]
)
def test_a_service_that_fails_is_not_the_agents_fault(user, podman, compose, command, words):
    services = {"agent": {"image": IMAGE}, "shop": {"image": IMAGE, "command": ["sh", "-c", command]}}
    (user.folder / "compose.yaml").write_text(json.dumps({"services": services}))
    bench = Bench(user.folder, "compose", {"file": "../compose.yaml", "workspaceService": "agent"}, "failing")
    with pytest.raises(EvxError, match=f"(?i){words}"):
        bench.run("nc shop 80; sleep 1")
    assert not podman.leftovers("failing")


def test_claude_writes_in_a_container_without_its_key(study, podman):
    program = os.path.realpath(tools.agent_path("claude")[0] / "claude")
    root = busybox_root(study.user.folder / "root", program, tools.program("bash"))
    (root / "bin/claude").symlink_to(os.path.basename(program))
    study.user.env["ANTHROPIC_API_KEY"] = KEY
    look = "cp hint.txt answer.txt; cat /proc/[0-9]*/environ | tr '\\0' '\\n' | grep _KEY; grep -rls 'sk-an[t]' ..; :"
    with ScriptedModel([Shell(look), Say("Copied.")]) as model:
        study.manifest["agent"] = {"harness": "claude", "baseUrl": model.url, "scripted": True, "write": True}
        study.manifest["agent"]["env"] = ["ANTHROPIC_API_KEY"]
        result = study.run(execution={"kind": "docker", "image": podman.load("localhost/claude", root)})
    assert (verdicts(result, "baseline"), verdicts(result, "candidate")) == ({"failed"}, {"passed"}), result["trials"]
    assert {request.headers["x-api-key"] for request in model.requests} == {KEY}
    found = {line for request in model.requests for seen in request.results for line in seen.splitlines()}
    assert found == {"ANTHROPIC_API_KEY=evx-gateway"}
    assert "claude 2.1." in (study.output / "journal.jsonl").read_text()


def test_resume_clears_the_containers_of_a_killed_run(study, podman):
    study.agent('[ -z "$SLOW" ] || sleep 600; cp hint.txt answer.txt')
    study.manifest["agent"]["env"] = ["SLOW"]
    study.user.env["SLOW"] = "a-value-for-no-argv"
    with study.user.start(*study.arguments(execution=DOCKER)) as run:
        wait_until(lambda: len(podman("ps", "-q", "--filter=label=evx.run")) == 2)
        assert "a-value-for-no-argv" not in " ".join(podman("inspect", *podman("ps", "-q")))
        run.kill()
    assert podman.leftovers()
    study.user.env["SLOW"] = ""
    assert verdicts(study.user.json("resume", study.output), "candidate") == {"passed"}
    assert not podman.leftovers()


def test_the_docker_client_works_against_podmans_api(user, podman, monkeypatch):
    client = shutil.which("docker", path=tools.INSTALL_ENV["PATH"]) or tools.from_conda("docker-cli") / "docker"
    (user.folder / "docker").symlink_to(client)
    monkeypatch.setenv("PATH", f"{user.folder}:{podman.env['PATH']}")
    monkeypatch.setenv("HOME", str(user.home))
    bench = bench_for(user, image=IMAGE)
    assert bench.sandbox.check(attrs.evolve(bench.arm, sandbox_options={}), "/").startswith("podman ")
    with subprocess.Popen(["podman", "system", "service", "--time=60", podman.env["DOCKER_HOST"]]) as service:
        try:
            wait_until((podman.folder / "socket").exists)
            assert bench.sandbox.check(bench.arm, str(bench.root)).startswith("docker ")
            with serving(b"42") as port:
                hosts = Provision(prompt="", hosts=(f"127.0.0.1:{port}",))
                exit = bench.run(f"wget -qO got http://127.0.0.1:{port}/; exit 125", provision=hosts)
        finally:
            service.terminate()
    assert (exit.ending, exit.code, (bench.workspace / "got").read_text()) == (Ending.CRASHED, 125, "42")
    assert not podman.leftovers()


@pytest.mark.parametrize("listener", ["perl", "python3"])
def test_the_relay_works_in_an_image_with_debians_programs(user, podman, listener):
    """It has the machine's shell, GNU tar and coreutils too."""
    root = user.folder / "root"
    programs = [f"/usr/bin/{name}" for name in f"sh tar dd wc cat rm mkdir mkfifo grep sleep {listener}".split()]
    busybox_root(root, *programs)
    library = {"perl": "lib/*/perl-base", "python3": "lib/python3.*"}[listener]
    for folder in Path("/usr").glob(library):
        shutil.copytree(folder, root / folder.relative_to("/"), ignore=shutil.ignore_patterns("config-*", "test"))
    bench = bench_for(user, image=podman.load(f"localhost/{listener}", root))
    (bench.workspace / "sent").write_text(text := os.urandom(1 << 20).hex())
    with serving(b"") as port:
        script = f"wget -qO got --post-file sent http://127.0.0.1:{port}/; cat /proc/net/tcp"
        sockets = said(bench.run(script, provision=Provision(prompt="", hosts=(f"127.0.0.1:{port}",))))
    assert f"0100007F:{port:04X} 00000000:0000 0A" in sockets  # BusyBox would listen on every address.
    assert (bench.workspace / "got").read_text() == text


def test_a_provisions_programs_are_copied_in_and_a_read_only_workspace_is_not_copied_back(user, podman):
    bench = bench_for(user, image=IMAGE)
    tool = user.folder / "product/bin/shop"
    tool.parent.mkdir(parents=True)
    tool.write_text("#!/bin/sh\necho open\n")
    tool.chmod(0o700)
    given = Provision(prompt="", paths=(str(tool.parent.parent),), env={"PATH": f"{tool.parent}:/nowhere"})
    with bench.open(provision=given, writable=False) as session:
        assert said(shell(session, "shop; touch new; echo $PATH")) == f"open\n{tool.parent}:/bin\n"
    assert not list(bench.workspace.iterdir())


def service(**keys):
    return {"compose.yaml": json.dumps({"services": {"agent": {"image": IMAGE, **keys}}})}


@pytest.mark.parametrize(
    ("execution", "files", "code", "words"),
    [
        ({"kind": "docker"}, {}, "manifest_invalid", "execution.image is missing"),
        ({**DOCKER, "image": "--privileged"}, {}, "manifest_invalid", "name or id of an image"),
        ({**DOCKER, "image": "localhost/absent"}, {}, "image_missing", "pull"),
        ({"kind": "dockerfile", "context": "."}, {}, "dockerfile_missing", "Dockerfile does not exist"),
        ({"kind": "dockerfile", "context": "."}, {"Dockerfile": "FROM x\ncopy . /app"}, "image_leaks", "verifier"),
        ({"kind": "dockerfile", "context": "i"}, {"i/Dockerfile": "FORM x"}, "image_build_failed", "FROM"),
        ({**COMPOSE, "workspaceService": "agnet"}, service(), "compose_invalid", 'Did you mean \\"agent'),
        (COMPOSE, {"compose.yaml": "services: ["}, "compose_invalid", "compose.yaml"),
        (COMPOSE, service(volumes=[".:/app:ro"]), "compose_invalid", "holds the verifier"),
        (COMPOSE, service(volumes=["./workspace:/app"]), "compose_invalid", "Add `:ro`"),
        (COMPOSE, service(network_mode="host"), "compose_invalid", "network_mode"),
    ],
)
def test_what_cannot_run_is_refused_before_any_trial(study, podman, compose, execution, files, code, words):
    study.write(files)
    error = study.refused(execution=execution)
    assert error["code"] == code and words in json.dumps(error)
    assert not study.output.exists()


def test_an_image_without_the_agent_is_refused(study, podman):
    study.user.env["OPENAI_API_KEY"] = KEY
    error = study.refused(execution=DOCKER, agent={"harness": "codex", "write": True})
    assert (error["code"], error["message"]) == ("image_incomplete", f"The image {IMAGE} has no codex on its PATH.")
    assert not podman.leftovers()


def test_a_machine_without_an_engine_is_told_what_to_install(study):
    (study.folder / "sh").symlink_to(tools.program("sh"))
    study.user.env["PATH"] = str(study.folder)
    error = study.refused(execution=DOCKER)
    assert error["code"] == "engine_missing" and "apt-get install podman" in json.dumps(error)
