"""Runs the user's program on a finished workspace, and reads its verdict."""

import json
import os
import re
import tempfile
from typing import Any

from evx.core.hookspecs import hookimpl
from evx.core.judging import Subject, Verifier
from evx.core.kit import foreign
from evx.core.kit.files import unique_keys
from evx.core.plan import Check, rooted
from evx.core.process import Command
from evx.core.text import clip
from evx.core.trial import Ending, Status, Verdict

MAX_METRICS_CHARACTERS = 64_000
_FORM = '{"passed": true or false, "reason": "...", "metrics": {}}'


class CommandVerifier:
    """Options: `argv`, `env` and `timeoutSeconds`."""

    def verify(self, subject: Subject, check: Check) -> Verdict:
        site = subject.site
        if site is None:
            return Verdict(Status.ERRORED, reason="A command verifier needs a workspace.")
        descriptor, answer_file = tempfile.mkstemp(prefix="answer-", suffix=".txt", dir=site.runner.folder)
        with open(descriptor, "wb") as file:
            file.write(subject.trace.answer.encode(errors="replace"))
        env = {**os.environ, "PWD": site.root, "EVX_WORKSPACE": str(site.workspace), "EVX_ANSWER_FILE": answer_file}
        command = Command(argv=rooted(check.options["argv"], site.root), cwd=site.root, env=env | check.options["env"])
        exit = site.runner.run(command, check.options["timeoutSeconds"])
        site.keep(f"{check.name}.stdout", exit.stdout.file)
        site.keep(f"{check.name}.stderr", exit.stderr.file)
        if exit.ending is not Ending.FINISHED:
            status = Status.SKIPPED if exit.ending is Ending.INTERRUPTED else Status.ERRORED
            return Verdict(status, reason=f"The verifier {exit.explained()}")
        try:
            return read_verdict(exit.stdout.read().decode("utf-8-sig", "replace"))
        except ValueError as error:
            return Verdict(Status.ERRORED, reason=f"The verifier must print {_FORM}, but {error}.")


def read_verdict(output: str) -> Verdict:
    reply = _reply(output.strip())
    passed, reason, metrics = reply.get("passed"), reply.get("reason"), reply.get("metrics")
    if not isinstance(passed, bool):
        raise ValueError(f'"passed" is {clip(repr(passed), 80)}' if "passed" in reply else '"passed" is missing')
    if not isinstance(reason, str | None):
        raise ValueError('"reason" is not text')
    if not isinstance(metrics, dict | None):
        raise ValueError('"metrics" is not an object')
    if len(repr(metrics)) > MAX_METRICS_CHARACTERS:
        raise ValueError(f'"metrics" is over the limit of {MAX_METRICS_CHARACTERS:,} characters')
    return Verdict(Status.PASSED if passed else Status.FAILED, reason=reason or "", metrics=metrics or {})


def _reply(output: str) -> dict[str, Any]:
    """The whole output, or its last line after other chatter.

    A verifier may run or quote the agent's work, so a second verdict, or a key given twice, is never resolved.
    """
    if not output:
        raise ValueError("it printed nothing")
    before, _, last = output.rpartition("\n")
    for candidate, rest in ((output, ""), (last, before)):
        if candidate.startswith("{"):
            try:
                reply: dict[str, Any] = foreign.loads(candidate, object_pairs_hook=unique_keys)
            except json.JSONDecodeError:
                continue
            if re.search(r'"passed"\s*:\s*(true|false)', rest):
                raise ValueError("it printed more than one verdict")
            return reply
    raise ValueError("its output is not that, nor does it end in such a line")


@hookimpl
def evx_verifier() -> Verifier:
    return CommandVerifier()
