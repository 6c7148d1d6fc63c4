"""Carries out a plan, one probe at a time, so that their timings do not disturb each other."""

import contextlib
import os
import re
import shlex
import signal
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import attrs

from evx.core import registry
from evx.core.errors import EvxError
from evx.core.kit.findings import ranked
from evx.core.kit.operations import Interface, Source
from evx.core.kit.programs import located
from evx.core.kit.redaction import Redaction
from evx.core.kit.tokens import METHOD, tokens
from evx.core.kit.urls import is_url, origin, public
from evx.core.process import Command, Runner
from evx.core.record import now
from evx.core.store import sha256_of
from evx.core.text import one_line
from evx.core.trial import Ending
from evx.plugins.audits import sources
from evx.plugins.audits.quality import assess
from evx.plugins.audits.smells import tool_tokens
from evx.plugins.inspection.plan import INVALID, Inspection, Probe
from evx.plugins.inspection.report import Observation, Outcome, Report, Tool, findings

_SCOPE = "These are observations of the declared probes only. They do not show how an agent would do."


def inspect_product(plan: Inspection, path: Path, title: str) -> Report:
    """An interruption ends the collection, and the report says what was not run."""
    prober = _Prober(plan, path)
    planned = [(repeat, probe) for repeat in range(1, plan.repetitions + 1) for probe in plan.probes or [Probe()]]
    observations: list[Observation] = []
    deadline, interrupted = time.monotonic() + plan.limits.total_seconds, False
    try:
        with _interruptible():
            for repeat, probe in planned:
                if (left := deadline - (started := time.monotonic())) <= 0:
                    break
                seen = prober.step(probe, prober.name(probe), min(left, plan.limits.timeout_seconds))
                observations.append(attrs.evolve(seen, repeat=repeat, seconds=round(time.monotonic() - started, 4)))
    except KeyboardInterrupt:
        interrupted = True
    why = "The inspection was interrupted." if interrupted else "The plan's time was up."
    for repeat, probe in planned[len(observations) :]:
        observations.append(Observation(probe=prober.name(probe), repeat=repeat, outcome="not-run", detail=why))
    observed, listing = sum(each.outcome == "observed" for each in observations), prober.listing
    gaps = listing.gaps if listing else ()
    whole = observed == len(planned) and not gaps
    report = Report(
        id=str(uuid.uuid4()),
        name=plan.name,
        title=title,
        kind=plan.kind,
        target=public(prober.url) or shlex.join(plan.argv),
        created_at=now(),
        plan_sha256=sha256_of(path),
        status="interrupted" if interrupted else "complete" if whole else "partial" if observed else "failed",
        planned=len(planned),
        observed=observed,
        observations=tuple(observations),
        tools=tuple(Tool(name=each.path, writes=each.writes, tokens=tool_tokens(each)) for each in listing.operations)
        if listing
        else (),
        findings=ranked([*findings(observations), *(assess(listing).findings if listing else ())]),
        limits=(*gaps, _SCOPE, METHOD),
    )
    return prober.redaction.document(report)


class _Prober:
    def __init__(self, plan: Inspection, path: Path) -> None:
        self.plan, self.url, self.env = plan, sources.expanded(plan.url), sources.variables(plan.env)
        self.headers = dict(sources.header(f"{name}: {value}") for name, value in plan.headers.items())
        self.argv = located(plan.argv, str(path.parent)) if plan.argv else ()
        self.paths = {probe: sources.expanded(probe.path or "") for probe in plan.probes}
        self.step = {"api": self._request, "cli": self._run, "mcp": self._list}[plan.kind]
        self.listing: Interface | None = None
        if plan.url and not (is_url(self.url) and origin(self.url)):
            raise EvxError(INVALID, f"{path}: url is no http or https URL once its variables are filled in.")
        named = re.findall(
            r"\$\{(\w+)\}", " ".join([*plan.headers.values(), *(each.path or "" for each in plan.probes)])
        )
        values = [*sources.variables(named).values(), *self.env.values()]
        self.redaction = Redaction(value for value in values if value != origin(value))

    def name(self, probe: Probe) -> str:
        """As the plan spells it, so that no variable's value is in it."""
        if self.plan.kind == "mcp":
            return "tools/list"
        return f"{probe.method} {probe.path}" if probe.path else shlex.join([*self.plan.argv, *(probe.args or ())])

    def _request(self, probe: Probe, name: str, seconds: float) -> Observation:
        import httpx

        from evx.core.kit import http

        try:
            with http.client(timeout=seconds, max_bytes=self.plan.limits.output_bytes, headers=self.headers) as client:
                reply = client.request(probe.method, self.url.rstrip("/") + self.paths[probe])
        except http.FAILURES as error:
            late, large = isinstance(error, httpx.TimeoutException), isinstance(error, http.TooLarge)
            return self._missed(name, f"It failed: {http.reason(error)}.", late=late, large=large)
        expected = reply.is_success if probe.expect is None else reply.status_code == probe.expect
        return Observation(
            probe=name,
            outcome="observed",
            expected=expected,
            status=reply.status_code,
            bytes=len(reply.content) if probe.method == "GET" else None,
            tokens=tokens(reply.content),
            media=reply.headers.get("Content-Type", "").partition(";")[0].strip().lower() or None,
            failed=reply.is_error,
            detail=self._excerpt(reply.text) if reply.is_error and not expected else "",
        )

    def _run(self, probe: Probe, name: str, seconds: float) -> Observation:
        with tempfile.TemporaryDirectory(prefix="evx-inspect-") as home:
            env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": home, "LANG": "C.UTF-8", **self.env}
            command = Command(argv=(*self.argv, *(probe.args or ())), cwd=home, env=env)
            exit = Runner(folder=Path(home), output_bytes=self.plan.limits.output_bytes).run(command, seconds)
            stdout, stderr = exit.stdout.read(), exit.stderr.read()
        if exit.ending not in (Ending.FINISHED, Ending.CRASHED):
            late, large = exit.ending is Ending.TIMED_OUT, exit.ending is Ending.FLOODED
            return self._missed(name, f"It {exit.reason}.", late=late, large=large)
        expected = exit.code == (probe.expect or 0)
        return Observation(
            probe=name,
            outcome="observed",
            expected=expected,
            status=exit.code,
            bytes=len(stdout + stderr),
            tokens=tokens(stdout + stderr),
            failed=exit.code != 0,
            styled=b"\x1b[" in stdout + stderr,
            detail=self._excerpt((stderr or stdout).decode(errors="replace")) if exit.code and not expected else "",
        )

    def _list(self, probe: Probe, name: str, seconds: float) -> Observation:
        source = Source(
            kind="mcp", location=self.url, argv=self.argv, env=self.env, headers=self.headers, timeout=seconds
        )
        try:
            listing: Interface = registry.get("surface", "mcp").describe(source)
        except EvxError as error:
            return self._missed(name, error.message, late=error.code == "timed_out")
        cost = sum(map(tool_tokens, listing.operations))
        if 4 * cost > self.plan.limits.output_bytes:
            return self._missed(name, "The tool list is over the plan's limit.", large=True)
        self.listing = self.listing or listing
        return Observation(probe=name, outcome="observed", expected=True, tokens=cost)

    def _missed(self, name: str, why: str, *, late: bool = False, large: bool = False) -> Observation:
        outcome: Outcome = "timed-out" if late else "too-large" if large else "unreachable"
        return Observation(probe=name, outcome=outcome, detail=self._excerpt(why))

    def _excerpt(self, text: str) -> str:
        """Redacted before it is cut, since half a secret is no longer recognised."""
        return one_line(self.redaction.text(text), 300)


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
