"""What a plugin of each kind must do, as pytest classes. Subclass one, and give it the plugin's installed `name`."""

import pytest

pytest.register_assert_rewrite(*(f"{__name__}.{kit}" for kit in ("harness", "judging", "products", "runs", "sandbox")))

from evx.plugins.testing.conformance.harness import AgentConformance, HarnessConformance  # noqa: E402
from evx.plugins.testing.conformance.judging import (  # noqa: E402
    BackendConformance,
    RedactorConformance,
    VerifierConformance,
)
from evx.plugins.testing.conformance.products import SurfaceConformance, TargetConformance  # noqa: E402
from evx.plugins.testing.conformance.runs import (  # noqa: E402
    CommandConformance,
    ExecutorConformance,
    JobConformance,
    ListenerConformance,
)
from evx.plugins.testing.conformance.sandbox import SandboxConformance  # noqa: E402

__all__ = [
    "AgentConformance",
    "BackendConformance",
    "CommandConformance",
    "ExecutorConformance",
    "HarnessConformance",
    "JobConformance",
    "ListenerConformance",
    "RedactorConformance",
    "SandboxConformance",
    "SurfaceConformance",
    "TargetConformance",
    "VerifierConformance",
]
