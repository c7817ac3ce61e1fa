"""Generated programs end as their references do, and would not with any one rule taken out."""

import pytest
from support.planting import plant

from . import spec
from .chats import generate_chat
from .check import check
from .generate import generate
from .mistakes import generate_mistake
from .planted import CHATS, CHECKS, RULES
from .play import Difference
from .shrink import difference_in, report, shrink
from .spec import Both, Effect, Guarded, InTask, Plain, Program, Sub

BATCH, QUICK, ALL = 20, 20, 300


@pytest.mark.parametrize(
    "first", [pytest.param(it, marks=[pytest.mark.slow] * (it >= QUICK)) for it in range(0, ALL, BATCH)]
)
@pytest.mark.parametrize("make", [generate, generate_mistake, generate_chat])
def test_programs_from_fixed_seeds(make, first):
    for seed in range(first, first + BATCH):
        if difference := difference_in(program := make(seed)):
            pytest.fail(report(seed, *shrink(program, difference)), pytrace=False)


@pytest.mark.parametrize("rule", RULES | CHECKS | CHATS)
@pytest.mark.slow
def test_a_program_differs_without_this_rule(rule, monkeypatch):
    *edit, seed = (RULES | CHECKS | CHATS)[rule]
    make = generate if rule in RULES else generate_mistake if rule in CHECKS else generate_chat
    check(program := make(seed) if isinstance(seed, int) else seed)
    plant(monkeypatch, *edit)
    assert difference_in(program, tries=10)


@pytest.mark.slow
def test_a_failure_shrinks_and_prints_as_a_test(monkeypatch):
    *edit, seed = RULES["a visit uses up its answers"]
    plant(monkeypatch, *edit)
    small, difference = shrink(generate(seed), difference_in(generate(seed)))
    assert len(list(spec.walk(small))) <= 5 < len(list(spec.walk(generate(seed))))
    exec(report(seed, small, difference), pasted := {**vars(spec), "check": check})
    with pytest.raises(Difference):
        pasted[f"test_seed_{seed}"]()


def test_a_card_that_is_pushed_in_an_effects_task_is_there_on_a_fork():
    check(Program((Guarded(Effect("e1", steps=(InTask("t2", (Effect("e3", pushes=True),)),))),), then=("fork",)))


def test_a_drain_lets_a_graph_end_that_an_effect_runs_in_a_task():
    effect = Effect("e1", steps=(InTask("t2", (Sub("g3", (Plain("n4"),)),)),))
    check(Program((Guarded(effect),), faults=(("e1", "drain"),)))


def test_a_thread_whose_handler_raised_again_has_not_gone_on_though_nothing_of_that_step_was_saved():
    node = Guarded(Effect("e1", gate=True), handler="raises it again")
    check(Program((node,), durability="exit", faults=(("e1", "lost"),), moves=("recover",)))


def test_a_task_that_is_cancelled_as_its_guard_ends_is_not_taken_for_finished():
    fails = Plain("n1", steps=(Effect("e2", pushes=True), Effect("e3")))
    pushes = Plain("n4", steps=(Effect("e5", steps=(Effect("e6", pushes=True),), pushes=True),))
    faults, moves = (("e6", "refused in a group"), ("e3", "lost")), ("rival", "rival")
    assert not difference_in(Program((Both((fails, pushes)),), is_async=True, faults=faults, moves=moves), tries=30)
