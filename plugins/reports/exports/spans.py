"""OpenTelemetry's GenAI spans: an `invoke_agent` for each trial, and an `execute_tool` for each call."""

import datetime
import json
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from evx.core import __version__
from evx.core.errors import EvxError, extra_missing
from evx.core.kit.report import Row
from evx.core.kit.urls import is_url, origin, public
from evx.core.store import replacing
from evx.core.text import well_formed
from evx.core.trial import Ending
from evx.plugins.reports.detail import Detail, subject, went_wrong
from evx.plugins.reports.selection import Sample

try:
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, TracerProvider, sampling
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
except ImportError:
    raise extra_missing("otel", "Spans need the OpenTelemetry SDK.") from None

_BATCH = 128


def export(samples: Sequence[Sample], output: Path | None, endpoint: str | None) -> int:
    """To a file with one span on each line, or to a collector over OTLP/HTTP. Returns the number of trials."""
    if endpoint and not (is_url(endpoint) and origin(endpoint)):
        raise EvxError("usage", "--endpoint is a URL, such as http://127.0.0.1:4318/v1/traces.")
    count = 0
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        with replacing(output) as file:
            for batch in _batches(samples):
                file.writelines(f"{span.to_json(indent=None)}\n".encode() for span in batch)
                count += sum(not span.parent for span in batch)
        return count
    logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)  # Its warnings quote the URL, which may hold a key.
    exporter = OTLPSpanExporter(endpoint=endpoint)
    for batch in _batches(samples):
        if exporter.export(batch) is not SpanExportResult.SUCCESS:
            message = f"{public(endpoint or '')} did not take the spans. It has those of {count:,} trials."
            fix = "Check that the URL ends in /v1/traces, and set OTEL_EXPORTER_OTLP_HEADERS if it needs a key."
            raise EvxError("export_failed", message, fix=fix)
        count += sum(not span.parent for span in batch)
    return count


def _batches(samples: Sequence[Sample]) -> Iterator[Sequence[ReadableSpan]]:
    made = InMemorySpanExporter()  # type: ignore[no-untyped-call,unused-ignore]
    resource, limits = Resource({"service.name": "evx"}), SpanLimits(max_events=SpanLimits.UNSET)
    provider = TracerProvider(sampling.ALWAYS_ON, resource, span_limits=limits)
    provider.add_span_processor(SimpleSpanProcessor(made))
    tracer = provider.get_tracer("evx", __version__)
    for sample in samples:
        for row in sample.report().rows:
            if row.started_at:
                _emit(tracer, row, sample.detail(row), *sample.agent(row))
            if len(made.get_finished_spans()) >= _BATCH:
                yield made.get_finished_spans()
                made.clear()
    if made.get_finished_spans():
        yield made.get_finished_spans()


def _emit(tracer: trace.Tracer, row: Row, detail: Detail, harness: str, version: str) -> None:
    """Agents do not say when each call ran, so a call's span has no length and only its order is real."""
    start = int(datetime.datetime.fromisoformat(row.started_at or "").timestamp() * 1e3) * 10**6
    start += int(row.phases.get("agent", (0,))[0] * 1e9)
    end = start + int((row.seconds or 0) * 1e9)
    answer = detail.trace and detail.trace.answer
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": harness,
        "gen_ai.agent.version": version or None,
        "gen_ai.conversation.id": row.id,
        "gen_ai.request.model": row.model,
        "gen_ai.usage.input_tokens": row.usage.input_tokens,
        "gen_ai.usage.output_tokens": row.usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": row.usage.cache_read_tokens,
        "gen_ai.input.messages": _messages("user", detail.prompt),
        "gen_ai.output.messages": _messages("assistant", answer, finish_reason="stop") if answer else None,
        "error.type": None if row.ending in (Ending.FINISHED, Ending.DECLINED, None) else str(row.ending),
        "evx.cost_usd": row.usage.cost_usd,
        "evx.problems": " ".join(detail.problems) or None,
        **{f"evx.{name}": getattr(row, name) for name in ("run_id", "task", "agent", "column", "verdict", "scripted")},
    }
    span = _started(tracer, f"invoke_agent {harness}", attributes, start, None)
    for number, step in enumerate(detail.steps, 1):
        if step.tool:
            call = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": step.tool,
                "gen_ai.tool.call.id": f"call-{number}",
                "gen_ai.tool.call.arguments": json.dumps(step.input) if step.input else subject(step),
                "gen_ai.tool.call.result": step.output,
                "error.type": "tool_error" if went_wrong(step) else None,
            }
            at = min(start + 1000 * number, end)
            _started(tracer, f"execute_tool {step.tool}", call, at, span).end(at)
    for check in row.checks:
        found = {
            "name": check.name,
            "score.label": check.verdict,
            "score.value": check.score,
            "explanation": check.detail,
        }
        span.add_event("gen_ai.evaluation.result", _known({f"gen_ai.evaluation.{k}": v for k, v in found.items()}), end)
    span.end(end)


def _started(
    tracer: trace.Tracer, name: str, attributes: dict[str, Any], at: int, parent: trace.Span | None
) -> trace.Span:
    context = trace.set_span_in_context(parent or trace.INVALID_SPAN)
    span = tracer.start_span(well_formed(name), context, attributes=_known(attributes), start_time=at)
    if attributes["error.type"]:
        span.set_status(trace.StatusCode.ERROR)
    return span


def _known(attributes: dict[str, Any]) -> dict[str, Any]:
    known = {key: value for key, value in attributes.items() if value is not None}
    return {key: well_formed(str(value)) if isinstance(value, str) else value for key, value in known.items()}


def _messages(role: str, text: str, **more: str) -> str:
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}], **more}])
