"""What the name of a variable or field says about its value."""

import functools
import re

_WORD = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET = re.compile(
    r"\w*(?:token|secret|password|passwd|passphrase|passcode|credential|apikey|accesskey|secretkey|privatekey)"
    "|keys?|pass|pwd|pw|pat|auth|authorization|cookies?|jwt|bearer|dsn|creds|secrets|credentials|passwords"
)
# These say that the value is about a secret, or is a setting, when they come last.
_SETTING = re.compile(
    "files?|path|dirs?|directory|folder|home|root|sock|socket|url|uri|endpoint|host|hostname|port|domain|proxy|region"
    "|name|names|user|username|id|ids|arn|env|environment|var|mode|type|kind|method|provider|backend|store|helper"
    "|source|header|prefix|scopes?|scheme|format|algorithm|version|level|model|profile|policy|command|cmd|options|opts"
    "|limit|max|min|count|size|length|budget|usage|ttl|timeout|expiry|expires|lifetime|interval|seconds|ms|days"
    "|retries|threads|workers|seed|enabled?|disabled?|required|parallelism|threshold|window|debug|verbose|color"
    "|tokens|lang|language|locale|term|shell|tz|editor|tmpdir|pythonpath|ci"
)
_FLAG = re.compile("use|enable|disable|skip|no|allow|require|has|is|show|max|min|num|lc")
# These make the next word harmless.
_HARMLESS = re.compile(
    "page|next|prev|continuation|pagination|sync|cursor|bos|eos|pad|unk|stop|per|first|public|publishable|cache"
    "|idempotency|primary|foreign|partition|sort"
)
_TOKENS = re.compile("api|access|auth|bearer|refresh|secret")


@functools.lru_cache(4096)
def is_secret(name: str) -> bool:
    words = _words(name)
    if words[-1:] == ["tokens"]:
        return len(words) > 1 and bool(_TOKENS.fullmatch(words[-2])) and not _FLAG.fullmatch(words[0])
    pairs = zip(["", *words], words, strict=False)
    named = any(_SECRET.fullmatch(word) and not _HARMLESS.fullmatch(before) for before, word in pairs)
    return named and not is_setting(name)


@functools.lru_cache(4096)
def is_setting(name: str) -> bool:
    words = _words(name)
    return name == "PWD" or bool(words and (_SETTING.fullmatch(words[-1]) or _FLAG.fullmatch(words[0])))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
