"""Failures that come back as results, and how a doubt is put to the model or to a person."""

import jsonschema
import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.types import Command
from support.agents import agent, asks, call, refund_tool, replies, say, tool_node
from support.modes import attempt, thread
from support.shop import DAY, NOW, ORDER, chain, charge_node, only

from guardednodes import (
    PER_TURN,
    Applied,
    EffectInDoubt,
    GateRefused,
    GuardConfigError,
    Irreversible,
    NotApplied,
    answer,
    guarded_tool,
)


def by_text(result):
    return NotApplied() if result.startswith("Error: no such") else None if result.startswith("Error") else Applied()


def calls(mode, refund, *ids):
    return replies(mode.invoke(agent([*(asks(call(id)) for id in ids), "ok"], [refund]), say(), thread()))


def turn(mode, refund, checkpointer):
    return replies(mode.invoke(agent([asks(call()), "ok"], [refund], checkpointer), say(), thread()))[-1]


@pytest.mark.parametrize("key", ["file", PER_TURN])
def test_a_refusal_in_words_is_tried_again_and_then_acts_once(key, mode, far, ledger, tmp_path):
    def upload(file: str):
        """Upload a file."""
        return far.send(file) if (tmp_path / file).exists() else "Error: no such file"

    guarded = guarded_tool(mode.fn(upload), name="upload", key=key, ledger=ledger, judge=by_text)

    def ask():
        graph = agent([asks(call("c1", "upload", file="a.txt")), "ok"], [guarded])
        return replies(mode.invoke(graph, say(id="m1"), thread()))[0].content

    assert ask() == "Error: no such file"
    (tmp_path / "a.txt").touch()
    assert (ask(), "already been done" in ask(), far.effects) == ("rcpt-1", True, ["a.txt"])


RESULTS = {
    "text": "no",
    "a dict": {"ok": False},
    "nothing": None,
    "a pair": ("no", {"code": 7}),
    "an error message": ToolMessage("no", tool_call_id="c1", status="error"),
    "a Command": Command(update={"messages": [ToolMessage("no", tool_call_id="c1")]}),
}


@pytest.mark.parametrize("kind", RESULTS)
@pytest.mark.parametrize(
    ("verdict", "status"), [(Applied("other"), "done"), (NotApplied("other"), "failed"), (None, "in_doubt")]
)
def test_the_result_passes_on_unchanged_whatever_the_verdict(verdict, status, kind, mode, ledger):
    def refund(order_id: str):
        """Refund an order."""
        return RESULTS[kind]

    seen = []
    inner = tool(response_format="content_and_artifact" if kind == "a pair" else "content")(mode.fn(refund))
    guarded = guarded_tool(inner, name="r", key="order_id", ledger=ledger, judge=lambda it: seen.append(it) or verdict)
    assert mode.invoke(guarded, call(order_id="A")) == mode.invoke(inner, call(order_id="A"))
    assert (seen, only(ledger).status) == ([RESULTS[kind]], status)


def test_a_replay_is_not_judged_again(mode, far, ledger):
    verdicts = [Applied()]
    told = calls(mode, refund_tool(far, ledger, mode, judge=lambda result: verdicts.pop()), "c1", "c2")
    assert (told[1].content.endswith("rcpt-1"), far.effects) == (True, ["A:5"])


def test_a_result_that_the_judge_cannot_read_stops_a_retry(mode, far, ledger):
    refund = refund_tool(far, ledger, mode, judge=lambda result: None, not_applied=Exception)
    assert calls(mode, refund, "c1")[0].content == "rcpt-1"
    with pytest.raises(EffectInDoubt, match="could not tell from 'rcpt-1'"):
        calls(mode, refund, "c2")
    assert far.effects == ["A:5"]


def test_such_a_doubt_is_settled_like_any_other(mode, far, ledger):
    verdicts = [Applied(), None]
    refund = refund_tool(far, ledger, mode, judge=lambda result: verdicts.pop(), dedupes_for=DAY)
    told = calls(mode, refund, "c1", "c2", "c3")
    assert (verdicts, "already been done" in told[2].content, far.effects) == ([], True, ["A:5"])


def test_such_a_doubt_is_the_same_effect_in_the_next_turn(mode, far, ledger, checkpointer):
    refund = refund_tool(far, ledger, mode, key=PER_TURN, judge=lambda result: None)
    turn(mode, refund, checkpointer)
    with pytest.raises(EffectInDoubt):
        turn(mode, refund, checkpointer)
    assert far.effects == ["A:5"]


@pytest.mark.parametrize("verdict", [True, False, "applied", 0, NotApplied])
def test_anything_else_from_a_judge_leaves_a_doubt_and_names_the_fix(verdict, mode, far, ledger):
    refund = refund_tool(far, ledger, mode, judge=lambda result: verdict, not_applied=Exception)
    with pytest.raises(GuardConfigError, match=r"in doubt. A judge returns Applied\(\), NotApplied\(\)"):
        calls(mode, refund, "c1")
    with pytest.raises(EffectInDoubt):
        calls(mode, refund, "c2")
    assert far.effects == ["A:5"]


def test_a_judge_that_raises_leaves_a_doubt_even_with_an_error_that_proves_a_refusal(mode, far, ledger):
    refund = refund_tool(far, ledger, mode, judge=lambda result: {}["status"], not_applied=KeyError)
    with pytest.raises(KeyError, match="status"):
        calls(mode, refund, "c1")
    with pytest.raises(EffectInDoubt, match="its judge raised KeyError"):
        calls(mode, refund, "c2")
    assert far.effects == ["A:5"]


