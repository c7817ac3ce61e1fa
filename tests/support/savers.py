"""LangGraph's own checkpointers, for tests that start a new event loop for each run."""

import asyncio


class OnThreads:
    """Gives a sync checkpointer the async methods, which its own async twin binds to one loop."""

    async def aget_tuple(self, config):
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(self, config, **options):
        for saved in await asyncio.to_thread(list, self.list(config, **options)):
            yield saved

    async def aput(self, *args):
        return await asyncio.to_thread(self.put, *args)

    async def aput_writes(self, *args, **options):
        return await asyncio.to_thread(self.put_writes, *args, **options)
