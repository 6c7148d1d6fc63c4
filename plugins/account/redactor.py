"""Tells the redactors the tokens of evx's own logins."""

import contextlib
import json
from collections.abc import Iterator

from evx.core.errors import EvxError
from evx.core.hookspecs import hookimpl
from evx.core.plan import Plan
from evx.plugins.account import logins


class AccountTokens:
    def values(self, plan: Plan | None) -> Iterator[str]:
        """Of every origin, and also from a file that evx would refuse to sign in with."""
        yield logins.environment_token()
        with contextlib.suppress(EvxError, OSError):
            for path in logins.files():
                with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                    yield str(json.loads(path.read_bytes())["token"])


@hookimpl
def evx_redactor() -> AccountTokens:
    return AccountTokens()
