"""The protocols: generators that look at the ledger, decide, and ask a driver to act. No I/O, and no clock."""
