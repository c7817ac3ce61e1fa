"""Each decision is a log record, a span and a count, with no payload in any."""

import ast
import logging
import subprocess
import sys

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.modes import attempt
from support.shop import charge_node

from guardednodes import Reversible, rollback_node


def test_decisions_are_logged_and_traced(mode, far, ledger, caplog, monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # the public setter works once for a process
    caplog.set_level(logging.INFO, "guardednodes")
    node = charge_node(far, ledger, mode, request="amount", recovery=Reversible(lambda entry: None))
    order = {"order_id": "secret", "amount": "secret"}
    with provider.get_tracer("test").start_as_current_span("job") as job:
        for state in (order, order, {**order, "charged": True}):
            mode.call(node, state)
        mode.invoke(rollback_node(node), order)
        far.after.append(ConnectionError("secret"))
        attempt(mode.call, node, order)

    decisions = ["acted", "replayed", "skipped", "acted", "undone", "in_doubt"]
    records = [record for record in caplog.records if record.name == "guardednodes"]
    spans = exporter.get_finished_spans()[:-1]
    assert (
        [record.decision for record in records]
        == [span.attributes["guardednodes.decision"] for span in spans]
        == decisions
    )
    assert (records[0].key, records[3].effect) == (far.keys[0], "shop.charge:undo")
    assert {span.parent.span_id for span in spans} == {job.context.span_id}
    everything = str([vars(record) for record in records]) + "".join(span.to_json() for span in spans)
    assert "secret" not in everything and "rcpt" not in everything


def test_a_log_handler_that_raises_does_not_cost_the_run_its_result(mode, far, ledger, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "guardednodes")
    monkeypatch.setattr(logging.getLogger("guardednodes"), "filters", [lambda record: 1 / 0])
    assert mode.call(charge_node(far, ledger, mode), {"order_id": "A"})["receipt"] == "rcpt-1"


COUNTING = """
import sys
from opentelemetry import metrics
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from guardednodes import SQLiteLedger, guarded_node

ledger = SQLiteLedger(sys.argv[1])
node = guarded_node(lambda state: None, name="shop.charge", key="order_id", request=(), ledger=ledger)
node({"order_id": "before the provider is set"})
metrics.set_meter_provider(MeterProvider([reader := InMemoryMetricReader()]))
for order in "AAB":
    node({"order_id": order})
(metric,) = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
print((metric.name, [(dict(point.attributes), point.value) for point in metric.data.data_points]))
"""


def test_decisions_are_counted(tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", COUNTING, tmp_path / "effects.db"], text=True)
    assert ast.literal_eval(printed) == (
        "guardednodes.decisions",
        [
            ({"guardednodes.effect": "shop.charge", "guardednodes.decision": decision}, count)
            for decision, count in [("acted", 2), ("replayed", 1)]
        ],
    )
