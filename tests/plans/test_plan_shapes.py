"""Making a plan: its order, its equality, its pictures, and what it refuses."""

import functools
import io
from xml.etree import ElementTree

import pytest
from PIL import Image
from support.modes import Mode
from support.plans import World

from guardednodes import Idempotent, Irreversible, Plan, PlanError, SQLiteLedger, guarded_node, pure_node


@pytest.fixture
def world(far, ledger):
    return World(far, ledger, Mode("sync"))


@pure_node
def think(state): ...


@guarded_node(recovery=Idempotent())
def upsert(state): ...


def test_irreversible_steps_move_behind_all_that_can_be_undone(world):
    a, b = world.steps("ab")
    d, e = world.step("d", Irreversible), world.step("e", Irreversible)
    assert Plan([d, a, e, upsert, b, think]).steps == (a, upsert, b, d, e, think)
    assert Plan({e: [], d: [], think: [], b: [a], a: []}).steps == (think, a, b, e, d)
    assert Plan([think, e, a, b]).mirror().steps == (e, b, a)


def test_plans_are_equal_when_their_steps_and_arrows_are(world):
    a, b, c = world.steps("abc")
    plan = Plan({c: [a, b], a: [], b: []})
    assert plan == plan.mirror().mirror() == Plan({b: [], a: [], c: [b, a]})
    assert Plan([a, b]) == Plan({a: [], b: [a]})
    assert len({plan, plan.mirror().mirror(), plan.mirror(), Plan([a, b, c]), Plan([b, a, c])}) == 4


def test_a_plan_prints_and_draws_each_step_and_the_point_of_no_return(world):
    plan = Plan([think, world.step("e", Irreversible), world.step("a")])
    assert str(plan).splitlines()[1:] == [
        "   step   class         undo             after",
        "1  think  pure          nothing to undo",
        "2  a      reversible    <lambda>         think",
        "---- commit: the point of no return ----",
        "3  e      irreversible  no undo          a",
    ]
    texts = [list(ElementTree.fromstring(shown._repr_svg_()).itertext()) for shown in (plan, plan.mirror())]
    assert {"think", "a", "e", "point of no return"} <= set(texts[0])
    assert "undoes a" in texts[1] and "think" not in texts[1]
    assert len(Image.open(io.BytesIO(plan._repr_png_())).getcolors(10**6)) > 5


def decorated(node):
    return functools.wraps(node)(lambda state: node(state))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda w, a, e: [], "empty"),
        (lambda w, a, e: {}, "empty"),
        (lambda w, a, e: a, "list of steps"),
        (lambda w, a, e: [a, w.step("b", None)], "b does not say how it is recovered.*Reversible"),
        (lambda w, a, e: [a, print], "print is not a pure or guarded node"),
        (lambda w, a, e: [(think, a)], "Unpack it"),
        (lambda w, a, e: [decorated(a)], "decorator around the step a"),
        (lambda w, a, e: [a, a], "a is listed twice"),
        (lambda w, a, e: [a, w.step("a")], "Two steps are named a"),
        (lambda w, a, e: [a, w.step("b", flag="a")], "a and b share flag='a'"),
        (lambda w, a, e: {a: [think], think: [a]}, "cycle: a -> think -> a"),
        (lambda w, a, e: {a: [a]}, "cycle"),
        (lambda w, a, e: {a: [think]}, "a needs think, which is not a step"),
        (lambda w, a, e: {a: ["e"], e: []}, "by the node itself"),
        (lambda w, a, e: {a: think, think: []}, "must be a list"),
        (lambda w, a, e: {a: [e], e: []}, "a can be undone but needs e"),
        (lambda w, a, e: {a: [think], think: [e], e: []}, "a can be undone but needs e"),
        (lambda w, a, e: [e, think, a], "past the pure step think"),
        (lambda w, a, e: [a, w.step("b", ledger=SQLiteLedger("other.db"))], "a and b have different ledgers"),
        (lambda w, a, e: [guarded_node(lambda s: 0, flag="a", recovery=Irreversible())], "has no ledger"),
    ],
)
def test_a_plan_that_cannot_run_safely_is_refused_when_it_is_made(make, message, world):
    with pytest.raises(PlanError, match=message):
        Plan(make(world, world.step("a"), world.step("e", Irreversible)))
