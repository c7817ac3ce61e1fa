"""A stopped run leaves an effect. After a fork, another run gets to it first, and is taken for that one in other words.

When the first run then comes too, it has an effect of its own, wherever the two part.
"""

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langchain_core.tools import StructuredTool
from langgraph.graph import END, START, MessagesState, StateGraph
from support.chat import Obedient, StopsOnce, script
from support.modes import thread

from guardednodes.agents import GuardMiddleware

FIRST, OTHER = ["pay"], ["look", "pay"]


class Team:
    """`jobs` are the commands for each run of the helper. No input shows them, as none shows a model's mind."""

    def __init__(self, chat):
        self.chat, self.jobs = chat, [FIRST]
        self.guard = GuardMiddleware(ledger=chat.ledger, unguarded=["task"])
        self.helper = create_agent(chat.model, [chat.shell()], middleware=[self.guard, StopsOnce()])

    def agent(self, inner, inputs, *, is_one_message=False, saver=None):
        """For each of `inputs()`, it calls a tool that runs `inner` on each message of that input."""

        class Decides(Obedient):
            def _generate(self, messages, *args, **kwargs):
                calls = [("task", {"texts": it}) for it in inputs()]
                plan = script(*([calls] if is_one_message else calls))
                return super()._generate([HumanMessage(plan), *messages[1:]])

        def task(texts: list[str]):
            return " ".join(inner.invoke({"messages": it})["messages"][-1].text for it in texts)

        async def atask(texts: list[str]):
            return " ".join([(await inner.ainvoke({"messages": it}))["messages"][-1].text for it in texts])

        tool = StructuredTool.from_function(task, atask, description="A tool.")
        return create_agent(Decides(), [tool], middleware=[self.guard], checkpointer=saver)

    def delegating(self, **options):
        return self.agent(self.helper, lambda: [[script(*it)] for it in self.jobs], **options)

    def over(self, middle):
        return self.agent(middle, lambda: [["Do it."]], saver=self.chat.saver)

    def loop(self):
        def given(state):
            return {"messages": script(*self.jobs[len(state["messages"]) - 1])}

        def work(state):
            return {"messages": self.helper.invoke(given(state))["messages"][-1]}

        async def awork(state):
            return {"messages": (await self.helper.ainvoke(given(state)))["messages"][-1]}

        builder = StateGraph(MessagesState).add_node("work", awork if self.chat.mode.is_async else work)
        builder.add_edge(START, "work")
        builder.add_conditional_edges("work", lambda it: END if len(it["messages"]) > len(self.jobs) else "work")
        return builder.compile(self.chat.saver)


SHAPES = {
    "two messages": lambda team: team.delegating(saver=team.chat.saver),
    "one message": lambda team: team.delegating(is_one_message=True, saver=team.chat.saver),
    "two messages of a middle agent": lambda team: team.over(team.delegating()),
    "one message of a middle agent": lambda team: team.over(team.delegating(is_one_message=True)),
    "a loop of a graph": Team.loop,
}


@pytest.mark.parametrize("jobs", [[OTHER, FIRST], [OTHER, ["see", "pay"], FIRST]], ids=len)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.slow_except("^sync")
def test_two_runs_do_not_share_an_effect_that_a_stopped_run_left(shape, jobs, chat):
    team, config = Team(chat), {**thread(), "max_concurrency": 1}
    chat.graph = SHAPES[shape](team)
    with pytest.raises(InterruptedError):
        chat.say(id="m1", config=config)
    start = [it for it in chat.graph.get_state_history(thread()) if it.metadata["source"] == "input"][-1].config
    team.jobs = jobs
    for _ in range(2):
        chat.run(None, {**config, **start})
        assert sorted(chat.far.effects) == sorted(command for job in jobs for command in job)
