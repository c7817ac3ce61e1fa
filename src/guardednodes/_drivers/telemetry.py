"""Decisions as log records, and as OpenTelemetry spans and counts.

A program that uses OpenTelemetry has imported it to set its providers. No other pays for the import.
"""

from __future__ import annotations

import functools
import logging
import sys
from types import ModuleType
from typing import Any

from .._protocol.ops import Report

logger = logging.getLogger("guardednodes")


def publish(report: Report, since_ns: int) -> None:
    for emit in (_log, _count, _trace):
        try:
            emit(report, since_ns)
        except Exception:  # the effect may have happened, so a handler or an exporter must not cost the run its result
            continue


def _facts(report: Report) -> dict[str, str | None]:
    return {"decision": report.decision, "effect": report.name, "key": report.key, "entry_id": report.id}


def _log(report: Report, since_ns: int) -> None:
    if logger.isEnabledFor(report.level):
        entry = f" (entry {report.id})" if report.id else ""
        detail = f": {report.detail}" if report.detail else ""
        logger.log(report.level, "%s %s%s%s", report.name, report.decision, entry, detail, extra=_facts(report))


def _count(report: Report, since_ns: int) -> None:
    if metrics := sys.modules.get("opentelemetry.metrics"):
        _counter(metrics).add(1, {"guardednodes.effect": report.name, "guardednodes.decision": report.decision})


@functools.cache
def _counter(metrics: ModuleType) -> Any:
    """One that is made before the provider is set counts from then on."""
    about = "What guards decided, by effect and decision"
    return metrics.get_meter("guardednodes").create_counter("guardednodes.decisions", "{decision}", about)


def _trace(report: Report, since_ns: int) -> None:
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return
    attributes = {f"guardednodes.{name}": value for name, value in _facts(report).items() if value is not None}
    tracer = trace.get_tracer("guardednodes")
    span = tracer.start_span(f"{report.name} {report.decision}", attributes=attributes, start_time=since_ns)
    if report.level >= logging.WARNING and report.decision not in ("waiting", "key_unread"):
        span.set_status(trace.StatusCode.ERROR)
    span.end()
