"""Decides a task by the product's live state."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import attrs

from evx.core.errors import EvxError
from evx.core.hookspecs import hookimpl
from evx.core.judging import Subject, Verifier, overall
from evx.core.kit import anchors, resources
from evx.core.kit.claims import claims
from evx.core.kit.driver import on_driver
from evx.core.kit.fields import carries, created, select
from evx.core.kit.pack import PACK, Connection, Oracle, PackTask
from evx.core.kit.product import Unmeasured
from evx.core.kit.templates import Values
from evx.core.plan import Check
from evx.core.trial import Status, Verdict
from evx.verifiers.oracles import Reading, settled

_OFFLINE_TYPES = ("exists", "equals", "contains", "na")


class ReadBackVerifier:
    """Options: `connection` and `task`, as in a pack.

    Facts: `scopes` gives each task's own placeholders, `since` is when the trial began, and `cleared` names a file
    that exists once its resources are deleted. With `once`, nothing is waited for.
    """

    def verify(self, subject: Subject, check: Check) -> Verdict:
        return _read_back(attrs.evolve(subject, site=None), check)


@on_driver
def _read_back(subject: Subject, check: Check) -> Verdict:
    """One process asks the product, so its rate limit holds for the whole run, and one clock tells what is new."""
    task = PACK.typed(check.options["task"], PackTask)
    own = subject.facts["scopes"][task.id]
    if flaw := _flaw(task):
        return Verdict(Status.ERRORED, reason=f"The task cannot be verified: {flaw}.")
    if os.path.exists(subject.facts.get("cleared", "")):
        return Verdict(Status.ERRORED, reason=f"{own['ns']} has been reset, so there is nothing left to read back.")
    values = Values(own, {}, PACK.typed(check.options["connection"], Connection))
    start = float("-inf") if subject.facts.get("once") else time.monotonic()
    tried = []
    for reported in claims(task, subject.trace, own["ns"]):
        verdicts = _Inspection(task, attrs.evolve(values, reported=reported), start, subject.facts["since"]).run()
        tried.append(_concluded(verdicts, _ids(task, reported)))
        if tried[-1].status is Status.PASSED or tried[0].status is Status.ERRORED:
            return tried[-1]
    return next((each for each in tried if each.status is Status.ERRORED), tried[0])


@attrs.frozen
class _Inspection:
    """One set of reported ids against all of a task's oracles."""

    task: PackTask
    values: Values
    start: float
    since: float

    def run(self) -> list[Verdict]:
        oracles = [oracle for oracle in self.task.oracles if not oracle.unsupported]
        if len(oracles) == 1 or any(oracle.capture for oracle in oracles):
            found, values = [], self.values
            for oracle in oracles:
                found.append(self._one(oracle, values))
                if oracle.capture and found[-1][0].status is not Status.PASSED:
                    break  # Later oracles would lack its captures.
                values = values.plus({name: select(found[-1][1], key)[0] for name, key in oracle.capture.items()})
        else:
            with ThreadPoolExecutor(self.values.connection.rate_limit.concurrency) as pool:
                found = list(pool.map(lambda oracle: self._one(oracle, self.values), oracles))
        verdicts = [verdict for verdict, _ in found]
        if overall(verdicts).status is Status.PASSED and anchors.creates(self.task):
            for name in sorted(anchors.loose_names(self.task)):
                seen = [
                    data for oracle, (_, data) in zip(oracles, found, strict=True) if name in anchors.read_names(oracle)
                ]
                verdicts.append(self._freshness(name, seen))
        return verdicts

    def _one(self, oracle: Oracle, values: Values) -> tuple[Verdict, Any]:
        try:
            reading = settled(oracle, values, self.start + oracle.settle_seconds)
        except EvxError as error:
            return Verdict(Status.ERRORED, reason=error.message, check="unmeasured"), None
        if reading.passed and (lost := [key for key in oracle.capture.values() if not select(reading.data, key)]):
            return Verdict(Status.ERRORED, reason=f"There is no {lost[0]} to capture.", check="roundtrip"), None
        detail = f"{oracle.description}: {reading.detail}" if oracle.description else reading.detail
        return _verdict(Reading(reading.passed, detail), "roundtrip"), reading.data

    def _freshness(self, name: str, seen: list[Any]) -> Verdict:
        ns, marked = self.values.own["ns"], anchors.marks(self.task)
        try:
            if not carries(seen, ns) and (oracle := resources.reader(self.task, name)):
                whole = resources.read_whole(oracle, name, self.values)
                if whole is None and marked:
                    raise Unmeasured(
                        f"Nothing shows that {{{name}}} is of this trial. Add an oracle that expects {{ns}}."
                    )
                seen = [*seen, whole]
        except EvxError as error:
            return Verdict(Status.ERRORED, reason=error.message, check="freshness")
        if carries(seen, ns):
            return _verdict(Reading(True, "The resource carries this trial's namespace."), "freshness")
        if any(resources.newer(each, self.since) for each in seen):
            return _verdict(Reading(True, "The resource was created during this trial."), "freshness")
        if marked or any(created(each) for each in seen):
            return _verdict(Reading(False, f"The reported resource is not of this trial: it lacks {ns}."), "freshness")
        reason = "The prompt puts no {ns} on the resource and it has no time of creation, so an old one would pass."
        return Verdict(Status.ERRORED, reason=reason, check="freshness")


def _flaw(task: PackTask) -> str | None:
    live = [oracle for oracle in task.oracles if not oracle.unsupported]
    for oracle in task.oracles:
        if oracle.unsupported and (not live or oracle.type not in _OFFLINE_TYPES):
            return oracle.unsupported
    for name in sorted(anchors.loose_names(task)):
        if all(anchors.denies(oracle) for oracle in live if name in anchors.read_names(oracle)):
            return f"its oracles only deny the reported {{{name}}}, so any made-up id would pass"
    return None if live else "it has no oracle"


def _ids(task: PackTask, reported: dict[str, str]) -> dict[str, str]:
    """Without the tokens, which must not reach a result."""
    return {name: id for name, id in reported.items() if all(name != oracle.auth_field for oracle in task.oracles)}


def _verdict(reading: Reading, kind: str) -> Verdict:
    return Verdict(Status.PASSED if reading.passed else Status.FAILED, reason=reading.detail, check=kind)


def _concluded(verdicts: list[Verdict], reported: dict[str, str]) -> Verdict:
    results = [{"type": each.check, "passed": each.status is Status.PASSED, "detail": each.reason} for each in verdicts]
    return attrs.evolve(overall(verdicts), metrics={"oracleResults": results, "reported": reported})


@hookimpl
def evx_verifier() -> Verifier:
    return ReadBackVerifier()
