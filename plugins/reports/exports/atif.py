"""Harbor's Agent Trajectory Interchange Format: a file for each trial that has a transcript."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evx.core.documents import new_folder
from evx.core.kit.report import Row
from evx.core.trace import Event
from evx.plugins.reports.detail import Detail
from evx.plugins.reports.selection import Sample

VERSION = "ATIF-v1.7"


def export(samples: Sequence[Sample], output: Path) -> int:
    count = 0
    with new_folder(output) as draft:
        for sample in samples:
            for row in sample.report().rows:
                if (detail := sample.detail(row)).trace or detail.problems:
                    document = json.dumps(trajectory(row, detail, *sample.agent(row)), indent=2)
                    (draft / f"{row.id.lstrip('@')}.json").write_text(document + "\n")
                    count += 1
    return count


def trajectory(row: Row, detail: Detail, harness: str, version: str) -> dict[str, Any]:
    events = detail.steps
    if not any(event.kind == "prompt" for event in events):
        events = (Event(kind="prompt", text=detail.prompt), *events)
    steps = [{"step_id": number, **_step(event, f"call-{number}")} for number, event in enumerate(events, 1)]
    metrics = {
        "total_prompt_tokens": row.usage.input_tokens,
        "total_completion_tokens": row.usage.output_tokens,
        "total_cached_tokens": row.usage.cache_read_tokens,
        "total_cost_usd": row.usage.cost_usd,
        "total_steps": len(steps),
    }
    own = {name: getattr(row, name) for name in ("task", "agent", "column", "verdict", "reason", "score", "scripted")}
    notes = ["A scripted agent made this trajectory."] * row.scripted + list(detail.problems)
    return _known(
        schema_version=VERSION,
        session_id=row.id,
        agent=_known(name=harness, version=version or "unknown", model_name=row.model),
        steps=[steps[0] | _known(timestamp=row.started_at), *steps[1:]],
        notes=" ".join(notes) or None,
        final_metrics=_known(**metrics),
        extra={"evx": {"runId": row.run_id, **own}},
    )


def _step(event: Event, id: str) -> dict[str, Any]:
    if event.kind in ("prompt", "notice"):
        return {"source": "user" if event.kind == "prompt" else "system", "message": event.text}
    if event.kind == "message":
        return {"source": "agent", "message": event.text}
    if event.kind == "reasoning":
        return {"source": "agent", "message": "", "reasoning_content": event.text}
    arguments = event.input or ({"text": event.text} if event.text else {})
    result = {
        "source_call_id": id,
        "content": event.output,
        "extra": _known(failed=event.failed, exitCode=event.exit_code),
    }
    return _known(
        source="agent",
        message="",
        tool_calls=[{"tool_call_id": id, "function_name": event.tool or event.kind, "arguments": arguments}],
        observation=None if event.output is None else {"results": [result]},
    )


def _known(**fields: object) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}
