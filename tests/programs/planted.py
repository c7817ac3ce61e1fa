"""The rules about LangGraph, each with the edit that takes it out, and a seed or a program to show it."""

from guardednodes._guard import selectors
from guardednodes._langgraph import flag_owner, internals, misuse, node_guard, tries
from guardednodes._langgraph.agents import late, lines, nesting, pin, turn
from guardednodes._langgraph.replay import alone, faithful, once, positions, trace
from guardednodes._langgraph.resume import plain, position, settings
from guardednodes._protocol import attempt, policy, reports, visit

from .spec import Ask, Effect, Guarded, Plain, Program, Tools

Positions, Trace, Faithful = positions.Positions, trace.Trace, faithful.Faithful

RESUBMITTED = Program((Guarded(Effect("e", adds=True), router=(Ask("q"),)),), moves=("resubmit",))
RESUBMITTED_UNSAVED = Program(
    (Plain("n", steps=(Ask("q"),)), Tools("m", (Effect("e1", adds=True), Effect("e2")))),
    durability="exit",
    faults=(("e2", "dropped"),),
    moves=("answer", "resubmit"),
)

RULES = {
    "a visit uses up its answers": (Positions._use_up, "max(self.was.answers, ", "max(0, ", 6),
    "a question that passes is recorded": (Trace._leave_with, "yield from self._keep(text)", "pass", 22),
    "an effect's answer is found where it was asked": (
        trace._place_of_answer,
        "trace.positions.place_for(trace.role)",
        "None",
        5159,
    ),
    "an answer for a subgraph that does not run is dropped": (Positions.leave, "was.is_deeper", "False", 181),
    "a question that was replaced has no place": (Positions.load, "was.is_open and", "False and", 1577),
    "a bare answer is struck out": (internals.Frame.take_bare_answer, "and holders", "and False", 1234),
    "an effect's tasks have their own numbers": (trace._TaskNumbers.__call__, "self._callers()", "()", 11),
    "its tasks' side writes are replayed": (Faithful._to_write, 'beside.get("task_writes", ())', "()", 863),
    "its tasks' questions are dropped with it": (Positions.leave, "task.frame.drop_questions_of_calls()", "pass", 181),
    "a visit uses up its subgraph numbers": (Positions.leave, "self._subgraphs() - self.subgraphs", "0", 4250),
    "a killed effect's subgraphs are counted": (Trace._read, "if seen.records and", "if False and", 13894),
    "a guard asks alone": (alone.shares_answers, "len(calls) > 1", "False", 424),
    "side writes are replayed": (Faithful._to_write, 'beside.get("writes", ())', "()", 20),
    "side writes are withdrawn": (Trace.withdraw, "if not writes:", "if True:", 2249),
    "side writes are not saved beside an error": (Trace._drop_if_task_fails, "if writes and", "if False and", 672),
    "only what changed is replayed": (Faithful._keep, "if self._before:", "if False:", 253),
    "an update keeps its types": (node_guard._to_store, "visit.codec.to_store(result, visit.blank())", "result", 13),
    "an untracked value is not stored": (Faithful._keep, "if not self._is_untracked(field)", "", 10),
    "a message keeps its id": (faithful._named, "if message.id is None", "if False", 13),
    "a reducer gets an update once": (once.give, "if suspect :=", "if suspect := None and", 205),
    "one of two siblings gives it": (once.give, "if is_certain and", "if False and", 30),
    "a step that was left behind gave nothing": (once._may_have, "if keeps_own_state or", "if True or", RESUBMITTED),
    "an input that was not saved leaves a step behind": (
        internals.had_input_between,
        "bool(taken > before)",
        "False",
        RESUBMITTED_UNSAVED,
    ),
    "a Send's Flags are the graph's": (node_guard.NodeGuard.flag_in, "and internals.is_sent()", "and False", 132),
    "a mistyped answer is asked for again": (Trace._carry_out, "is_invalid_resume(error)", "False", 95),
    "a drain lets an effect end": (trace._with_late_drain, "control is None or", "True or", 154),
    "a group is judged by its errors": (attempt.proves_not_applied, "all(map(proves, leaves(error)))", "False", 56),
    "recover waits for an answer": (plain.open_question, "question.id not in answered", "False", 7671),
    "recover runs no error handler": (plain.unaccounted_for, "task.has_handler", "False", 8),
    "recover strikes out a used answer": (
        position.Position.strike_out_bare_answer,
        "if self.saved and",
        "if False and",
        1525,
    ),
    "recover passes no subgraph's breakpoint": (plain._is_past_breakpoints, "if has_begun or", "if True or", 1649),
    "recover keeps the run's breakpoints": (settings.arguments_for, "run.before", "None", 4282),
    "recover needs the run's context": (settings.arguments_for, "_require_context(at, run, context)", "pass", 335),
    "recover needs the run's config": (settings._find, "digest(value, at.thread) == wanted", "True", 203),
    "recover resumes after a timeout": (plain._failed_by_itself, "any(is_a_cause)", "False", 29081),
}

# The same for `generate_mistake`.
CHECKS = {
    "a flag covers one input": (flag_owner.require_own, "    if is_stale:", "    if False:", 9),
    "a retry with no ledger is a doubt": (tries._try, "if earlier and not (", "if False and not (", 27),
    "a changed request is a conflict": (visit._rounds, "changed = taken and", "changed = False and", 1),
    "a key function is asked twice": (selectors.KeySelector.parts_so_far, "!= parts", "is None", 2),
    "a send that read no key is not sent again": (reports.change_for, "if is_unsettled and", "if False and", 3),
    "nor is one from before dedupes_for": (attempt.resend_by, 'SENDS.read(record) != "keyed"', "False", 22),
    "a cache is refused": (misuse.checked, "if level.is_cached", "if False", 5),
    "two functions with one name are refused": (misuse.checked, "if id is not None and", "if False and", 6),
    "a result is its owner's": (policy.Visit.may_see, "self.own_threads is None", "True", 7),
    "a younger ledger stops a resume": (visit._require_older_ledger, "if is_younger and", "if False and", 8),
}

CHATS = {
    "twins are two effects": (lines.asker, "return Order.BESIDE", "return Order.APART", 11),
    "a line remembers its messages": (pin.Pin.going_on, "[self.spoken, *new]", "new", 2),
    "a stopped call gets a reply": (late.answer, "missing.append(reply)", "pass", 2),
    "a late reply in its own turn is read": (late.answer, "has_result and is_own_turn", "False", 41),
    "one in a new turn is not yet read": (late.answer, "has_result and is_own_turn", "has_result", 11),
    "a turn's end reads its replies": (turn.AgentTurn.end, "if spoken else ()", "if False else ()", 32),
    "a node's two runs count apart": (nesting.asker, "if other.number != mine.number", "if False", 17),
    "a loop's runs count apart": (nesting.asker, "is_same_run or led_here(other, its_input, depth)", "False", 7),
    "a resumed loop's runs count apart": (nesting.asker, " or led_here(other, its_input, depth)", "", 20),
    "a fork's run is the same run": (nesting.asker, " and not were_left_behind(loop, [other.checkpoint])", "", 7),
}
