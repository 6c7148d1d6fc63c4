from pathlib import Path
from typing import Any, ClassVar

from evx.core import Subject, Trace
from evx.plugins.testing.conformance import VerifierConformance


class TestMyPlugin(VerifierConformance):
    name = "myplugin"
    options: ClassVar[dict[str, Any]] = {"file": "answer.txt", "text": "42"}

    def solved(self, workspace: Path) -> Subject:
        (workspace / "answer.txt").write_text("42\n")
        return Subject(trace=Trace())
