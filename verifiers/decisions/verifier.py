"""A decision eval as a check of an experiment, a pack or a suite."""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from evx.core.asking.protocol import Ask, opener_of
from evx.core.errors import EvxError
from evx.core.hookspecs import hookimpl
from evx.core.judging import Subject, Verifier
from evx.core.plan import Check
from evx.core.trial import Status, Verdict
from evx.verifiers.decisions import catalog
from evx.verifiers.decisions.base import INVALID, Eval, Result
from evx.verifiers.decisions.declared import Declared
from evx.verifiers.decisions.sample import Sample


class DecisionVerifier:
    """Options: `eval` (a name or a declaration), its `options`, more fields for the `sample`, and a `backend`."""

    def checks(
        self, evals: Sequence[Any], sample: Mapping[str, Any], backend: str | None, root: str | None
    ) -> tuple[Check, ...]:
        """Checks that need no file. `root` is where the files that `evals` names are."""
        found = catalog.resolved(evals, root)
        if backend:
            opener_of(backend)
        elif asking := [each.name for each in found if each.asks]:
            raise EvxError(INVALID, f"{asking[0]} asks a model, and no backend is named.")
        Sample(dict(sample))
        shared = {"sample": dict(sample)} | ({"backend": backend} if backend else {})
        return tuple(
            Check(
                name=each.name, verifier="decision", options={"eval": _source(each), "options": each.options} | shared
            )
            for each in found
        )

    def ask(self, subject: Subject, check: Check) -> Ask | None:
        found = _eval(check).ask(_sample(subject, check))
        return found if isinstance(found, Ask) else None

    def verify(self, subject: Subject, check: Check) -> Verdict:
        eval, sample = _eval(check), _sample(subject, check)
        result = eval.ask(sample)
        return _verdict(eval.conclude(sample, subject.answers) if isinstance(result, Ask) else result)


def _source(eval: Eval) -> Any:
    return json.loads(json.dumps({"name": eval.name, **eval.spec})) if isinstance(eval, Declared) else type(eval).name


def _eval(check: Check) -> Eval:
    return _built(json.dumps([check.options["eval"], check.options.get("options", {})]))


@functools.lru_cache(256)
def _built(declaration: str) -> Eval:
    source, options = json.loads(declaration)
    return catalog.builtin(source)(**options) if isinstance(source, str) else Declared(source, **options)


def _sample(subject: Subject, check: Check) -> Sample:
    return Sample({"trace": subject.trace, **check.options.get("sample", {})})


def _verdict(result: Result) -> Verdict:
    """To give no answer is the agent's fault. Any other missing field leaves it unmeasured."""
    if result.skipped:
        silent = any("output" in fields.split("|") for fields in result.evidence["missing"])
        reason = "The agent gave no answer." if silent else f"{result.name} cannot be judged: {result.detail}."
        return Verdict(Status.FAILED if silent else Status.ERRORED, reason=reason)
    status = Status.PASSED if result.passed else Status.FAILED
    metrics = {"score": result.score, "answer": result.answer, "evidence": result.evidence}
    return Verdict(status, reason=f"{result.name}: {result.words}", score=result.score, metrics=metrics)


@hookimpl
def evx_verifier() -> Verifier:
    return DecisionVerifier()
