"""Writing a test once for sync and async."""

import asyncio
import functools
import inspect

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver


class Mode:
    def __init__(self, name):
        self.is_async = name == "async"

    def fn(self, function):
        """The function, or an async one that does the same."""
        if not self.is_async:
            return function

        @functools.wraps(function)
        async def twin(*args, **kwargs):
            return await asyncio.to_thread(function, *args, **kwargs)

        return twin

    def call(self, node, *args, **kwargs):
        result = node(*args, **kwargs)
        return asyncio.run(result) if inspect.isawaitable(result) else result

    def invoke(self, runnable, *args, **kwargs):
        if self.is_async:
            return asyncio.run(runnable.ainvoke(*args, **kwargs))
        return runnable.invoke(*args, **kwargs)

    def on_disk(self, path, build, input, config, **kwargs):
        """One run of `build(checkpointer)` on a SQLite checkpointer."""

        async def run_async():
            async with AsyncSqliteSaver.from_conn_string(str(path)) as saver:
                return await build(saver).ainvoke(input, config, **kwargs)

        if self.is_async:
            return asyncio.run(run_async())
        with SqliteSaver.from_conn_string(str(path)) as saver:
            return build(saver).invoke(input, config, **kwargs)


def history(path, build, config):
    with SqliteSaver.from_conn_string(str(path)) as saver:
        return list(build(saver).get_state_history(config))


def thread(id="t"):
    return {"configurable": {"thread_id": id}}


def attempt(function, *args, **kwargs):
    """The result, or the exception."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        return error
