"""Which of an API's ways to authenticate a pack uses."""

import re

from evx.core.kit.operations import Interface, Scheme
from evx.core.kit.shapes import words
from evx.plugins.packs.authoring.resources import Data

_PREFIX = re.compile(
    r"""(?:prepend|prefix)\w*(?: \w+){0,4} ["'`](\w+) ?["'`:]|\b(Bearer|Token|Bot|ApiKey|Key) +[<{\[$]|\b(Bearer)\b""",
    re.I,
)


def access(interface: Interface) -> tuple[Data, str]:
    """The pack's `auth` without its variables, and what the user should check about it."""
    usable = [each for each in interface.schemes if each.place == "header" and _rank(each) < 5]
    if not (scheme := min(usable, key=_rank, default=None)):
        if interface.schemes:
            return {
                "type": "bearer"
            }, "The API declares only credentials that a pack cannot send. A bearer token is assumed."
        refuses = any(reply.status in ("401", "403") for each in interface.operations for reply in each.responses)
        if refuses or interface.kind == "graphql":
            return {"type": "bearer"}, "The description does not say how to authenticate. A bearer token is assumed."
        return {"type": "none"}, "The description names no credential, so none is sent."
    if scheme.type != "api-key":
        basic = scheme.type == "basic"
        return {"type": "basic" if basic else "bearer"}, "The credential's variable holds user:password." * basic
    if scheme.key.lower() != "authorization":
        return {"type": "api-key", "header": scheme.key}, ""
    said = _PREFIX.search(scheme.description)
    if prefix := said[said.lastindex or 0] if said else "Bearer" * ("bearer" in words(scheme.name)):
        return {"type": "api-key", "header": scheme.key, "prefix": prefix}, ""
    return {
        "type": "api-key",
        "header": scheme.key,
    }, "The key is sent bare. If a word must come before it, set auth.prefix."


def _rank(scheme: Scheme) -> int:
    """A token is the easiest to give an agent. A header that is named for no credential is for something else."""
    if scheme.type == "api-key":
        named = set(words(scheme.key)) & {"key", "apikey", "token", "auth", "secret"}
        return 1 if scheme.key.lower() == "authorization" else 2 if named else 4
    return {"bearer": 0, "oauth": 3, "basic": 3}.get(scheme.type, 5)
