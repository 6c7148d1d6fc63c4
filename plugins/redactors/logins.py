"""The credential of each harness in the plan: its provider's key, or the tokens in its login file."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from evx.core import registry
from evx.core.errors import EvxError
from evx.core.hookspecs import hookimpl
from evx.plugins.redactors.names import is_secret

if TYPE_CHECKING:
    from evx.core.plan import Plan

_FIELD = re.compile(r'"([^"\\]+)"\s*:\s*"((?:[^"\\]|\\/)+)"')
_TOKEN = re.compile(r"[\w.+/=~-]{32,}")


class Logins:
    renews = True  # An agent may refresh its login during a trial.

    def values(self, plan: Plan | None) -> Iterator[str]:
        for arm in plan.arms if plan else ():
            with contextlib.suppress(EvxError, OSError):  # A run may be read where its agent could not start.
                provider = registry.get("harness", arm.harness).provider(arm)
                yield provider.key or ""
                if provider.login:
                    yield from _tokens(provider.login.file.read_text("utf-8", "replace"))


def _tokens(login: str) -> Iterator[str]:
    for name, escaped in _FIELD.findall(login):
        value = escaped.replace("\\/", "/")
        if is_secret(name) or name in ("access", "refresh") or _TOKEN.fullmatch(value):
            yield value


@hookimpl
def evx_redactor() -> Logins:
    return Logins()
