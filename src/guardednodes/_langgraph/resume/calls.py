"""`recover` is written once, as blocking code. It reaches the user's graph and callbacks through one of these."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, TypeVar

from ..._drivers.run import drive
from ..._drivers.run_async import drive_async
from ..._ledger.backend import Backend
from ..._protocol.ops import Steps

T = TypeVar("T")


class Calls:
    def method(self, owner: object, name: str, *args: Any, **kwargs: Any) -> Any:
        """`name` is that of the sync form."""
        return self.function(getattr(owner, name), *args, **kwargs)

    def items(self, owner: object, name: str, *args: Any) -> list[Any]:
        """The same, for a method that gives an iterator."""
        return list(getattr(owner, name)(*args))

    def function(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    def drive(self, steps: Steps[Any], backend: Backend) -> Any:
        return drive(steps, backend)

    def stream(self, graph: Any, watch: Callable[[Any], None], *args: Any, **kwargs: Any) -> None:
        """Run the graph. If `watch` raises at an event, the run ends there."""
        with contextlib.closing(graph.stream(*args, **kwargs)) as events:
            for event in events:
                watch(event)


class Abandoned(BaseException):
    """`arecover` was cancelled. No handler for a thread's own failure may take this for one."""


class CallsOnLoop(Calls):
    """Made from other threads, and carried out on the loop, which the user's clients may be bound to."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._under_way: set[Future[Any]] = set()
        self._is_cancelled = False

    def method(self, owner: object, name: str, *args: Any, **kwargs: Any) -> Any:
        return super().method(owner, f"a{name}", *args, **kwargs)

    def items(self, owner: object, name: str, *args: Any) -> list[Any]:
        async def collect() -> list[Any]:
            return [item async for item in getattr(owner, f"a{name}")(*args)]

        found: list[Any] = self.function(collect)
        return found

    def drive(self, steps: Steps[Any], backend: Backend) -> Any:
        return self.function(drive_async, steps, backend)

    def stream(self, graph: Any, watch: Callable[[Any], None], *args: Any, **kwargs: Any) -> None:
        async def run() -> None:
            async with contextlib.aclosing(graph.astream(*args, **kwargs)) as events:
                async for event in events:
                    watch(event)

        self.function(run)

    def function(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        async def call() -> Any:
            result = function(*args, **kwargs)
            return await result if inspect.isawaitable(result) else result

        with self._lock:
            if self._is_cancelled:
                raise Abandoned
            self._under_way.add(future := asyncio.run_coroutine_threadsafe(call(), self._loop))
        try:
            return future.result()
        except CancelledError:
            raise Abandoned from None
        finally:
            with self._lock:
                self._under_way.discard(future)

    def cancel(self) -> None:
        with self._lock:
            self._is_cancelled = True
            for future in self._under_way:
                future.cancel()


async def from_loop(work: Callable[[Calls], T]) -> T:
    calls = CallsOnLoop()
    thread = ThreadPoolExecutor(1, "guardednodes-recover")  # the loop's own pool must stay free for sync nodes
    try:
        return await asyncio.wrap_future(thread.submit(contextvars.copy_context().run, work, calls))
    finally:
        calls.cancel()
        thread.shutdown(wait=False)
