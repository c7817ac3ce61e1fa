"""No schedule within the bounds breaks an invariant."""

import pytest

from guardednodes._model.machines import MACHINES

from .scenarios import SCENARIOS
from .search import search


@pytest.mark.timeout(900)
@pytest.mark.slow
def test_no_schedule_breaks_an_invariant_and_every_arrow_of_every_table_is_taken():
    taken = set().union(*(search(scenario).arrows for scenario in SCENARIOS.values()))
    assert taken == {(machine.name, *arrow) for machine in MACHINES for arrow in machine.arrows}


@pytest.mark.parametrize("name", [name for name, scenario in SCENARIOS.items() if scenario.bound == 1][::15])
def test_no_schedule_of_a_sample_of_the_scenarios_breaks_an_invariant(name):
    assert search(SCENARIOS[name]).endings
