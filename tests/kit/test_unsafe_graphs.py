"""`crash_test` fails each graph that is known to be unsafe, names its node and its fix, and passes the fixed one."""

import pytest
from support.shop import ORDER
from unsafe_graphs import GRAPHS, effects

from guardednodes import SQLiteLedger
from guardednodes.testing import crash_test

ARGUMENTS = ("dedupes_for=", "reconcile=", "in_flight_for=", "not_applied=")
each_graph = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] if n >= 1 else []) for n, name in enumerate(GRAPHS)]
)


def report_on(name, folder, *, fixed):
    made = GRAPHS[name].make(SQLiteLedger(folder / "production.db"), fixed)
    graph, options = made if isinstance(made, tuple) else (made, {})
    report = crash_test(graph, **{"input": ORDER, "observe": effects, "second_faults": 3, **options})
    assert list(folder.iterdir()) == []
    assert report.problem is None
    return report


@each_graph
def test_the_unsafe_graph_fails_with_its_node_and_its_fix(name, tmp_path):
    _, outcome, node, fix = GRAPHS[name]
    report = report_on(name, tmp_path, fixed=False)
    assert {case.outcome for case in report.failures} == {outcome}, report
    for case in report.failures:
        assert case.fix.removeprefix("What ").startswith(f"{node} ") and fix in case.fix, report
        assert fix not in ARGUMENTS or [it for it in ARGUMENTS if it in case.fix] == [fix], report


@each_graph
def test_the_fixed_graph_passes(name, tmp_path):
    report = report_on(name, tmp_path, fixed=True)
    report.assert_ok()
    assert report.warnings == ()
