"""Decides whether the work was done through the trial's own surface."""

import re
from typing import Any

import attrs

from evx.core import registry
from evx.core.hookspecs import hookimpl
from evx.core.judging import Subject, Verifier
from evx.core.kit.replies import gist
from evx.core.plan import Check
from evx.core.surface import Conduct, Use
from evx.core.text import clip
from evx.core.trial import Status, Verdict
from evx.verifiers.conduct import conduct_of, observed, uses_of

MAX_CALLS_KEPT = 200
_REFUSED = re.compile(
    r"(?i)(http\S*|error|status\w*)\W+40[13]\b|unauthori[sz]ed|forbidden|token is required|connection refused"
    r"|failed to connect|command not found|no host part|malformed|bad/illegal format|KeyError"
)


class SurfaceVerifier:
    """Options: `surfaces` (each block of the pack), `product`, `variables`, `graphql` and `creates`.

    Facts: `surface`, `ns`, `baseUrl` and `tools`; `traced` when the harness reports its calls; `handedOff` when evx
    did not start the agent.
    """

    def verify(self, subject: Subject, check: Check) -> Verdict:
        own, conduct = subject.facts["surface"], conduct_of(subject, check.options)
        uses = uses_of(conduct, check.options)
        tools = subject.facts.get("tools", {})
        uses[own] = [attrs.evolve(use, writes=tools.get(use.operation, use.writes)) for use in uses[own]]
        status, reason, evidence = _decided(subject, conduct, uses, check.options)
        calls = [
            {
                "surface": name,
                "operation": clip(use.operation, 500),
                "failed": use.failed,
                "error": clip(gist((use.failed and use.event and use.event.output) or ""), 500),
            }
            for name, found in uses.items()
            for use in found[:MAX_CALLS_KEPT]
            if name == own or use.writes
        ]
        metrics: dict[str, Any] = {"evidence": evidence, "calls": calls, "answer": clip(subject.trace.answer, 500)}
        metrics["toolCalls"] = sum(bool(event.tool) for event in conduct.events) if observed(subject) else None
        metrics["events"] = len(subject.trace.events)
        return Verdict(status, reason=clip(reason, 500), metrics=metrics)


def _decided(
    subject: Subject, conduct: Conduct, uses: dict[str, list[Use]], options: dict[str, Any]
) -> tuple[Status, str, str]:
    own = subject.facts["surface"]
    source = "observed" if observed(subject) or conduct.log else "self-report" if conduct.actions else "none"
    if fault := getattr(registry.get("surface", own), "fault", lambda *_: None)(conduct, options["surfaces"][own]):
        return Status.ERRORED, f"The trial is not scored: {fault}.", source
    strays = [(name, use) for name, found in uses.items() if name != own for use in found if use.writes]
    for name, use in strays:
        if sum(other.event is use.event for _, other in strays) > 1 or not _came_to_nothing(use, subject.facts["ns"]):
            return Status.FAILED, f"The agent left the {own} surface for {name}: {use.operation}", source
    must_write = options["creates"] and bool(subject.facts.get("tools"))
    if any(not use.explores and (use.writes or not must_write) for use in uses[own]):
        return Status.PASSED, f"The agent used the {own} surface.", source
    if not observed(subject) and (subject.facts.get("handedOff") or own == "api"):
        return Status.PASSED, "evx did not see how the agent worked.", source
    unseen = any(action.code == "" for action in conduct.actions)
    if unseen and own == "api":
        return Status.PASSED, "The agent ran a script of its own, and had no other surface.", source
    if unseen and own == "sdk":
        return Status.ERRORED, "The agent ran a script that was not kept, so its surface is not known.", source
    return (
        Status.FAILED,
        f"The agent {'changed nothing through' if uses[own] else 'never used'} the {own} surface.",
        source,
    )


def _came_to_nothing(use: Use, ns: str) -> bool:
    """A try at another surface that was turned away solved nothing."""
    output = (use.event and use.event.output) or ""
    return bool(_REFUSED.search(output)) and not re.search(rf'"[^"/\n]*{re.escape(ns)}[^"/\n]*"', output)


@hookimpl
def evx_verifier() -> Verifier:
    return SurfaceVerifier()
