"""The rules of a faithful replay and of `recover`, each with the edit that takes it out and a seed that shows it."""

from guardednodes._langgraph import internals, node_guard
from guardednodes._langgraph.replay import alone, faithful, once, positions, task, trace
from guardednodes._langgraph.resume import plain, position, settings
from guardednodes._protocol import attempt

Positions, Trace, Faithful = positions.Positions, trace.Trace, faithful.Faithful

RULES = {
    "a visit uses up its answers": (Positions._use_up, "max(self.was.answers, ", "max(0, ", None),
    "a question that passes is recorded": (Trace._leave_with, "yield from self._keep(text)", "pass", None),
    "an effect's answer is found where it was asked": (
        trace._place_of_answer,
        "trace.positions.place_for(trace.role)",
        "None",
        None,
    ),
    "an answer for a subgraph that does not run is dropped": (Positions.leave, "was.is_deeper", "False", None),
    "a question that was replaced has no place": (Positions.load, "was.is_open and", "False and", None),
    "a bare answer is struck out": (internals.Frame.take_bare_answer, "and holders", "and False", None),
    "an effect's tasks have their own numbers": (trace._TaskNumbers.__call__, "self._callers()", "()", None),
    "its tasks' side writes are replayed": (Faithful._to_write, 'beside.get("task_writes", ())', "()", None),
    "its tasks' questions are dropped with it": (Positions.leave, "task.frame.drop_questions_of_calls()", "pass", None),
    "a visit uses up its subgraph numbers": (Positions.leave, "self._subgraphs() - self.subgraphs", "0", None),
    "a killed effect's subgraphs are counted": (Trace._read, "if seen.records and", "if False and", None),
    "a guard asks alone": (alone.shares_answers, "len(calls) > 1", "False", None),
    "side writes are replayed": (Faithful._to_write, 'beside.get("writes", ())', "()", None),
    "side writes are withdrawn": (Trace.withdraw, "if not writes:", "if True:", None),
    "side writes are not saved beside an error": (task.Task.note_recorded, "if writes:", "if False:", None),
    "only what changed is replayed": (Faithful._keep, "if self._before:", "if False:", None),
    "an update keeps its types": (node_guard._to_store, "visit.codec.to_store(result, visit.blank())", "result", None),
    "an untracked value is not stored": (Faithful._keep, "if not self._is_untracked(field)", "", None),
    "a message keeps its id": (faithful._named, "if message.id is None", "if False", None),
    "a reducer gets an update once": (once.give, "if suspect :=", "if suspect := None and", None),
    "one of two siblings gives it": (once.give, "if is_certain and", "if False and", None),
    "a step that was left behind gave nothing": (once._may_have, "if keeps_own_state or", "if True or", None),
    "a Send's Flags are the graph's": (node_guard.NodeGuard.flag_in, "and internals.is_sent()", "and False", None),
    "a mistyped answer is asked for again": (Trace._carry_out, "is_invalid_resume(error)", "False", None),
    "a drain lets an effect end": (trace._with_late_drain, "control is None or", "True or", None),
    "a group is judged by its errors": (attempt._proves_not_applied, "all(map(proves, leaves(error)))", "False", None),
    "recover waits for an answer": (plain.open_question, "question.id not in answered", "False", None),
    "recover runs no error handler": (plain.unaccounted_for, "task.has_handler", "False", None),
    "recover strikes out a used answer": (
        position.Position.strike_out_bare_answer,
        "if self.saved and",
        "if False and",
        None,
    ),
    "recover passes no subgraph's breakpoint": (plain._is_past_breakpoints, "if has_begun or", "if True or", None),
    "recover keeps the run's breakpoints": (settings.arguments_for, "run.before", "None", None),
    "recover needs the run's context and config": (
        settings.arguments_for,
        "runs = [RunFacts.from_text(stop.run) for",
        "runs = [RunFacts.from_text(stop.run)._replace(context={}, configurable={'thread_id': digest(at.thread, at.thread)}) for",
        None,
    ),
    "recover resumes after a timeout": (plain._failed_by_itself, "any(is_a_cause)", "False", None),
}
