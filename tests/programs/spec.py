"""A program and what happens to it, as values. Printed, they are the Python that makes them."""

import dataclasses
from dataclasses import dataclass


def _short(self):
    """Without the fields that have their defaults."""
    given = [
        repr(value) if field.default is dataclasses.MISSING else f"{field.name}={value!r}"
        for field in dataclasses.fields(self)
        if (value := getattr(self, field.name)) != field.default
    ]
    return f"{type(self).__name__}({', '.join(given)})"


def part(kind):
    kind.__repr__ = _short
    return dataclass(frozen=True, repr=False)(kind)


# Steps: the code of one task. Each gives a text, which ends up in the state or at the far end.


@part
class Ask:
    """An `interrupt`. With `typed` it has a `response_schema`."""

    name: str
    typed: bool = False


@part
class Draft:
    """A call of the one `@task` function that they all share."""

    name: str


@part
class Setting:
    """It reads the run's context and its `configurable`."""

    name: str


@part
class InTask:
    name: str
    steps: tuple


@part
class Sub:
    """A subgraph: called as a step, or added as a node. `checkpointer` is as for `compile`."""

    name: str
    nodes: tuple
    checkpointer: bool | None = None


@part
class Effect:
    """As a step, a guarded function. Among a `Tools`' calls, a guarded tool. It runs its steps, and then sends.

    gate: what a person says to `confirm=True`.
    doubt: "raise", "interrupt", "dedupes" or "reconcile".
    pushes: it calls `push_ui_message`.
    adds: as a node or a tool, it adds to two fields with reducers.
    """

    name: str
    steps: tuple = ()
    gate: bool | None = None
    doubt: str = "raise"
    pushes: bool = False
    adds: bool = False


# Nodes


@part
class Plain:
    """An unguarded node, or tool. `breakpoint` is "compiled" or "passed".

    handler: an error handler that "fails" or "raises it again". One that "runs" has the steps, and its node only fails.
    """

    name: str
    steps: tuple = ()
    retries: bool = False
    handler: str = ""
    breakpoint: str = ""


@part
class Guarded:
    """`flag` is "", "Flag" or "Flags". `returns` is "update", "state", "command", "tuple" or "handle"."""

    effect: Effect
    flag: str = ""
    returns: str = "update"
    router: tuple = ()
    retries: bool = False
    handler: str = ""
    breakpoint: str = ""

    @property
    def name(self):
        return self.effect.name


@part
class Loop:
    """The node runs twice, with a key for each time."""

    node: Plain | Guarded


@part
class Fan:
    """A `Send` for each item, which is in the key. With `carries` it has the flag too."""

    node: Guarded
    items: str = "ab"
    carries: bool = False


@part
class Both:
    nodes: tuple


@part
class Tools:
    """A model makes these calls in one message, through a plain `ToolNode` or with `agent` through `create_agent`."""

    name: str
    calls: tuple
    agent: bool = False


@part
class Program:
    """`root` is "graph" for nodes, "entrypoint" for steps, or "agent" for one `Tools`.

    faults: each is an effect's name and what goes wrong at its next try.
    moves: what is done at each pause or stop, in turn. After the last, it is answered or resumed.
    then: what is done once the job has finished.
    mistake: one of those in `mistakes.py`, and the effect in whose guard it is made.
    """

    body: tuple
    root: str = "graph"
    is_async: bool = False
    durability: str = "sync"
    settings: str = ""  # if its runs have any, which `recover` is given: "context", "config" or "both"
    faults: tuple = ()
    moves: tuple = ()
    then: tuple = ()
    mistake: tuple = ()


def walk(value):
    """Every part in it."""
    if isinstance(value, tuple):
        for item in value:
            yield from walk(item)
    elif dataclasses.is_dataclass(value):
        yield value
        for field in dataclasses.fields(value):
            yield from walk(getattr(value, field.name))


def among(value, *kinds):
    return [it for it in walk(value) if isinstance(it, kinds)]


def runs_side_by_side(program):
    """Some of its tasks do. The calls of a plain `ToolNode` are one task."""
    return bool(among(program, Both, Fan)) or any(it.agent and len(it.calls) > 1 for it in among(program, Tools))


# Agents that have only the one line


@part
class Run:
    """A call of the shell. With `fails` it lands and returns an error. With `asks` it asks a person first."""

    command: str
    fails: bool = False
    asks: bool = False


@part
class Delegate:
    """A call of the unguarded tool that runs a sub-agent, whose model writes these messages."""

    messages: tuple


@part
class Message:
    calls: tuple


@part
class Turn:
    messages: tuple


@part
class Chat:
    """`place` is where the agent is: the "root", a graph's "node", run "twice" by one node, in a "loop", or in a "fan".

    retries: `ToolRetryMiddleware` is listed after the guard, and the node around the agent has a `RetryPolicy`.
    doubts: the model does not believe a late reply, and makes that call again.
    faults: each is the number of a try of the shell, and what goes wrong there.
    moves and then: as for a `Program`, but `then` follows each turn.
    """

    turns: tuple
    place: str = "root"
    is_async: bool = False
    durability: str = "sync"
    retries: bool = False
    doubts: bool = False
    faults: tuple = ()
    moves: tuple = ()
    then: tuple = ()
