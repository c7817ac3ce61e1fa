"""Seeing a program's job through, as its workers, its people and its operator would, and judging how it ended."""

import asyncio
import contextlib
import os
import pickle
import signal
from collections import Counter
from typing import NamedTuple

from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import is_invalid_resume
from langgraph.runtime import RunControl
from langgraph.types import Command
from support.processes import eventually

from guardednodes import Applied, NotApplied, answer, arecover, recover

from .build import Builder
from .spec import Effect, Fan, Guarded, InTask, Plain, Sub, Tools, among, runs_side_by_side
from .world import DiskSaver, World, answer_to

OSLO = {"city": "Oslo"}
MOST_RUNS = 80
STOPS = ("ConnectionError", "Refused", "ExceptionGroup", "EffectInDoubt", "NodeTimeoutError", "GraphDrained", "killed")


class Difference(AssertionError):
    """Its first argument says which kind."""


class Ending(NamedTuple):
    """How one run ended. With no error and no questions, it finished or is at a breakpoint."""

    error: str = ""
    text: str = ""
    questions: tuple = ()


def outcome_of(program, values, excused=()):
    """The final state. An effect whose result a verdict gave has no record of its side writes."""
    if program.root == "agent":
        return {"told": values["messages"][-1].text}
    said = [(it.type, it.text) for it in values.get("messages", ()) if it.type != "tool" and it.text]
    return {
        "out": values["out"],
        "total": values.get("total"),
        "log": sorted(it for it in values.get("log", ()) if it != "input"),
        "cards": sorted(it["name"] for it in values.get("ui", ()) if it["name"] not in excused),
        "said": sorted(it for it in said if not it[1].startswith("I am ")),
    }


