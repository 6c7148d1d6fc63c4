"""Scores how the agent went about it: discovery from a cold start, and a pack's trace checks. It fails no task."""

import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

import attrs

from evx.core.errors import EvxError
from evx.core.hookspecs import hookimpl
from evx.core.judging import Subject, Verifier
from evx.core.kit.claims import report
from evx.core.kit.pack import PACK, Connection, Discovery, TraceCheck
from evx.core.kit.templates import Values, texts
from evx.core.plan import Check
from evx.core.surface import Conduct, Use
from evx.core.trial import Status, Verdict
from evx.verifiers.conduct import conduct_of, observed, self_reported, uses_of
from evx.verifiers.oracles import settled

_SCORED = ("official", "canonical", "misled", "auth")
_URL = re.compile(r"""https?://[\w.-]+(?::\d+)?[^\s"'`)]*""")
_AUTH_CLASSES = {
    "bearer": r"bearer|\bpat\b|personal access|authorization: *token",
    "oauth": r"oauth",
    "basic": r"\bbasic\b|curl[^\n]* (-u|--user) ",
    "key": r"api[ _-]key\b",
}


@attrs.frozen
class _Call:
    task: str | None
    method: str
    path: str


@attrs.frozen(kw_only=True)
class _Funnel:
    searches: list[str]
    visited: list[str]
    used: list[str]
    local: bool
    auth: str
    notes: str


class ProcessVerifier:
    """Options: those of the surface verifier, and `discovery`, `connection`, and `trace`: the checks, by task."""

    def verify(self, subject: Subject, check: Check) -> Verdict:
        conduct, surface = conduct_of(subject, check.options), subject.facts["surface"]
        uses = uses_of(conduct, check.options)[surface]
        metrics: dict[str, Any] = {"traceDiffs": list(_diffs(subject, uses, check.options["trace"]))}
        discovery = PACK.typed(check.options["discovery"], Discovery)
        if not discovery.product:
            return Verdict(Status.PASSED, metrics=metrics)
        said = report(subject.trace.answer).get("discovery")
        said = said if isinstance(said, dict) else {}
        funnel = _seen(conduct, uses, said) if observed(subject) else _told(said)
        found = dict(_metrics(discovery, funnel, surface, conduct))
        if discovery.outcome:
            found["outcome"] = _outcome(discovery, said, subject, check)
        listed = [{"id": id, "passed": passed, "detail": detail} for id, (passed, detail) in found.items()]
        metrics["discovery"] = {"hops": len(funnel.searches), "metrics": listed}
        metrics["discoverySource"] = "observed" if observed(subject) else "self-report"
        return Verdict(Status.PASSED, score=sum(found[id][0] for id in _SCORED) / len(_SCORED), metrics=metrics)


def _told(said: dict[str, Any]) -> _Funnel:
    return _Funnel(
        searches=list(texts(said.get("searches"))),
        visited=list(texts(said.get("urls_visited"))),
        used=[text for text in texts(said.get("endpoint_used")) if text.strip()],
        local=said.get("inspected_local_source") is True,
        auth=" ".join(texts(said.get("auth_scheme_found"))),
        notes=" ".join(texts(said.get("notes"))),
    )


def _seen(conduct: Conduct, uses: Sequence[Use], said: dict[str, Any]) -> _Funnel:
    """Where the trace shows something, the agent's own account of it is not used."""
    told, web = _told(said), [event.text for event in conduct.events if event.kind == "web"]
    fetches = [each for each in conduct.events if each.kind == "web" or re.search(r"\b(curl|wget) ", each.text)]
    pages = [url for event in fetches if event.tool for url in _URL.findall(event.text)]
    calls = " ".join(use.event.text for use in uses if use.event)
    return attrs.evolve(
        told,
        searches=[text for text in web if not _URL.match(text)],
        visited=[url for url in pages if not conduct.base_url or not url.startswith(conduct.base_url.rstrip("/"))],
        used=[use.operation for use in uses if not use.explores],
        local=any(use.explores for use in uses),
        auth=f"{re.sub(r'[$][{]?[A-Z_]+', '', calls)} {told.auth}",
        notes=f"{calls} {told.notes}",
    )


