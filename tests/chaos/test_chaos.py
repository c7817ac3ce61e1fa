"""The short run."""

import pytest
from support import missing, postgres

from .run import WEIGHTS, run


@pytest.mark.timeout(600)
@pytest.mark.slow
def test_nothing_is_repeated_or_lost_outside_the_stated_exceptions():
    if not postgres.find("initdb"):
        missing("Postgres is not installed.")
    result = run(40, seed=0)
    assert (result.problems, set(result.faults)) == ([], set(WEIGHTS))
    assert result.doubts, "no fault hit an effect"