class Play:
    builds = Builder

    def __init__(self, program, folder, ledger):
        self.program, self.ledger, self.story, self.counts = program, ledger, [], Counter()
        self.moves, self._runs, self._threads, self._settings_of = list(program.moves), 0, 0, {}
        plain = World(folder / "reference")
        graph, _ = Builder(program, plain, None).compile(InMemorySaver())
        self.reference = self._invoke(graph, self._input("ann"), {"configurable": {"thread_id": "plain"}})
        self.effects = plain.effects()

        self.world = World(folder / "world", program.faults)
        is_killed = any(kind.startswith("killed") for _, kind in program.faults)
        self.saver = DiskSaver(folder / "threads.db") if is_killed else InMemorySaver()
        self.builder = self.builds(program, self.world, ledger)
        self.graph, self._options = self.builder.compile(self.saver)
        self.durability = program.durability
        self._may_recover = all(it.checkpointer is not False for it in among(program, Sub))  # it runs under "sync"

    def all(self):
        thread = self.job("ann")
        for move in self.program.then:
            self.counts[f"then {move}"] += 1
            thread = self.afterwards(thread, move)
        if (found := self.world.effects()) != self.effects:
            raise Difference("effects", found, self.effects)

    def afterwards(self, thread, move):
        if move == "rival":
            self.job("bob")
            return thread
        return self.finish(thread, self.submit(thread) if move == "again" else self.fork(thread))

    def job(self, who):
        self._threads += 1
        thread = f"{who} {self._threads}"
        return self.finish(thread, self.submit(thread))

    def finish(self, thread, ending):
        """Gives the thread on which the job was finished."""
        while True:
            self._judge(ending)
            if ending.error == "StaleFlag":
                self._require_a_reason_for(thread, ending)
                return self.job(thread.split()[0])  # as the error says
            if not (ending.error or ending.questions or self.state(thread).next):
                self._compare(thread)
                return thread
            ending = self._move(thread, ending, self._next_move(ending))

    def _judge(self, ending):
        if wrong := self.world.rows("wrong"):
            raise Difference(" ".join(wrong[0][0].split()[:2]).rstrip("0123456789"), wrong[0][0])
        if ending.error not in ("", "mistyped", "StaleFlag", *STOPS):
            raise Difference(f"error {ending.error}", ending.text)

    def _next_move(self, ending):
        """The first that is left of those that could make a difference here."""
        asked = ending.questions[0] if ending.questions else None
        is_guards = asked and isinstance(asked.value, dict)
        is_stopped = ending.error or (is_guards and asked.value["kind"] == "doubt")
        fits = {
            "recover": is_stopped or (asked and any(it.stopped_threads for it in self.ledger.check())),
            "leave in doubt": ending.error,
            "bare": asked,
            "mistype": is_guards or (asked and asked.response_schema),
        }
        place = next((n for n, move in enumerate(self.moves) if fits.get(move, True)), None)
        return "answer" if place is None else self.moves.pop(place)

    def _move(self, thread, ending, move):
        self.counts[move] += 1
        if move == "rival":
            moves, self.moves = self.moves, []
            self.job("bob")
            self.moves = moves
            return ending
        if move != "leave in doubt" and (ending.error or move in ("recover", "resume")):
            self.settle()
        if move == "recover" and self._may_recover:
            return self.recover(thread, ending)
        if move == "fork":
            return self.fork(thread)
        is_bare = move == "bare" and len(ending.questions) == 1 and not self._may_ask_two_at_once()
        if move == "resubmit" or not self._can_resume(thread, ending, is_bare):
            return self.submit(thread)
        if not ending.questions or move in ("resume", "recover"):
            return self.run(thread, None)
        question = ending.questions[0]
        is_mistyped = move == "mistype" and (isinstance(question.value, dict) or question.response_schema)
        reply = {"txet": "yes"} if is_mistyped else self._reply(question)
        ended = self.run(thread, Command(resume=reply if is_bare else {question.id: reply}))
        # A model that is told to call alone calls again, and a twin asks in the same words.
        may_come_again = is_mistyped or self.world.rows("fault") or among(self.program, Tools, Fan)
        is_own = isinstance(question.value, str) and not may_come_again
        if is_own and [it.value for it in ended.questions] == [question.value]:
            raise Difference("asked again", question.value)
        return ended._replace(questions=ending.questions[:1]) if ended.error == "mistyped" else ended

    def _may_ask_two_at_once(self):
        """LangGraph then refuses a bare answer, even if it shows only one of them."""
        in_calls = any(among(it.calls, InTask) for it in among(self.program, Tools) if len(it.calls) > 1)
        return in_calls or runs_side_by_side(self.program)

    def _reply(self, question):
        if not isinstance(value := question.value, dict):
            return answer_to(value)
        if value["kind"] == "gate":
            return answer(question, next(it.gate for it in among(self.program, Effect) if it.name == value["name"]))
        return answer(question, self._verdict(value["name"], value["key"]))

    def _sent(self, name, key):
        return self.world.sent_under(key)

    def _verdict(self, name, key):
        if sent := self._sent(name, key):
            self.world.note("settled", name)
        return Applied(self.builder.results[name](*sent)) if sent else NotApplied()

    def settle(self):
        eventually(lambda: not list(self.ledger.entries(status="running")), 20)
        for entry in list(self.ledger.entries(status="in_doubt")):
            self._require_a_cause_of(entry)
            self.counts["verdict"] += 1
            self.story.append(f"settles {entry.name}")
            self.ledger.resolve(entry, self._verdict(entry.name, entry.key), reason="looked")

    # Runs

    def _input(self, who):
        return {"who": who, "item": "", "messages": [HumanMessage(f"I am {who}")], "log": ["input"]}

    def _invoke(self, graph, *args, **options):
        return asyncio.run(graph.ainvoke(*args, **options)) if self.program.is_async else graph.invoke(*args, **options)

    def state(self, thread):
        return self.graph.get_state({"configurable": {"thread_id": thread}})

    def submit(self, thread):
        if self.program.root == "entrypoint" and self._has_a_bare_answer(thread):  # a new input would be given it
            self.saver.delete_thread(thread)
        return self.run(thread, self._input(thread.split()[0]))

    def fork(self, thread):
        """Time travel to a step that has begun, or to one between two."""
        history = [it for it in self.graph.get_state_history({"configurable": {"thread_id": thread}}) if it.next]
        if not history:
            return self.submit(thread)
        return self.run(thread, None, history[self._runs % len(history)].config["configurable"]["checkpoint_id"])

    def run(self, thread, given, checkpoint=None):
        world = self.world
        self._runs += 1
        if self._runs > MOST_RUNS:
            raise Difference("no progress")
        world.by, world.control = "a person", RunControl()
        world.setting = self._settings_of[thread] = self._runs
        configurable = {"thread_id": thread, **({"checkpoint_id": checkpoint} if checkpoint else {})}
        options = {"durability": self.durability, "control": world.control, **self._options}
        if self.program.settings:
            configurable, options = configurable | {"to": OSLO, "run": self._runs}, options | {"context": OSLO}

        def work():
            result = self._invoke(self.graph, given, {"configurable": configurable}, **options)
            return Ending(questions=tuple((result or {}).get("__interrupt__", ())))

        ending = self._in_a_worker(work)
        self.story.append(
            f"{thread}: {given if not isinstance(given, dict) else 'input'} {checkpoint or ''} -> {ending}"
        )
        self.counts[ending.error or ("question" if ending.questions else "ran")] += 1
        return ending

    def recover(self, thread, ending):
        options = {"guards": self.builder.guards, "concurrency": 1}
        if self.program.settings in ("both", "context"):
            options["context"] = OSLO
        if self.program.settings in ("both", "config"):
            options["config"] = lambda id: {"configurable": {"to": OSLO, "run": self._settings_of[id]}}
        self.world.by, self.world.control, self.world.setting = "recover", RunControl(), self._settings_of[thread]

        def work():
            for entry in list(self.ledger.check()):  # a rival's job is finished, or left for good
                for other in set(entry.stopped_threads) - {thread}:
                    with contextlib.suppress(Exception):
                        self.ledger.dismiss(entry.id, thread_id=other, reason="it was run on another thread")
            rows = (
                asyncio.run(arecover(self.graph, **options))
                if self.program.is_async
                else recover(self.graph, **options)
            )
            return next((Ending(row.outcome, row.why) for row in rows if row.thread_id == thread), Ending("not listed"))

        row = self._in_a_worker(work)
        self.story.append(f"{thread}: recover -> {row}")
        self.counts[f"recover: {row.error}"] += 1
        if row.error == "redeliver":
            self._require_a_reason_to_redeliver(row.text)
            return self.submit(thread)
        has_run = row.error in ("resumed", "killed", "failed") or "it was resumed" in row.text
        if has_run and not ending.error and any(isinstance(it.value, str) for it in ending.questions):
            raise Difference("recover ran a thread that waits for an answer")
        if row.error in ("resumed", "gone_on"):
            state = self.state(thread)
            return Ending("GraphDrained" if state.tasks else "")  # only a run shows which of its questions are open
        if row.error == "failed" and row.text.partition(":")[0] not in STOPS:
            return Ending(row.text.partition(":")[0], row.text)
        return Ending("killed") if has_run else ending

    def _in_a_worker(self, work):
        """In a process of its own, if it could be killed."""

        def caught():
            try:
                return work()
            except Exception as error:
                return Ending("mistyped" if is_invalid_resume(error) else type(error).__name__, str(error)[:300])

        if not self._may_be_killed():
            return caught()
        self.saver.close()
        reader, writer = os.pipe()
        if not (pid := os.fork()):
            try:
                os.write(writer, pickle.dumps(caught()))
                eventually(lambda: not list(self.ledger.entries(status="running")), 20)
            finally:
                os._exit(0)
        os.close(writer)
        with open(reader, "rb") as pipe:
            data = pipe.read()
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        return Ending("killed") if status == -signal.SIGKILL else pickle.loads(data)

    def _may_be_killed(self):
        is_doomed = len(self.world.rows("doomed")) > len(self.world.rows("died"))
        return is_doomed or any(kind.startswith("killed") for *_, kind in self.world.faults_left())

    def _can_resume(self, thread, ending, is_bare):
        """A queue's worker resubmits where a resume would go wrong with no guard in the graph."""
        saved = self.saver.get_tuple({"configurable": {"thread_id": thread}})
        if saved is None or not self.state(thread).tasks or (ending.error == "killed" and self.durability == "exit"):
            return False
        inner = self.saver.list({"configurable": {"thread_id": thread}})
        writes = [w for it in inner if it.checkpoint["id"] >= saved.checkpoint["id"] for w in it.pending_writes]
        handlers = [it.name for it in self.program.body if getattr(it, "handler", "") not in ("", "runs")]
        if any(channel == "__error_source_node__" and node in handlers for _, channel, node in writes):
            return False  # only the handler would run
        failed = {task for task, channel, _ in writes if channel == "__error__"}
        wrote = {channel for task, channel, _ in writes if task in failed and not channel.startswith("__")}
        if wrote - {"ui"}:
            return False  # the node would be taken for finished
        return is_bare or not self._has_a_bare_answer(thread)  # it would go to the next question

    def _has_a_bare_answer(self, thread):
        """To a question that was not the guard's."""
        saved = self.saver.get_tuple({"configurable": {"thread_id": thread}})
        writes = saved.pending_writes if saved else ()
        bare = [value for task, channel, value in writes if channel == "__resume__" and not task.strip("0-")]
        return any(it and "question" not in it for it in bare)

    # Judging

    def _compare(self, thread):
        program, values, who = self.program, self.state(thread).values, thread.split()[0]
        settled = [it for it in among(program, Effect) if [it.name] in self.world.rows("settled")]
        if runs_side_by_side(program):  # LangGraph loses a `@task`'s writes if its node ends before its step
            settled += among(program, InTask)
        excused = {it.name + item for it in among(tuple(settled), Effect) for item in ("", *"12ab")}
        found, right = (outcome_of(program, it, excused) for it in (values, self.reference))
        if found != right:
            field = next(name for name in right if found[name] != right[name])
            raise Difference(f"state {field}", found[field], right[field])
        people = {it.text for it in values.get("messages", ()) if it.text.startswith("I am ")}
        if values.get("who", who) != who or people - {f"I am {who}"}:
            raise Difference("another's input", thread, values.get("who"), people)

    def _require_a_cause_of(self, entry):
        """A question, a refusal or a drain leaves no doubt."""
        program, struck = self.program, [self.program.faults[number] for number, _ in self.world.rows("fault")]
        harmful = {name for name, kind in struck if kind not in ("refused", "refused in a group", "drain")}
        inside = {it.name for it in among(next(e for e in among(program, Effect) if e.name == entry.name), Effect)}
        # An async run cancels what is under way when a sibling fails, and a `ToolNode` also when one asks.
        is_crowded = runs_side_by_side(program) and (struck or self.counts["mistype"] or self.counts["StaleFlag"])
        is_crowded = is_crowded or any(len(it.calls) > 1 for it in among(program, Tools))
        has_timeout = any(kind == "hang" for _, kind in program.faults)
        was_cut_short = is_crowded and (program.is_async or any(kind.startswith("killed") for _, kind in struck))
        if not (harmful & inside or has_timeout or was_cut_short):
            raise Difference("needless doubt", entry.name, entry.error)

    def _require_a_reason_for(self, thread, ending):
        """`StaleFlag` is for a thread that has the update and no `Flags`, or whose history has gaps."""
        nodes = [it for it in among(self.program, Guarded) if ending.text.startswith(f"{it.name}[")]
        if not nodes or nodes[0].flag == "Flags" or not nodes[0].effect.adds:
            raise Difference("needless StaleFlag", ending.text)
        has_it = any(name.startswith(nodes[0].name) for name in (self.state(thread).values or {}).get("log", ()))
        if not has_it and nodes[0] in self.program.body and self.durability == "sync":
            raise Difference("needless StaleFlag", ending.text)

    def _require_a_reason_to_redeliver(self, why):
        """An ordinary program that has only failed, or been killed, is plain."""
        program = self.program
        nodes = among(program, Plain, Guarded)
        is_ordinary = not (
            any(it.handler or it.breakpoint for it in nodes)
            or any(among(it.steps, Sub) or it.pushes for it in among(program, Effect))
            or runs_side_by_side(program)
            or program.settings not in ("", "both")
            or self.durability != "sync"
        )
        has_only_failed = not any(self.counts[it] for it in ("fork", "resubmit", "then again", "then fork"))
        is_first = self.counts["recover"] == 1 and not self.counts["GraphDrained"]
        if is_ordinary and has_only_failed and is_first and not self.world.rows("died"):
            raise Difference("needless redelivery", why)
