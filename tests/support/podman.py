"""Real Podman with a store of its own. No registry is used: images are made from this machine's programs."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support import tools

IMAGE = "localhost/busybox"


def busybox_root(folder, *programs):
    """A root file system with BusyBox, and with each other program and its libraries."""
    busybox = tools.program("busybox")
    for name in ("bin", "tmp", "proc", "dev"):
        (folder / name).mkdir(parents=True)
    (folder / "tmp").chmod(0o1777)
    shutil.copy(busybox, folder / "bin")
    for applet in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
        (folder / "bin" / applet).symlink_to("busybox")
    for program in programs:
        (folder / "bin" / Path(program).name).unlink(missing_ok=True)
        shutil.copy(program, folder / "bin")
        for library in re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", program], text=True)):
            (folder / library[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, folder / library[1:])
    return folder


class Podman:
    def __init__(self, folder):
        self.folder = folder
        # Bridges belong to the machine, so all stores must share one list of networks.
        settings = f"""
            [containers]
            default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
            [engine]
            runtime = "{tools.program("runc")}"
            cgroup_manager = "cgroupfs"
            exit_command_delay = 2
            events_logger = "file"
            tmp_dir = "{folder}/tmp"
            [network]
            network_backend = "netavark"
            network_config_dir = "{tools.CACHE}/podman-networks"
        """
        (folder / "containers.conf").write_text(settings)
        storage = f'[storage]\ndriver = "overlay"\ngraphroot = "{folder}/graph"\nrunroot = "{folder}/run"\n'
        (folder / "storage.conf").write_text(storage)
        tools.program("podman")
        self.env = {
            "PATH": "/usr/bin:/bin:/usr/sbin:/sbin",
            "CONTAINERS_CONF": f"{folder}/containers.conf",
            "CONTAINERS_STORAGE_CONF": f"{folder}/storage.conf",
            "DOCKER_HOST": f"unix://{folder}/socket",  # A Docker client must not find the machine's own engine.
        }

    def __call__(self, *arguments):
        done = subprocess.run(["podman", *map(str, arguments)], env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    def load(self, name, root, *changes):
        subprocess.run(["tar", "-C", root, "-cf", f"{root}.tar", "."], check=True)
        self("import", "--change=ENV PATH=/bin", *(f"--change={each}" for each in changes), f"{root}.tar", name)
        shutil.rmtree(root)
        os.remove(f"{root}.tar")
        return name

    def leftovers(self, run_id=None):
        networks = self("network", "ls", "-q", f"--filter=label=evx.run={run_id}")
        return [*self("ps", "-aq"), *self("volume", "ls", "-q"), *networks]


@contextlib.contextmanager
def started():
    with tempfile.TemporaryDirectory(prefix="podman-", dir="/tmp") as folder:  # Podman wants a short path.
        podman = Podman(Path(folder))
        try:
            podman.load(IMAGE, busybox_root(podman.folder / "busybox"))
            podman("run", "--rm", "--network=none", IMAGE, "true")
        except AssertionError as error:
            tools.unavailable(f"Podman, which cannot run a container here: {error}")
        try:
            yield podman
        finally:
            podman("rm", "--all", "--force", "--time=0")
            podman("rmi", "--all", "--force")
            subprocess.run(["umount", f"{folder}/graph/overlay"], capture_output=True)


def compose_path():
    return tools.from_conda("docker-compose")
