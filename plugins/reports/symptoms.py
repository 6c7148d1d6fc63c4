"""What went wrong in one trial, by rules that know no product."""

import collections
import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evx.core.kit.replies import gist
from evx.core.kit.report import Call, Phrase, Row, phrase
from evx.core.text import clip, one_line
from evx.core.trace import Event, Trace
from evx.plugins.reports.detail import went_wrong

_HTTP = re.compile(r"(GET|POST|PUT|PATCH|DELETE) (/\S*)")
_URL_PATH = re.compile(r"""(?:https?://[^/\s"']+|\$\{?\w+\}?)(/[^\s"'?#]*)""")
_VARYING = re.compile(r"[0-9a-f]{8,}(-[0-9a-f]{4,})*|\d+")
# In order: the first that matches an error reply names it.
_SIGNS = {
    "approval": r"user (cancel+ed|rejected|denied)|(needs|requires?) approval|haven't granted|approval (is )?required",
    "missing-tool": r"(unknown|no such) tool|tool \S+ not found|command not found|: \d+: \S+: not found"
    r"|no module named",
    "invented-flag": r"(unknown|unrecogni[sz]ed|no such) (shorthand )?(flag|option|(sub)?command|argument)"
    r"|invalid (option|choice)"
    r"|provided but not defined|unexpected (keyword )?argument|no help topic|has no attribute|is not a function"
    r"|cannot query field|cannot import name",
    "limit": r"payment required|upgrade (your|to)|quota|rate.?limit|too many requests"
    r"|(http\S*|status\w*)\W+(402|429)\b",
    "auth": r"(http\S*|status\w*|error|code)\W+40[13]\b|unauthori[sz]ed|forbidden|unauthenticated|bad credentials"
    r"|(token|api.?key|authentication|credentials?) (is |are )?(required|missing|invalid|expired|failed)"
    r"|(invalid|missing|no) (access |auth\w* )?(token|api.?key|credentials)|not (logged|signed) in|requires auth",
    "invented-endpoint": r"404 page not found|cannot (get|post|put|patch|delete) /|no route|method not allowed"
    r"|unrecogni[sz]ed request url|(route|endpoint) not found|invalid_request_url",
}
_WORDING = {
    "approval": (
        Phrase("Calls of {operation} were not approved"),
        Phrase("Let the tool run unattended, and mark tools that only read as read-only."),
    ),
    "missing-tool": (
        Phrase("Agents reached for {operation}, which is not there"),
        Phrase("Provide it, or say near the top of the docs what to use in its place."),
    ),
    "invented-flag": (
        Phrase("Agents guessed a name that {operation} does not have"),
        Phrase("Accept the guess as an alias, or name the right spelling in the error and in the help."),
    ),
    "limit": (
        Phrase("A plan or rate limit stopped agents"),
        Phrase("Say in the reply which limit applies and what to do. Give the sandbox account room for the tasks."),
    ),
    "auth": (
        Phrase("Agents could not sign in"),
        Phrase("Show the exact credential and header in the first example, and repeat them in the refusal."),
    ),
    "invented-endpoint": (
        Phrase("Agents called {operation}, which does not exist"),
        Phrase("Serve that path too, or answer it with the nearest real endpoint and a link to the reference."),
    ),
    "error-reply": (
        Phrase("{operation} fails as agents call it"),
        Phrase("Make this call work as written, its defaults included, or make the error say what to send."),
    ),
}


class Symptom(NamedTuple):
    rule: str
    key: tuple[str, ...]  # Symptoms of one rule and key make one piece of advice.
    target: Phrase
    evidence: Phrase
    fix: Phrase
    operation: str = ""  # Its id, where the product describes it.
    error: str = ""


class Catalogue:
    """The operations that a product describes."""

    def __init__(self, ids: Sequence[str], *, whole: bool) -> None:
        self.whole = whole  # It has every endpoint, so a call that matches none was invented.
        self._named = {id.partition(" ")[2]: id for id in ids if not _HTTP.fullmatch(id)}
        self._paths: dict[str, list[tuple[list[str], str]]] = collections.defaultdict(list)
        for id in ids:
            if found := _HTTP.fullmatch(id):
                self._paths[found[1]].append((found[2].strip("/").split("/"), id))
        self.match = functools.lru_cache(4096)(self._match)

    def _match(self, operation: str) -> str | None:
        """A call's path may start with that of the base URL. The longest, most literal template wins."""
        if not (found := _HTTP.fullmatch(operation)):
            words = operation.split()
            names = (operation, " ".join(words[1:]), *words[-1:] * (words[:1] in (["mutation"], ["query"])))
            return next((self._named[name] for name in names if name in self._named), None)
        parts = found[2].strip("/").split("/")
        fitting = [
            (len(template), sum("{" not in part for part in template), id)
            for template, id in self._paths[found[1]]
            if len(template) <= len(parts)
            and all("{" in want or want == got for want, got in zip(template[::-1], parts[::-1], strict=False))
            and any("{" not in part for part in template)
        ]
        return max(fitting)[2] if fitting else None


