"""No schedule within the bounds breaks an invariant."""

import pytest

from guardednodes._model.machines import MACHINES

from .scenarios import SCENARIOS
from .search import search


@pytest.mark.timeout(900)
def test_no_schedule_breaks_an_invariant_and_every_arrow_of_every_table_is_taken():
    taken = set().union(*(search(scenario).arrows for scenario in SCENARIOS.values()))
    assert taken == {(machine.name, *arrow) for machine in MACHINES for arrow in machine.arrows}
