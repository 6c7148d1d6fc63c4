from typing import Any, ClassVar

from evx.plugins.testing.conformance import AgentConformance


class TestQwen(AgentConformance):
    name = "qwen"
    arm: ClassVar[dict[str, Any]] = {"model": "scripted"}
