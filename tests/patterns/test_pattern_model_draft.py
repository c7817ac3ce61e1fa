import itertools
import os
from datetime import timedelta

import pytest
from langchain_core.language_models import GenericFakeChatModel
from patterns.harness import assert_all_safe, example, ledger_in

from guardednodes import EffectInDoubt
from guardednodes.testing import crash_test

QUESTION = {"question_id": "Q-1", "question": "Where is my lamp?"}


def model(prefix="draft"):
    """It never says the same thing twice."""
    return GenericFakeChatModel(messages=(f"{prefix} {number}" for number in itertools.count(1)))


@pytest.fixture
def pattern():
    return example("model_draft", "httpx")


@pytest.fixture
def graph(pattern, api, ledger):
    pattern.IN_FLIGHT_FOR = timedelta(milliseconds=50)
    return pattern.build(model(), api.client(), ledger)


@pytest.mark.slow
def test_no_fault_repeats_or_loses_a_reply(pattern, api):
    def build(folder, checkpointer):
        return pattern.build(model(f"worker {os.getpid()}"), api.client(), ledger_in(folder), checkpointer)

    assert_all_safe(crash_test(build, QUESTION, observe=lambda folder: api.column("question_id"), reset=api.reset))
    assert api.column("question_id") == [("Q-1",)]


def test_the_first_draft_stands_and_the_state_says_which_that_was(graph, api):
    graph.invoke(QUESTION)
    again = graph.invoke(QUESTION)
    assert (again["draft"], again["posted_text"]) == ("draft 2", "draft 1")
    assert api.column("text") == [("draft 1",)]


@pytest.mark.parametrize(("fault", "text"), [("drop reply", "draft 1"), ("drop request", "draft 2")])
def test_a_new_draft_is_sent_only_if_the_one_in_doubt_never_arrived(pattern, graph, api, fault, text):
    api.faults = [fault]
    with pytest.raises(pattern.httpx.TransportError):
        graph.invoke(QUESTION)
    assert graph.invoke(QUESTION)["posted_text"] == text
    assert api.column("text") == [(text,)]


def test_a_redirect_to_a_login_page_is_not_taken_for_a_reply(pattern, api, ledger):
    pattern.IN_FLIGHT_FOR = timedelta(0)
    graph, api.faults = pattern.build(model(), api.client(follow_redirects=True), ledger), [302]
    with pytest.raises(pattern.httpx.HTTPStatusError):
        graph.invoke(QUESTION)
    graph.invoke(QUESTION)
    assert api.column("question_id") == [("Q-1",)]


def test_another_reply_in_the_look_up_is_not_taken_for_this_one(pattern, graph, api):
    graph.invoke({**QUESTION, "question_id": "Q-0"})
    api.faults, api.ignores_filter = ["drop request"], True
    for error in (pattern.httpx.TransportError, EffectInDoubt):
        with pytest.raises(error):
            graph.invoke(QUESTION)
    api.ignores_filter = False
    graph.invoke(QUESTION)
    assert api.column("question_id") == [("Q-0",), ("Q-1",)]
