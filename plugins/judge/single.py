"""`check` and `gate`: one sample from a file or from stdin."""

import json
from typing import Any

from evx.core.errors import EvxError
from evx.core.kit import files, foreign
from evx.core.text import decoded
from evx.plugins.judge.evaluating import evaluate
from evx.plugins.judge.gates import Gate
from evx.plugins.judge.printing import respond
from evx.verifiers.decisions.sample import Sample

MAX_SAMPLE_BYTES = 32 << 20
_EXITS = {"allow": 0, "modify": 0, "escalate": 2, "block": 3}


def check(path: str, evals: str, backend: str | None = None, as_json: bool = False) -> int:
    report = evaluate(Sample(read_json(path)), evals, backend)
    respond({"passed": report.passed, **report.to_dict()}, report, as_json)
    return int(not report.passed)


def gate(path: str, evals: str, backend: str | None = None, as_json: bool = False, **unmeasured: Any) -> int:
    own = Gate(evals, backend=backend, **unmeasured)
    try:
        sample = Sample(read_json(path))
    except EvxError as error:
        error.exit_code = _EXITS["block"] if error.code == "sample_invalid" else error.exit_code
        raise
    decision = own.check(sample)
    value = decision.value if isinstance(decision.value, str) else json.dumps(decision.value, ensure_ascii=False)
    respond(decision.to_dict(), f"{decision}" + f"\n\nRedacted: {value}" * (decision.action == "modify"), as_json)
    return _EXITS[decision.action]


def read_json(path: str) -> Any:
    content = files.read_bytes(path, "sample_invalid", MAX_SAMPLE_BYTES)
    try:
        return parsed(content)
    except ValueError as error:
        many = "For one sample on each line, use `evx judge run`." if "Extra data" in str(error) else None
        raise EvxError("sample_invalid", f"{files.named(path)} {error}.", fix=many) from None


def parsed(content: bytes) -> Any:
    """Raises a ValueError that goes on from the name of the source."""
    if len(content) > MAX_SAMPLE_BYTES:
        raise ValueError(f"is over the limit of {MAX_SAMPLE_BYTES >> 20} MiB for one sample")
    try:
        return foreign.loads(decoded(content).lstrip("\ufeff"))
    except UnicodeError:
        raise ValueError("is not UTF-8 text") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, " * (error.lineno > 1) + f"column {error.colno}"
        raise ValueError(f"is not valid JSON: {error.msg} ({place})" if content.strip() else "is empty") from None
    except ValueError as error:
        raise ValueError(f"cannot be read: {error}") from None
