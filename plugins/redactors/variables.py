"""The values of variables that are named like secrets, or that the plan names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import unquote

from evx.core.hookspecs import hookimpl
from evx.plugins.redactors.names import is_secret, is_setting

if TYPE_CHECKING:
    from evx.core.plan import Plan

_FLAG = re.compile(r"(?is).{0,3}|true|false|none|null|auto|always|never")
_PLAIN_URL = re.compile(r"\w+://[^/@?#]+[^@?#]{0,16}")
_URL_PASSWORD = re.compile(r"://[^/:@]*:([^/]{6,})@")
_OPAQUE = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])[A-Za-z0-9+=_]{20,}")


class Variables:
    def values(self, plan: Plan | None) -> Iterator[str]:
        arms = plan.arms if plan else ()
        declared = {*(plan.secrets if plan else ()), *(arm.api_key_env for arm in arms)}
        passed = {name for arm in arms for name in arm.env}
        for name in os.environ:
            if name in declared or is_secret(name):
                yield os.environ[name]
            elif name in passed:
                value = os.environ[name]
                if not _is_ordinary(name, value.strip()):
                    yield value
                yield from (unquote(word) for word in _URL_PASSWORD.findall(value) if not word.isalpha())


def _is_ordinary(name: str, value: str) -> bool:
    """A plan also passes on flags, folders and addresses. To mask those would leave little of a trace."""
    if _FLAG.fullmatch(value) or _PLAIN_URL.fullmatch(value):
        return True
    if value.startswith("/") and any(map(os.path.exists, value.split(os.pathsep))):
        return True
    return is_setting(name) and "://" not in value and not _OPAQUE.fullmatch(value)


@hookimpl
def evx_redactor() -> Variables:
    return Variables()