async def async_judge(result):
    return Applied()


@pytest.mark.parametrize(("judge", "message"), [("Error", "judge must be"), (async_judge, "not an async one")])
def test_a_judge_that_cannot_work_is_refused_when_the_tool_is_wrapped(judge, message, mode, far, ledger):
    with pytest.raises(GuardConfigError, match=message):
        refund_tool(far, ledger, mode, judge=judge)


@pytest.mark.parametrize("option", [{"judge": by_text}, {"on_doubt": "reply"}], ids=["judge", "on_doubt"])
def test_a_node_has_no_judge_and_no_model_to_reply_to(option, mode, far, ledger):
    with pytest.raises(GuardConfigError, match=next(iter(option))):
        charge_node(far, ledger, mode, **option)


@pytest.mark.parametrize("key", ["order_id", PER_TURN])
def test_a_doubt_as_a_reply_says_not_to_retry_and_the_run_goes_on(key, mode, far, ledger):
    refund = refund_tool(far, ledger, mode, key=key, judge=lambda result: None, on_doubt="reply")
    for reply in calls(mode, refund, "c1", "c2", "c3")[1:]:
        assert (reply.status, "is unknown" in reply.content, "Do not retry" in reply.content) == ("error", True, True)
    assert far.effects == ["A:5"]


def test_a_doubt_is_still_raised_for_a_program_that_calls_with_plain_arguments(mode, far, ledger):
    far.after.append(TimeoutError())
    refund = refund_tool(far, ledger, mode, on_doubt="reply")
    assert [type(attempt(mode.invoke, refund, {"order_id": "A"})) for _ in range(2)] == [TimeoutError, EffectInDoubt]


def test_a_doubt_that_can_be_settled_is_not_put_to_the_model(mode, far, ledger):
    far.after.append(TimeoutError())
    refund = refund_tool(far, ledger, mode, on_doubt="reply", dedupes_for=DAY)
    attempt(calls, mode, refund, "c1")
    assert (calls(mode, refund, "c2")[0].content, far.effects) == ("rcpt-1", ["A:5"])


def test_a_doubt_as_a_reply_does_not_count_as_telling_the_model_the_result(mode, far, ledger, checkpointer):
    verdicts = [Applied(), None]
    refund = refund_tool(far, ledger, mode, key=PER_TURN, judge=lambda result: verdicts.pop(), on_doubt="reply")
    assert ["is unknown" in turn(mode, refund, checkpointer).content for _ in range(3)] == [False, True, True]
    ledger.resolve(only(ledger).id, Applied("found it"))
    assert (turn(mode, refund, checkpointer).content.endswith("found it"), far.effects) == (True, ["A:5"])
    assert (turn(mode, refund, checkpointer).content, far.effects) == ("rcpt-2", ["A:5"] * 2)


def paused(host, kind, mode, far, ledger, checkpointer):
    """A graph that has asked one question, and the question."""
    guard = {"recovery": Irreversible(confirm=True)} if kind == "approve" else {"on_doubt": "interrupt"}
    if host == "tool":
        graph = tool_node([refund_tool(far, ledger, mode, in_flight_for=NOW, shared=True, **guard)], checkpointer)
    else:
        graph = chain(
            charge_node(far, ledger, mode, request="amount", in_flight_for=NOW, **guard), checkpointer=checkpointer
        )
    input = {"messages": [asks(call())]} if host == "tool" else ORDER
    if kind == "applied":
        far.before.append(TimeoutError())
        attempt(mode.invoke, graph, input, thread("earlier"))
    (question,) = mode.invoke(graph, input, thread())["__interrupt__"]
    return graph, question


@pytest.mark.parametrize("choice", [True, False])
@pytest.mark.parametrize("kind", ["approve", "applied"])
@pytest.mark.parametrize("host", ["tool", "node"])
def test_a_form_that_is_drawn_from_a_question_answers_it(host, kind, choice, mode, far, ledger, checkpointer):
    graph, question = paused(host, kind, mode, far, ledger, checkpointer)
    form = jsonschema.Draft202012Validator(question.response_schema)
    form.check_schema(form.schema)
    untouched = {name: field["default"] for name, field in form.schema["properties"].items() if "default" in field}
    assert (untouched, form.is_valid(untouched)) == ({"question": question.value["question"]}, False)
    form.validate(answer(question, choice))
    form.validate(filled := {**untouched, kind: choice})
    ending = attempt(mode.invoke, graph, Command(resume=filled), thread())
    is_refused = (host, kind, choice) == ("node", "approve", False)
    assert isinstance(ending, GateRefused) if is_refused else "__interrupt__" not in ending
    assert len(far.effects) == (choice if kind == "approve" else not choice)


@pytest.mark.parametrize("kind", ["approve", "applied"])
def test_an_answer_without_the_questions_token_decides_nothing(kind, mode, far, ledger, checkpointer):
    graph, question = paused("tool", kind, mode, far, ledger, checkpointer)
    acts = kind == "approve"
    for reply in (True, {kind: acts}, {"question": "another", kind: acts}):
        (again,) = mode.invoke(graph, Command(resume=reply), thread())["__interrupt__"]
        assert (again.response_schema, far.effects) == (question.response_schema, [])
    mode.invoke(graph, Command(resume=answer(question, acts)), thread())
    assert far.effects == ["A:5"]
