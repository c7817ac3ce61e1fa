"""A throwaway MongoDB, Redis or Valkey, on loopback."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pymongo
from redis import Redis, RedisError

from . import missing
from .processes import eventually, free_port, is_listening

PASSWORD = "s3cret-horse"
DURABLE = {"appendonly": "yes", "appendfsync": "always"}


class Server:
    """One process, which can be killed, frozen, and started again on the same folder and port."""

    def __init__(self, stack, program):
        if not (path := shutil.which(program)):
            missing(f"{program} is not installed.")
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="guardednodes-server-")))
        self.port, self._program, self._process = free_port(), path, None
        stack.callback(self.crash)

    def start(self):
        with (self.folder / "log").open("a") as log:
            command = [self._program, *self.arguments()]
            self._process = subprocess.Popen(command, cwd=self.folder, stdout=log, process_group=0)
        eventually(lambda: self._process.poll() is not None or self.answers())
        assert self._process.poll() is None, (self.folder / "log").read_text()[-3000:]

    def crash(self):
        if self._process and self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)  # with the child that Redis forks to write its files
            self._process.wait()

    def freeze(self):
        os.kill(self._process.pid, signal.SIGSTOP)

    def thaw(self):
        os.kill(self._process.pid, signal.SIGCONT)


class RedisServer(Server):
    def __init__(self, stack, program, settings):
        super().__init__(stack, program)
        self.settings, self.url = settings, f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"

    def arguments(self):
        own = {"bind": "127.0.0.1", "port": self.port, "save": "''", "requirepass": PASSWORD}
        (self.folder / "conf").write_text("".join(f"{name} {it}\n" for name, it in (own | self.settings).items()))
        return ["conf"]

    def command(self, *words):
        with Redis.from_url(self.url, retry=None) as client:
            return client.execute_command(*words)

    def empty(self):
        self.command("FLUSHALL")

    def answers(self):
        with contextlib.suppress(RedisError):
            return self.command("PING")


class MongoServer(Server):
    def __init__(self, stack, options):
        super().__init__(stack, "mongod")
        self.options, self.address = options, f"127.0.0.1:{self.port}"
        self.url = f"mongodb://{self.address}/shop"

    def arguments(self):
        own = ["--bind_ip", "127.0.0.1", "--port", str(self.port), "--dbpath", ".", "--nounixsocket", "--quiet"]
        quiet = ["--wiredTigerCacheSizeGB", "0.25", "--setParameter", "diagnosticDataCollectionEnabled=false"]
        return [*own, *quiet, *self.options]

    def command(self, *words, **options):
        with pymongo.MongoClient(self.address, directConnection=True, timeoutMS=20_000) as client:
            return client.admin.command(*words, **options)

    def answers(self):
        return is_listening(self.port)

    def empty(self):
        with pymongo.MongoClient(self.url) as client:
            client.drop_database("shop")

    def is_primary(self):
        with contextlib.suppress(pymongo.errors.PyMongoError):
            return self.answers() and self.command("hello")["isWritablePrimary"]


@contextlib.contextmanager
def redis(program="redis-server", settings=DURABLE):
    with contextlib.ExitStack() as stack:
        (server := RedisServer(stack, program, settings)).start()
        yield server


def initiate(servers):
    members = [{"_id": number, "host": it.address} for number, it in enumerate(servers)]
    quick = {"electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 500}
    servers[0].command("replSetInitiate", {"_id": "rs", "members": members, "settings": quick})
    eventually(lambda: any(it.is_primary() for it in servers))


@contextlib.contextmanager
def mongodb(members=1, *options, is_a_set=True):
    """Gives the members, each with the whole set's `url`."""
    with contextlib.ExitStack() as stack:
        options = [*options, *["--replSet", "rs", "--oplogSize", "200"] * is_a_set]
        servers = [MongoServer(stack, options) for _ in range(members)]
        for server in servers:
            server.start()
            server.url = f"mongodb://{','.join(it.address for it in servers)}/shop"
        if is_a_set:
            initiate(servers)
        yield servers
