from datetime import timedelta

import pytest
from langgraph.errors import GraphRecursionError
from patterns.harness import assert_all_safe, example, ledger_in

from guardednodes.testing import crash_test

VIDEO = {"video_id": "V-1", "source": "talk.mov"}


@pytest.fixture
def pattern():
    pattern = example("submit_and_poll", "httpx")
    pattern.POLL_EVERY = timedelta(0)
    return pattern


@pytest.fixture
def graph(pattern, api, ledger, checkpointer):
    return pattern.build(api.client(), ledger, checkpointer)


@pytest.mark.slow
def test_no_fault_repeats_or_loses_a_job(pattern, api):
    def reset():
        api.reset()
        api.statuses = ["running"]

    report = crash_test(
        lambda folder, checkpointer: pattern.build(api.client(), ledger_in(folder), checkpointer),
        VIDEO,
        observe=lambda folder: api.column("source"),
        reset=reset,
    )
    assert_all_safe(report)
    assert "kill before @ poll #2" in [case.id for case in report.cases]
    assert api.column("source") == [("talk.mov",)]


@pytest.mark.parametrize(("input", "thread"), [(None, "first"), (VIDEO, "first"), (VIDEO, "second")])
def test_a_run_that_stopped_while_polling_does_not_submit_again(graph, api, input, thread):
    api.statuses = ["running"] * 5
    with pytest.raises(GraphRecursionError):
        graph.invoke(VIDEO, {"configurable": {"thread_id": "first"}, "recursion_limit": 3})
    state = graph.invoke(input, {"configurable": {"thread_id": thread}})
    # The far end would hide a second submit under the same key, so count the requests.
    assert (state["job_id"], state["status"], api.posts) == (1, "succeeded", 1)


def test_a_late_repeat_polls_its_own_job(graph, api, thread_config):
    videos = [VIDEO, {"video_id": "V-2", "source": "demo.mov"}, VIDEO]
    assert [graph.invoke(video, thread_config)["job_id"] for video in videos] == [1, 2, 1]
    assert api.posts == 2


def test_a_failed_job_is_submitted_again_only_after_a_redo(graph, api, ledger, thread_config):
    api.statuses = ["failed", "failed"]
    assert [graph.invoke(VIDEO, thread_config)["status"] for _ in range(2)] == ["failed", "failed"]
    assert api.posts == 1
    [entry] = ledger.entries()
    ledger.redo(entry.id)
    assert graph.invoke(VIDEO, thread_config)["status"] == "succeeded"
    assert api.column("source") == [("talk.mov",)] * 2


def test_a_status_that_is_not_an_end_is_polled_again(graph, api, thread_config):
    api.statuses = ["queued", "running", "finalizing"]
    assert (graph.invoke(VIDEO, thread_config)["status"], api.posts) == ("succeeded", 1)
