"""A real deep agent, with files, a shell and a sub-agent."""

import pytest
from deepagents import create_deep_agent
from deepagents.backends import LocalShellBackend
from deepagents.middleware.subagents import GENERAL_PURPOSE_SUBAGENT
from langchain_core.messages import HumanMessage
from support.chat import Obedient, StopsOnce, outcomes, script

from guardednodes import SQLiteLedger
from guardednodes.agents import GuardMiddleware
from guardednodes.testing import check_graph, crash_test

READS = ["ls", "read_file", "glob", "grep"]


def execute(command):
    return "execute", {"command": command}


def delegate(*messages):
    return "task", {"description": script(*messages), "subagent_type": "general-purpose"}


TEST = execute("echo test >> log; cat code")
JOB = [TEST, ("write_file", {"file_path": "/code", "content": "mended"}), TEST, delegate(execute("echo deploy >> log"))]


def deep_agent(folder, ledger, saver, *later, model=None):
    (work := folder / "work").mkdir(exist_ok=True)
    guard = GuardMiddleware(ledger=ledger, unguarded=[*READS, "task"])
    return create_deep_agent(
        model or Obedient(),
        backend=LocalShellBackend(work, virtual_mode=True, inherit_env=True),
        middleware=[guard, *later],
        subagents=[{**GENERAL_PURPOSE_SUBAGENT, "middleware": [guard]}],
        checkpointer=saver,
    )


def files(folder):
    return {path.name: path.read_text().split() for path in (folder / "work").glob("*")}


DONE = {"log": ["test", "test", "deploy"], "code": ["mended"]}


def test_it_tests_mends_tests_and_deploys_once(chat, tmp_path):
    chat.graph = deep_agent(tmp_path, chat.ledger, chat.saver)
    told = chat.say(*JOB)
    assert "No such file" in told[0].text and "mended" in told[2].text
    assert outcomes(chat.fork()) == [*["replayed"] * 3, None] and files(tmp_path) == DONE
    assert check_graph(chat.graph, unguarded=[]) == []


def test_its_own_patch_for_a_call_with_no_reply_gives_way_to_the_truth(chat, tmp_path):
    chat.graph = deep_agent(tmp_path, chat.ledger, chat.saver, StopsOnce(), model=chat.model)
    with pytest.raises(InterruptedError):
        chat.say(execute("echo deploy | tee -a log"))
    late, again = chat.say(execute("echo deploy | tee -a log"))
    assert "It was done. Its result: deploy" in late.text and late.text in [it.text for it in chat.model.heard[1]]
    assert outcomes([again]) == ["replayed"] and files(tmp_path) == {"log": ["deploy"]}


def test_files_that_are_kept_in_the_state_come_back_on_a_fork(chat):
    guard = GuardMiddleware(ledger=chat.ledger, unguarded=READS)
    chat.graph = create_deep_agent(chat.model, middleware=[guard], checkpointer=chat.saver)
    edit = ("edit_file", {"file_path": "/a", "old_string": "x", "new_string": "xx"})
    chat.say(("write_file", {"file_path": "/a", "content": "x"}), edit, ("read_file", {"file_path": "/a"}))
    told = chat.fork()
    assert outcomes(told) == ["replayed", "replayed", None] and told[-1].text.split()[-1] == "xx"


def test_check_graph_finds_a_sub_agent_that_was_not_given_the_line_and_no_fault_in_the_order(ledger):
    assert check_graph(create_deep_agent(Obedient(), middleware=[GuardMiddleware()])) == []
    guard = GuardMiddleware(ledger=ledger, unguarded=[*READS, "task"])
    findings = check_graph(create_deep_agent(Obedient(), middleware=[guard]), unguarded=READS)
    assert {(it.code, it.node) for it in findings} == {("unguarded-tool", "task/tools")}
    assert {"execute", "write_file"} <= {it.message.split()[0] for it in findings}
    late = create_deep_agent(Obedient(), middleware=[StopsOnce(), GuardMiddleware()])
    assert [it.code for it in check_graph(late)] == ["middleware-order"]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_it_passes_crash_test():
    def build(folder, saver):
        return deep_agent(folder, SQLiteLedger(folder / "effects.db"), saver, model=Obedient(persists=True))

    report = crash_test(build, {"messages": [HumanMessage(script(*JOB), id="m1")]}, observe=files, expect=DONE)
    report.assert_ok()
