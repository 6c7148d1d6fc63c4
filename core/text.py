"""Text that came from an agent, a verifier or a user."""

import json
import re

_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def decoded(content: bytes, errors: str = "strict") -> str:
    """UTF-8, 16 or 32, without its byte-order mark."""
    return content.decode(json.detect_encoding(content), errors)


def well_formed(text: str) -> str:
    """Replace lone surrogates, which JSON can spell but UTF-8 cannot hold."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def clip(text: str, limit: int = 2000) -> str:
    """Bound a text, and say how much was left out. The raw streams keep the rest."""
    if len(text) > limit:
        text = f"{text[:limit]} [+{len(text) - limit:,} characters]"
    return well_formed(text)


def one_line(text: str, limit: int = 400) -> str:
    return clip(" ".join(text.split()), limit)


def printable(text: str) -> str:
    """Spell out control characters other than the line feed, so that a terminal shows them and obeys none."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
