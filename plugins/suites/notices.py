"""Events that arise inside a trial or a teardown, on any worker, and go to whoever reports the invocation."""

from collections.abc import Callable
from typing import Any

from evx.core.kit.driver import on_driver

Event = dict[str, Any]
listeners: list[Callable[[Event], None]] = []


@on_driver
def tell(event: Event) -> None:
    for listener in listeners:
        listener(event)


def warn(code: str, message: str, *, level: str = "warning", **more: object) -> None:
    tell({"event": "warning", "code": code, "level": level, "message": message, **more})
