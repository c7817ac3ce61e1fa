"""The ledger, the same over every store: its public methods, leases, and the gateway that each call goes through."""