def calls_in(trace: Trace) -> Iterator[Call]:
    for event in trace.events:
        if event.source == "agent" and event.tool:
            failed = went_wrong(event)
            yield Call(operation=_operation(event), failed=failed, error=gist(event.output or "") if failed else "")


def likeness(operation: str, error: str, namespace: str) -> tuple[str, str, str]:
    """A failed call's operation and error as any trial would have them, and what errors of one cause share."""
    error = clip(general(error, namespace), 500)
    return re.sub(r"(?<=/)\d+(?=/|$)", "{id}", general(operation, namespace)), error, _VARYING.sub("#", error)


def of_call(call: Call, row: Row, catalogue: Catalogue) -> Symptom:
    operation, error, alike = likeness(call.operation, call.error, row.namespace)
    operation = (known := catalogue.match(call.operation)) or operation
    rule = next((name for name, sign in _SIGNS.items() if re.search(sign, error, re.I)), "error-reply")
    if rule == "invented-endpoint" and known:
        rule = "error-reply"
    elif rule == "error-reply" and catalogue.whole and not known and _HTTP.fullmatch(call.operation):
        rule = "error-reply" if "$" in call.operation or "{" in call.operation else "invented-endpoint"
    target, fix = _WORDING[rule]
    shared = rule in ("auth", "limit")
    key = (row.column,) if shared else (operation, alike)
    evidence = phrase("{operation} answered: {error}", operation=operation, error=error) if shared else Phrase(error)
    named = phrase(target.text, operation=clip(operation, 200))
    evidence = evidence if error else Phrase("It failed and printed nothing.")
    return Symptom(rule, key, named, evidence, fix, known or "", " ".join(error.split()))


def of_discovery(row: Row) -> Iterator[Symptom]:
    if row.funnel.get("official") is False:
        yield Symptom(
            "docs-not-reached",
            (row.column,),
            Phrase("Agents never reached the official docs"),
            Phrase("These trials failed without opening a page of the product's own."),
            Phrase("Publish llms.txt, keep the docs readable without JavaScript, and link to them from error replies."),
        )
    elif row.funnel.get("canonical") is False:
        yield Symptom(
            "call-not-found",
            (row.column,),
            Phrase("Agents read the docs and did not find the right call"),
            Phrase("These trials reached the official docs, and never made the call that the pack names."),
            Phrase("Put a complete example of that call on the first page that agents land on."),
        )


def no_action(row: Row, trace: Trace | None) -> Symptom:
    said = one_line(general(trace.answer if trace else "", row.namespace), 300)
    return Symptom(
        "no-action",
        (row.column,),
        Phrase("Agents stopped without using the product"),
        phrase("No call was made. One of them said: {said}", said=said) if said else Phrase("No call was made."),
        Phrase("Make the first step plain: what to call, and with which credential."),
    )


def wrong_outcome(row: Row) -> Symptom:
    return Symptom(
        "wrong-outcome",
        (row.task,),
        phrase('Agents failed the task "{task}"', task=row.task),
        Phrase(clip(general(row.reason, row.namespace), 500)),
        Phrase("Read where a failed transcript goes astray, and give a worked example of that step."),
    )


def unmeasured(row: Row, resumable: bool) -> Symptom:
    reason = clip(general(row.reason, row.namespace), 500)
    return Symptom(
        "unmeasured",
        (_VARYING.sub("#", reason)[:120],),
        Phrase("Trials could not be measured"),
        Phrase(reason),
        Phrase("This is no fault of the agent. Mend the cause, then use evx resume --retry-errored or evx regrade.")
        if resumable
        else Phrase("This is no fault of the agent. Mend the cause, then run them again."),
    )


def general(text: str, namespace: str) -> str:
    """Without what differs in every trial: its namespace and its workspace's path."""
    text = (
        re.sub(r"[\w./-]{0,100}/evx-[0-9a-f]{12}-[\w./-]{1,100}/workspace\b", ".", text)
        if "/workspace" in text
        else text
    )
    return text.replace(namespace, "{ns}") if namespace else text


def _operation(event: Event) -> str:
    if event.kind != "command":
        return (event.tool or "").rpartition("__")[2]
    text = re.sub(r"^(\s*(cd \S+ &&|\w+=\S*) )+", "", event.text[:4000])
    if re.search(r"\bcurl\b", text) and (path := _URL_PATH.search(text)):
        method = re.search(r"(?:-[a-zA-Z]*X ?|--request[ =])([A-Z]+)", text)
        return f"{method[1] if method else 'POST' if re.search(' (-d|--data|--json)', text) else 'GET'} {path[1]}"
    words = re.match(r"\s*(?:\S*/)?(\S*(?: [a-z][a-z_-]*(?=\s|$)){0,2})", text)
    return words[1] if words else ""
