"""Every built-in sandbox against the suite that evx ships. `dockerfile` is `docker` once its image is built."""

import json

import pytest

from evx.plugins.testing.conformance import SandboxConformance
from tests.support import clouds, tools
from tests.support.podman import IMAGE


class OnHost(SandboxConformance):
    programs = ("wget",)

    @pytest.fixture(autouse=True)
    def installed(self, user, monkeypatch):
        monkeypatch.setenv("PATH", user.env["PATH"])
        for name in self.programs:
            tools.program(name)


class TestLocal(OnHost):
    name = "local"
    isolates = False


class TestConfined(OnHost):
    name = "confined"
    programs = ("wget", "bwrap")


class TestObserved(OnHost):
    name = "linux-observed"
    programs = ("wget", "bwrap", "strace")


class OnPodman(SandboxConformance):
    @pytest.fixture(autouse=True)
    def engine(self, podman):
        self.podman = podman

    def leftovers(self, run_id):
        return self.podman.leftovers(run_id)

    def destroy(self, run_id):
        self.podman("kill", "--all")


class TestDocker(OnPodman):
    name = "docker"
    options = {"image": IMAGE}  # noqa: RUF012


class TestCompose(OnPodman):
    name = "compose"

    @pytest.fixture(autouse=True)
    def file(self, compose, podman):
        services = {"agent": {"image": IMAGE, "volumes": ["data:/data"]}}
        (podman.folder / "compose.yaml").write_text(json.dumps({"services": services, "volumes": {"data": {}}}))
        self.options = {"file": str(podman.folder / "compose.yaml"), "workspaceService": "agent"}


class OnMock(SandboxConformance):
    reaches_this_machine = False

    @pytest.fixture(autouse=True)
    def service(self, tmp_path_factory, monkeypatch):
        with clouds.mocked(self.name, tmp_path_factory.mktemp("machines")) as self.mock:
            for name, value in self.mock.env.items():
                monkeypatch.setenv(name, value)
            yield

    def leftovers(self, run_id):
        return list(self.mock.machines)

    def destroy(self, run_id):
        self.mock.machines.popitem()[1].end()


class TestMockE2b(OnMock):
    name = "e2b"
    options = {"template": clouds.TEMPLATE}  # noqa: RUF012


class TestMockVercel(OnMock):
    name = "vercel"
    options = {"snapshotId": clouds.TEMPLATE}  # noqa: RUF012
