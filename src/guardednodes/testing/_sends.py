"""Sends that go wrong: one whose reply is lost, and one that lands after its caller has given up."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import re
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NamedTuple, TypeVar, cast

from .._drivers.run import loop_is_running
from .._protocol.ops import Act, Call
from ._faults import Place
from ._throwaway import Clock

O = TypeVar("O", Act, Call)  # noqa: E741

# How clients name an error that can come after the far end has acted. A timeout in connecting is none of them.
_PROVES_NOTHING = re.compile(
    r"(Read|Write|Socket|Server|Gateway|Response|API)Timeout(Error)?|ReadError|RemoteProtocolError"
    r"|\w*Disconnected(Error)?|(API)?ConnectionError|ConnectionResetError"
)


def no_reply(usual: type[Exception], place: Place, not_applied: Callable[[Exception], bool] | None = None) -> Exception:
    """The error for a send with no reply. If a guard's `not_applied` would believe any such error, it is that one."""
    text = f"crash_test gave no reply at {place.name}"
    for kind in [usual, TimeoutError, *_kinds_of_silence()] if not_applied else ():
        with contextlib.suppress(Exception):
            error: Any = kind.__new__(kind, text)  # each client's constructor wants something else
            if not_applied and not_applied(error):
                return cast(Exception, error)
    return usual(text)


def _kinds_of_silence() -> list[type[Exception]]:
    def below(kind: type[Exception]) -> Iterator[type[Exception]]:
        for child in type.__subclasses__(kind):
            yield from (child, *below(child))

    return sorted({kind for kind in below(Exception) if _PROVES_NOTHING.fullmatch(kind.__name__)}, key=repr)


class _Held(NamedTuple):
    send: Callable[[], Any]
    context: contextvars.Context
    loop: asyncio.AbstractEventLoop | None
    due: float
    then: Callable[[], None]


class LateSend:
    """An effect that is held back, and run `delay` seconds later by the guards' clock, or else after the run."""

    def __init__(self, clock: Clock, delay: float) -> None:
        self._clock, self._delay = clock, delay
        self._held: list[_Held] = []
        self._lock = threading.RLock()

    @property
    def is_under_way(self) -> bool:
        return bool(self._held)

    def _now(self) -> float:
        return time.time() + self._clock.ahead

    def hold(self, send: Callable[[], Any], then: Callable[[], None]) -> None:
        loop = asyncio.get_running_loop() if loop_is_running() else None
        self._held.append(_Held(send, contextvars.copy_context(), loop, self._now() + self._delay, then))

    def ahead_of(self, op: O) -> O:
        """Only the user's code can tell whether it has landed, so it need not until some is about to run."""
        now = self._now()
        if not any(held.due <= now for held in self._held):
            return op

        def function() -> Any:
            self.land(now)
            return op.function()

        async def async_function() -> Any:
            await asyncio.to_thread(self.land, now)
            return await op.function()

        return op._replace(function=async_function if op.is_async else function)

    def land(self, by: float = float("inf")) -> None:
        with self._lock:
            for held in [held for held in self._held if held.due <= by]:
                self._held.remove(held)
                with contextlib.suppress(Exception):  # nobody is left to hear how it ends
                    held.context.run(_send, held)
                held.then()


def _send(held: _Held) -> None:
    if inspect.isawaitable(pending := held.send()):
        if held.loop and held.loop.is_running() and not loop_is_running():  # its client may be bound to that loop
            asyncio.run_coroutine_threadsafe(_awaiting(pending), held.loop).result()
        else:
            thread = threading.Thread(target=contextvars.copy_context().run, args=(asyncio.run, _awaiting(pending)))
            thread.start()
            thread.join()


async def _awaiting(pending: Awaitable[Any]) -> None:
    await pending
