"""A TCP proxy on loopback, before a database, that fails in the ways that networks do.

It runs in a process of its own, so that it neither shares the GIL with a worker nor is copied by a fork.
"""

import asyncio
import contextlib
import selectors
from urllib.parse import urlsplit

from psycopg.conninfo import conninfo_to_dict, make_conninfo

from .processes import FORK, start

_READY_AND_IDLE = b"Z\0\0\0\5I"  # how the server ends its reply once no transaction is open


def line_of(event):
    """As it is sent, in a history inside a write's JSON."""
    return rf"\"event\":\"{event}\"".encode()


class _Link:
    """One client's connection. A silent one goes on acknowledging bytes, and holds them."""

    def __init__(self, relay, client, server):
        self.relay, self.client, self.server = relay, client, server
        self.is_silent = self.is_stillborn = relay.is_down
        self.held, self.trap = [], None

    async def pump(self, reader, writer):
        loop, queue = asyncio.get_running_loop(), asyncio.Queue()

        async def deliver():
            while True:
                due, data = await queue.get()
                if due > loop.time():
                    await asyncio.sleep(due - loop.time())
                if not self.pass_on(writer, data):
                    return

        delivery = asyncio.create_task(deliver())
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 20):
                queue.put_nowait((loop.time() + self.relay.delay / 2, data))
        queue.put_nowait((0, b""))
        await delivery

    def pass_on(self, writer, data):
        if writer is self.server:
            self.relay.sends += 1
            if self.relay.trap and self.relay.trap[0] in data and not self.is_silent:
                (_, self.trap), self.relay.trap = self.relay.trap, None
                if self.trap == "hold":
                    self.trap = self.relay.silence(new_too=True)
        elif self.trap and data.endswith(self.relay.last_bytes):
            trap, self.trap, self.relay.dropped = self.trap, None, self.relay.dropped + 1
            self.cut() if trap == "cut" else self.relay.silence(new_too=trap == "outage")
            return True
        if self.is_silent:
            self.held.append((writer, data))
        elif not writer.is_closing():
            writer.write(data) if data else writer.close()
        return bool(data)

    def cut(self):
        self.client.transport.abort()
        self.server.transport.abort()


class _Relay:
    def __init__(self, address, last_bytes):
        self.address, self.last_bytes, self.links = address, last_bytes, []
        self.is_down, self.delay, self.trap, self.dropped, self.sends = False, 0.0, None, 0, 0

    async def serve(self, pipe):
        def obey():
            name, args, kwargs = pipe.recv()
            pipe.send(getattr(self, name)(*args, **kwargs))

        server = await asyncio.start_server(self.accept, "127.0.0.1", 0)
        asyncio.get_running_loop().add_reader(pipe, obey)
        pipe.send(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    async def accept(self, from_client, client):
        try:
            from_server, server = await asyncio.open_connection(*self.address)
        except OSError:
            return client.close()
        self.links = [link for link in self.links if link.held or not link.server.is_closing()]
        self.links.append(link := _Link(self, client, server))
        await asyncio.gather(link.pump(from_client, server), link.pump(from_server, client))

    def silence(self, *, new_too=False):
        """The open connections go silent. With `new_too`, so does each one that is made before `heal`."""
        self.is_down |= new_too
        for link in self.links:
            link.is_silent = True

    def heal(self, *, deliver=False):
        """Silent connections are reset, or with `deliver`, those that once worked go on from where they were."""
        self.is_down = False
        for link in [link for link in self.links if link.is_silent]:
            held, link.held, link.is_silent = link.held, [], False
            if not deliver or link.is_stillborn:
                link.cut()
                continue
            for writer, data in held:
                link.pass_on(writer, data)

    def cut(self):
        for link in self.links:
            link.cut()

    def set_delay(self, seconds):
        """For a round trip."""
        self.delay = seconds

    def lose_reply(self, marker, how="cut"):
        """The next transaction that sends these bytes commits, and its reply is lost.

        `how` is "cut", "silence" or "outage". With "hold", an outage begins before the bytes reach the server.
        """
        self.trap = marker, how

    def count(self, what):
        """How many replies were "dropped", or how many "sends" clients have made."""
        return getattr(self, what)


def _exact_loop():
    """epoll would round each delay up to a millisecond."""
    return asyncio.SelectorEventLoop(selectors.SelectSelector())


class Proxy:
    """Has the methods of `_Relay`. `url` leads through it."""

    def __init__(self, url):
        parts = urlsplit(url) if url.startswith(("redis:", "mongodb:")) else None
        target = {"host": parts.hostname, "port": parts.port} if parts else conninfo_to_dict(url)
        self._pipe, theirs = FORK.Pipe()
        relay = _Relay(
            (target.get("host", "127.0.0.1"), int(target.get("port", 5432))), b"" if parts else _READY_AND_IDLE
        )
        self._process = start(lambda: _exact_loop().run_until_complete(relay.serve(theirs)))
        theirs.close()  # so that a relay which has died is an error here, and no hang
        port = self._pipe.recv()
        if parts:  # or MongoDB's driver would go round it, to the address that the server gives
            self.url = url.replace(f":{parts.port}/", f":{port}/") + "?directConnection=true" * (
                parts.scheme != "redis"
            )
        else:
            self.url = make_conninfo(url, host="127.0.0.1", port=port, sslmode="disable")

    def __getattr__(self, name):
        def command(*args, **kwargs):
            self._pipe.send((name, args, kwargs))
            return self._pipe.recv()

        return command

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()
