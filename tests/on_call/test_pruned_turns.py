"""`prune` reaches the marks that turns leave, and keeps those that stop a repeat."""

import pytest
from langchain.agents import create_agent
from support.chat import StopsOnce, outcomes, script
from support.modes import thread
from support.shop import DAY, NOW

from guardednodes import PER_TURN, Applied, LedgerError, Reversible
from guardednodes._ledger import scans
from guardednodes._ledger.store import Index
from guardednodes.agents import GuardMiddleware

pytestmark = pytest.mark.also_on_servers


def marks(ledger):
    return list(scans.marks(ledger._backend, Index("id")))


@pytest.mark.parametrize(("options", "each"), [({}, 1), ({"rollback_on": LookupError}, 2)])
def test_a_busy_chat_keeps_a_slot_for_each_request_and_a_rank_for_each_turn_that_can_roll_back(
    options, each, chat, ledger
):
    undo = {"book": {"key": "command", "recovery": Reversible(print)}}
    chat.agent([chat.shell(), chat.shell("book")], **({**options, "tools": undo} if options else {}))
    counts = []
    for round in range(2):
        for turn in range(10):
            chat.say(f"cat secret-{round}-{turn}")
        before = marks(ledger)
        ledger.prune(NOW, dry_run=True), ledger.prune(DAY)
        assert marks(ledger) == before
        ledger.prune(NOW)
        counts.append(len(marks(ledger)))
        assert counts[-1] <= len(before) - 70
    assert counts[1] - counts[0] == 10 * each and "secret" not in str(marks(ledger))


@pytest.mark.parametrize("mode", ["sync"], indirect=True)
def test_no_label_of_a_sub_agents_call_is_left(chat, ledger):
    def task(command: str):
        return helper.invoke({"messages": script(command)})["messages"][-1].text

    helper = create_agent(chat.model, [chat.shell()], middleware=[GuardMiddleware(ledger=ledger)])
    chat.agent([chat.tool(task)], unguarded=["task"])
    chat.say(("task", {"command": "secret"}))
    assert "secret" in str(marks(ledger)) and ledger.prune(NOW) == 1 and "secret" not in str(marks(ledger))


@pytest.mark.parametrize("key", [{}, {"key": PER_TURN}])
def test_an_old_turn_is_still_not_repeated_and_a_new_one_still_acts(key, chat, far, ledger):
    chat.agent(tools={"sh": key} if key else None)
    for id in ("m1", "m2"):
        chat.say("ls", id=id)
    ledger.prune(NOW)
    assert outcomes(chat.say("ls", id="m3"))[-1] == "acted"
    chat.saver.delete_thread("t")
    with pytest.raises(LedgerError, match="pruned"):
        chat.say("ls", id="m1")
    assert far.effects == ["ls"] * 3


def test_a_chat_with_no_checkpointer_is_not_given_a_pruned_turns_result(chat, far, ledger):
    chat.agent(saver=None)
    for id in ("m1", "m2"):
        chat.say("ls", id=id, config=thread())
        ledger.prune(NOW)
    assert far.effects == ["ls"] * 2


def test_a_call_that_was_left_with_no_reply_still_gets_a_true_one(chat, far, ledger):
    chat.agent(None, StopsOnce(after=2))
    chat.say("ls")
    with pytest.raises(InterruptedError):
        chat.say("pay")
    ledger.prune(NOW)
    assert "It was done" in chat.say()[-1].text


def test_a_doubt_that_was_settled_and_pruned_still_holds_other_words_in_its_turn(chat, far, ledger):
    chat.agent()
    far.after.append(TimeoutError())
    chat.say("pay", id="m1")
    ledger.resolve(next(ledger.check()), Applied("ok"))
    assert ledger.prune(NOW) == 1
    chat.saver.delete_thread("t")
    chat.say("pay, please", id="m1")
    assert far.effects == ["pay"]


@pytest.mark.parametrize("mode", ["sync"], indirect=True)
@pytest.mark.parametrize("first", ["prune", "erase"])
def test_an_older_call_that_has_been_tidied_does_not_pass_for_the_latest(first, chat, far, ledger):
    def task(command: str):
        return helper.invoke({"messages": script("one", "two")})["messages"][-1].text

    helper = create_agent(chat.model, [chat.shell()], middleware=[GuardMiddleware(ledger=ledger)])
    chat.agent([chat.tool(task), chat.shell()], StopsOnce(after=2), unguarded=["task"])
    far.after += [None, TimeoutError()]
    chat.say(("task", {"command": "old"}))
    with pytest.raises(InterruptedError):
        chat.say("pay")
    ledger.prune(NOW) if first == "prune" else ledger.erase(id=next(ledger.entries()).id)
    ledger.prune(NOW)
    assert "It was done" in chat.say()[-1].text
