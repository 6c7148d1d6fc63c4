"""Finds tokens such as `acme_` and 32 hex digits. For secrets with no look, add `values(plan)`."""

import re
from collections.abc import Iterator

from evx.core import Span, hookimpl

_TOKEN = re.compile(rb"acme_[0-9a-f]{32}")  # Bound every repeat: the text is an agent's, and may be anything.


class MyPluginRedactor:
    def find(self, data: bytes) -> Iterator[Span]:
        for found in _TOKEN.finditer(data):
            yield Span(found.start(), found.end(), "myplugin")


@hookimpl
def evx_redactor() -> MyPluginRedactor:
    return MyPluginRedactor()
