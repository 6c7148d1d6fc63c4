"""Telling from a call's output whether it was turned down, and what it was told."""

import re

from evx.core.kit import foreign

_EXIT_NOTE = re.compile(r"(?i)(exit code|command exited with code) \d+")
_STATUS = re.compile(r"(?m)^HTTP/[\d.]+ [45]\d\d|\A\s*[45]\d\d:? (?i:page |not |method |bad |unauth|forbid|internal)")
_COMPLAINT = re.compile(
    r"(?i)\b(not|no|cannot|invalid|required|missing|bad|unknown|unauthori[sz]ed|forbidden|denied)\b"
)
_LONGEST_ERROR = 4000


def gist(output: str) -> str:
    """What a failed call said: the end of a traceback, or else from the first line that names an error."""
    lines = [line.strip() for line in output.splitlines() if line.strip() and not _EXIT_NOTE.fullmatch(line.strip())]
    named = [index for index, line in enumerate(lines) if re.search("(?i)error|exception", line)] or [len(lines) - 1]
    if "Traceback" in output:
        return " ".join(lines[named[-1] :][:1])
    if lines[:1] == ["{"] and len(output) <= _LONGEST_ERROR:
        return " ".join(lines)
    status = [line for line in lines[: named[0]] if _STATUS.match(line)][-1:]
    return " ".join([*status, *lines[named[0] :][:3]])


def is_refusal(output: str) -> bool:
    """Whether it is an HTTP error reply. Clients such as curl print one and exit 0."""
    if _STATUS.search(output):
        return True
    try:
        body = foreign.loads(output) if len(output) <= _LONGEST_ERROR else None
    except ValueError:
        return False
    if not isinstance(body, dict) or "id" in body:
        return False
    said = body.get("message") or body.get("detail")
    explained = bool(said) and (bool(_COMPLAINT.search(str(said))) or bool({"url", "documentation_url"} & set(body)))
    return bool(body.get("error") or body.get("errors")) or explained
