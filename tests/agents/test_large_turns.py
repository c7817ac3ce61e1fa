"""A turn at the size of a batch job."""

import pytest
from langchain_core.tools import tool
from support import STORES
from support.modes import Mode
from support.travel import SoldOut, Travel

from guardednodes import guarded_function


@pytest.mark.parametrize("opener", STORES, indirect=True)
@pytest.mark.slow
def test_a_turn_that_makes_two_thousand_guarded_calls_and_fails_is_rolled_back(far, opener):
    trip, invited = Travel(far, opener(), Mode("sync")), []
    invite = guarded_function(lambda guest: invited.append(guest), name="invite", key="guest", ledger=trip.ledger)

    @tool
    def party(trip: str):
        """Invite everyone."""
        for guest in range(2001):
            invite(guest)
        raise SoldOut

    trip.ask(trip.agent(tools=[trip.tool("hotel"), party]), "hotel, party")
    assert (invited, far.effects, list(trip.ledger.check())) == (list(range(2001)), ["hotel", "undo hotel"], [])
