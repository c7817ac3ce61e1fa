"""No schedule within the bounds breaks an invariant."""

from concurrent.futures import ProcessPoolExecutor

import pytest
from support.processes import FORK

from guardednodes._model.machines import MACHINES

from .scenarios import SCENARIOS
from .search import Counterexample, search


def arrows_taken(name):
    try:
        return search(SCENARIOS[name]).arrows
    except Counterexample as found:  # which can't be sent to another process
        raise AssertionError(f"{name}: {found}") from None


@pytest.mark.timeout(900)
@pytest.mark.slow
def test_no_schedule_breaks_an_invariant_and_every_arrow_of_every_table_is_taken():
    with ProcessPoolExecutor(1, FORK) as pool:  # in this process, the search's heap would slow every later fork
        taken = set().union(*pool.map(arrows_taken, SCENARIOS))
    assert taken == {(machine.name, *arrow) for machine in MACHINES for arrow in machine.arrows}


@pytest.mark.parametrize("name", [name for name, scenario in SCENARIOS.items() if scenario.bound == 1][::15])
def test_no_schedule_of_a_sample_of_the_scenarios_breaks_an_invariant(name):
    assert search(SCENARIOS[name]).endings
