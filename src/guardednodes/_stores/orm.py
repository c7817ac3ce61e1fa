"""Noticing that an effect's SQLAlchemy session never sent its changes, before the effect is recorded as done."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

from .._model.errors import GuardConfigError

_watched: dict[object, Sessions] = {}  # by connection


class Sessions:
    """The sessions on one connection."""

    def __init__(self) -> None:
        self._has_dropped: dict[Any, bool] = {}  # by session: whether it has let go of a change since its last flush

    @contextlib.contextmanager
    def on(self, connection: object) -> Iterator[None]:
        if "sqlalchemy.orm" in sys.modules:
            _listen()
        _watched[connection] = self
        try:
            yield
        finally:
            del _watched[connection]

    def note(self, session: Any, *, has_dropped: bool) -> None:
        self._has_dropped[session] = has_dropped

    def require_flushed(self) -> None:
        for session, has_dropped in self._has_dropped.items():
            if has_dropped or session.new or session.deleted or any(map(session.is_modified, session.dirty)):
                raise GuardConfigError(
                    "The effect left changes in a Session that it never flushed, so nothing was committed. "
                    "Make them inside `with Session(current_connection()) as session, session.begin():`."
                )


@functools.cache
def _listen() -> None:
    from sqlalchemy import event
    from sqlalchemy.orm import Session

    def in_use(session: Any, *_: object) -> None:
        if sessions := _watched.get(session.bind):
            sessions.note(session, has_dropped=False)

    def let_go_of_new(session: Any, _: object) -> None:
        if sessions := _watched.get(session.bind):
            sessions.note(session, has_dropped=True)

    def let_go_of_stored(session: Any, instance: object) -> None:
        if session.bind in _watched and session.is_modified(instance):
            let_go_of_new(session, instance)

    for name in ("after_attach", "after_begin", "after_flush", "after_commit", "after_soft_rollback"):
        event.listen(Session, name, in_use)
    event.listen(Session, "pending_to_transient", let_go_of_new)
    event.listen(Session, "persistent_to_detached", let_go_of_stored)
