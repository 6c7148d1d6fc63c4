from typing import Any, ClassVar

from evx.core import Event
from evx.plugins.testing.conformance import SurfaceConformance


class TestMyPlugin(SurfaceConformance):
    name = "myplugin"
    options: ClassVar[dict[str, Any]] = {"options": {"program": "true"}}
    use = Event(kind="command", text="true create item")
