"""Decisions as log records and OpenTelemetry spans."""

from __future__ import annotations

import contextlib
import logging
import sys
from types import ModuleType

from .._protocol.ops import Report

logger = logging.getLogger("guardednodes")


def publish(report: Report, since_ns: int) -> None:
    # A program that traces has imported this to set its provider. No other pays for the import.
    trace = sys.modules.get("opentelemetry.trace")
    # The public way to ask takes a third of a flag-only guard's time. If this name goes, spans are just always made.
    tracing = trace is not None and getattr(trace, "_TRACER_PROVIDER", True) is not None
    if not (tracing or logger.isEnabledFor(report.level)):
        return
    # The effect may have happened, so a handler or an exporter that raises must not cost the run its result.
    with contextlib.suppress(Exception):
        _emit(report, since_ns, trace if tracing else None)


def _emit(report: Report, since_ns: int, trace: ModuleType | None) -> None:
    facts = {"decision": report.decision, "effect": report.name, "key": report.key, "entry_id": report.id}
    entry = f" (entry {report.id})" if report.id else ""
    detail = f": {report.detail}" if report.detail else ""
    logger.log(report.level, "%s %s%s%s", report.name, report.decision, entry, detail, extra=facts)
    if trace is not None:
        attributes = {f"guardednodes.{name}": value for name, value in facts.items() if value is not None}
        tracer = trace.get_tracer("guardednodes")
        span = tracer.start_span(f"{report.name} {report.decision}", attributes=attributes, start_time=since_ns)
        if report.level >= logging.WARNING:
            span.set_status(trace.StatusCode.ERROR)
        span.end()
