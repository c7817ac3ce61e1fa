"""The ledger: one implementation, over thin SQLite and Postgres dialects."""
