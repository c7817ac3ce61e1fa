"""The short run."""

import pytest
from support import missing, postgres

from .run import OF_WORKERS, run
from .stores import STORES


@pytest.mark.timeout(600)
@pytest.mark.slow
@pytest.mark.parametrize("store", STORES)
def test_nothing_is_repeated_or_lost_outside_the_stated_exceptions(store):
    if not postgres.find("initdb"):
        missing("Postgres is not installed.")
    result = run(store, 40, seed=0)
    assert (result.problems, set(result.faults)) == ([], {*OF_WORKERS, *STORES[store].weights})
    assert result.doubts, "no fault hit an effect"
