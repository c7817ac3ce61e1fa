import asyncio

from .processes import eventually


def warm(ledger):
    """Until a batch has a connection."""

    async def is_answered():
        if ahead := ledger._backend.store.fetch_ahead([], [], payloads=False):
            await ahead.trip.arrival
        return ahead and ahead.trip.reply is not None

    ledger.get("0")
    eventually(lambda: asyncio.run(is_answered()))
    return ledger