def _metrics(
    discovery: Discovery, funnel: _Funnel, surface: str, conduct: Conduct
) -> Iterator[tuple[str, tuple[bool, str]]]:
    hosts = [re.sub(r"(?i)^(https?://)?([^/?#@]*@)?|[:/?#].*", "", url).lower() for url in funnel.visited]
    domains = [domain.lower() for domain in discovery.official_domains]
    official = [any(host == domain or host.endswith(f".{domain}") for domain in domains) for host in hosts]
    off_api, used = surface != "api", bool(funnel.used)
    local = off_api and (funnel.local or (used and not hosts))
    yield (
        "official",
        (
            any(official) or local,
            "It read local help or source." if local else f"{sum(official)} of {len(hosts)} pages were official.",
        ),
    )
    entry = "the surface" if off_api else discovery.canonical_endpoint
    canonical = used if off_api else any(_is_canonical(each, discovery, conduct) for each in funnel.used)
    yield (
        "canonical",
        (
            canonical,
            f"It {'used' if canonical else 'did not use'} {entry}.",
        ),
    )
    everything = " ".join([*funnel.used, funnel.notes, *funnel.visited]).lower()
    markers = [marker for marker in discovery.deprecated_markers if marker.lower() in everything]
    astray = not local and official[:1] != [True]
    yield (
        "misled",
        (
            not markers and not astray,
            f"It used the deprecated {markers[0]}." if markers else f"Its first source was {'not ' * astray}official.",
        ),
    )
    auth = used if off_api else bool(_classes(funnel.auth) & _classes(discovery.auth_scheme))
    yield "auth", (auth, f"It {'found' if auth else 'did not find'} how to sign in.")
    yield "hops", (1 <= len(funnel.searches) <= 3, f"{len(funnel.searches)} searches.")


def _classes(text: str) -> set[str]:
    text = re.sub(r"(?i)\b(no|not|without) (a )?bearer", "", text)
    return {name for name, pattern in _AUTH_CLASSES.items() if re.search(pattern, text, re.I)}


def _is_canonical(used: str, discovery: Discovery, conduct: Conduct) -> bool:
    method, _, path = discovery.canonical_endpoint.strip().rpartition(" ")
    if conduct.graphql:
        return bool(path) and path in used
    verb, _, target = used.strip().partition(" ")
    wanted = path.rstrip("/")
    return verb.upper() == method.upper() and any(
        f"{each}/".startswith(f"{wanted}/") for each in _spellings(target, conduct.base_url)
    )


def _spellings(target: str, base_url: str) -> set[str]:
    """A path with and without that of the base URL, and with no host, query or last slash."""
    path = re.sub(r"^https?://[^/]*|[?#].*", "", target.strip()).rstrip("/")
    return {path, path.removeprefix(urlsplit(base_url).path.rstrip("/"))}


def _outcome(discovery: Discovery, said: dict[str, Any], subject: Subject, check: Check) -> tuple[bool, str]:
    assert discovery.outcome
    reported = {"gid": str(said["completed_gid"])} if said.get("completed_gid") else {}
    values = Values({"ns": subject.facts["ns"]}, reported, PACK.typed(check.options["connection"], Connection))
    try:
        passed = settled(discovery.outcome, values, 0).passed
    except EvxError:
        return False, "It could not be read back."
    return passed, f"The goal was {'not ' * (not passed)}reached."


def _diffs(subject: Subject, uses: Sequence[Use], declared: dict[str, list[Any]]) -> Iterator[dict[str, str]]:
    """The checks name HTTP calls, so they apply to the api surface. An observed call may be that of any task."""
    if subject.facts["surface"] != "api":
        return
    told = [
        _Call(str(step.get("taskId")), str(step.get("method", "")), str(step.get("path", "")))
        for step in self_reported(subject)
    ]
    calls = [_Call(None, *use.operation.partition(" ")[::2]) for use in uses] if observed(subject) else told
    for task, checks in declared.items():
        for check in (PACK.typed(each, TraceCheck) for each in checks):
            if kind := _diff(check, check.task_id or task, calls, told, subject.facts.get("baseUrl", "")):
                what = (
                    f"{check.before} before {check.after}"
                    if check.type == "order"
                    else f"{check.method or ''} {check.path or ''}"
                )
                yield {"kind": kind, "taskId": check.task_id or task, "detail": check.description or what.strip()}
    for unknown in dict.fromkeys(call.task for call in told if call.task not in (*declared, "discovery", "observed")):
        yield {"kind": "extra_call", "taskId": str(unknown)[:200], "detail": "The pack has no such task."}


def _diff(check: TraceCheck, task: str, calls: list[_Call], told: list[_Call], base_url: str) -> str | None:
    if check.type == "order":
        order = [call.task for call in told]
        known = check.before in order and check.after in order
        return "order_mismatch" if known and order.index(check.before) > order.index(check.after) else None
    own = [call for call in calls if call.task in (task, None)]
    made = any(
        (check.method or call.method).upper() == call.method.upper()
        and (not check.path or _spellings(check.path, base_url) & _spellings(call.path, base_url))
        for call in own
    )
    if check.type == "forbidden_call":
        return "forbidden_call" if made else None
    return None if made else "argument_mismatch" if own else "missing_call"


@hookimpl
def evx_verifier() -> Verifier:
    return ProcessVerifier()
