import subprocess
import sys
from pathlib import Path

from evx.plugins.testing.conformance import CommandConformance, JobConformance


class TestMyPluginCommand(CommandConformance):
    name = "myplugin"


class TestMyPluginJob(JobConformance):
    name = "myplugin"

    @classmethod
    def run(cls, folder: Path) -> Path:
        subprocess.run([Path(sys.executable).with_name("evx"), "myplugin", "--output", "run"], cwd=folder, check=True)
        return folder / "run"
