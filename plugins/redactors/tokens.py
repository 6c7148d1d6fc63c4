"""Tokens that their vendor's prefix gives away."""

import functools
import re
from collections.abc import Iterator

from evx.core.hookspecs import hookimpl
from evx.core.redaction import Span, linear

_BODY = "[A-Za-z0-9_-]"
_ALNUM = "[A-Za-z0-9]"
# Distinct enough to count even in the middle of a word.
_SHAPES = {
    "anthropic-key": f"sk-ant-{_BODY}{{16}}",
    "openai-key": f"sk-(?:proj|svcacct|admin)-{_BODY}{{20}}|sk-{_ALNUM}{{32}}",
    "openrouter-key": f"sk-or-v1-{_ALNUM}{{20}}",
    "github-token": f"gh[pousr]_{_ALNUM}{{20}}|github_pat_{_BODY}{{20}}",
    "gitlab-token": f"gl(?:pat|ptt|dt|rt|cbt|oas)-{_BODY}{{20}}",
    "slack-token": f"(?:xox[abeprs]|xapp)-[0-9]{_BODY}{{9}}",
    "webhook": rf"hooks\.slack\.com\\*/services(?:\\*/{_ALNUM}+){{3}}|api\\*/webhooks\\*/[0-9]+\\*/{_BODY}{{40}}",
    "stripe-key": f"[sr]k_(?:live|test)_{_ALNUM}{{16}}|whsec_{_ALNUM}{{24}}",
    "google-key": rf"AIza{_BODY}{{35}}|GOCSPX-{_BODY}{{24}}|ya29\.[A-Za-z0-9_.-]{{30,}}",
    "aws-key": "A[KS]IA[A-Z0-9]{16}",
    "npm-token": f"npm_{_ALNUM}{{36}}",
    "pypi-token": f"pypi-AgE{_BODY}{{30}}",
    "hugging-face-token": f"hf_{_ALNUM}{{30}}",
    "sendgrid-key": rf"SG\.{_BODY}{{20,24}}\.{_BODY}{{30}}",
    "jwt": rf"eyJ{_BODY}{{8,}}\.eyJ{_BODY}{{4,}}\.",
    "vendor-token": (
        f"(?:gsk_|xai-|pplx-|r8_|e2b_|vc[kpiar]_|lin_api_|ntn_|sbp_|dop_v1_|shp(?:at|ss|ca|pa)_|glsa_|dapi){_ALNUM}{{32}}"
        rf"|(?:dckr_pat_|sb_secret_|sntry[su]_|tskey-[a-z]+-|ATATT3|hvs\.|AGE-SECRET-KEY-1|PMAK-){_BODY}{{24}}"
    ),
}
_AFTER_WORD = rf"(?:\b|\\[nrt])sk-{_BODY}{{20}}"  # Without the border, it would be in every "task-" and "disk-".
# Each shape takes the rest of its word, so no search goes over the same bytes twice.
_ANY = f"(?:{'|'.join([*_SHAPES.values(), _AFTER_WORD])}){_BODY}*"


class Tokens:
    def find(self, data: bytes) -> Iterator[Span]:
        for found in linear(_ANY).finditer(data):
            start, end = found.span()
            token = data[start:end]
            if (shape := _which().match(token)) and shape.lastindex:
                yield Span(start, end, list(_SHAPES)[shape.lastindex - 1])
            elif not token.replace(b"-", b"").isalpha() or not token.islower():  # Not words, as in a CSS class.
                yield Span(start + token.index(b"sk-"), end, "openai-key")


@functools.cache
def _which() -> re.Pattern[bytes]:
    return re.compile("|".join(f"({shape})" for shape in _SHAPES.values()).encode())


@hookimpl
def evx_redactor() -> Tokens:
    return Tokens()
