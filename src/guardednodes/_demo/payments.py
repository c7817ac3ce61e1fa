"""A payment service that really counts. It keeps its books in a file, so they outlive a kill."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path


class Payments:
    def __init__(self, folder: Path) -> None:
        self._books = folder / "charges.jsonl"
        self._books.touch()
        self.after_charging: Callable[[], None] | None = None  # a fault, which strikes once

    def _keys(self) -> list[str | None]:
        return [json.loads(line)["key"] for line in self._books.read_text().splitlines()]

    @property
    def charges(self) -> int:
        return len(self._keys())

    def charge(self, amount: int, idempotency_key: str | None = None) -> str:
        """Gives the receipt. A key that it has seen gets its first receipt again, and no charge."""
        keys = self._keys()
        if idempotency_key is not None and idempotency_key in keys:
            return f"rcpt-{keys.index(idempotency_key) + 1:03}"
        with self._books.open("a") as books:
            books.write(json.dumps({"amount": amount, "key": idempotency_key}) + "\n")
        fault, self.after_charging = self.after_charging, None
        if fault:
            fault()
        return f"rcpt-{len(keys) + 1:03}"
