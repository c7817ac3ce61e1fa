"""The ledger's server in a chaos run, and the faults that suit it. Each method named in `weights` is one."""

import time

import psycopg
import pymongo
from support import servers
from support.processes import eventually
from support.proxy import Proxy, line_of

from .jobs import LEASE

_OF_THE_NETWORK = {"lost reply": 25, "silence": 12, "reset": 12, "delay": 10, "outage": 3}


class Store:
    """`wait` passes time while frozen workers are thawed. The workers are given `url`, and the audit `own_url`."""

    def __init__(self, rng, wait):
        self._rng, self._wait, self.crashes = rng, wait, []

    def heal(self):
        pass

    def _restart(self, server):
        self._wait(0.1 * LEASE + 0.02)  # or the time that a restart takes would make long freezes of the short ones
        server.crash()
        server.start()

    def _freeze(self, server):
        server.freeze()
        self._wait(self._rng.choice([0.2, 1.5]) * LEASE)
        server.thaw()


class BehindAProxy(Store):
    def _put_behind(self, stack, server):
        self._server, self._proxy = server, stack.enter_context(Proxy(server.url))
        self.url, self.own_url = self._proxy.url, server.url

    def heal(self):
        self._proxy.heal()

    def lost_reply(self):
        dropped = self._proxy.count("dropped")
        marker = self._rng.choice([line_of("intent"), line_of("succeeded"), rb"\"event\":"])
        self._proxy.lose_reply(marker, self._rng.choice(["cut", "cut", "silence"]))
        for _ in range(20):
            self._wait(0.05)
            if self._proxy.count("dropped") > dropped:
                return True
        return False

    def silence(self):
        self._proxy.silence()

    def reset(self):
        self._proxy.heal(deliver=self._rng.random() < 0.5)  # what silent connections were holding may yet arrive
        self._proxy.cut()

    def delay(self):
        self._proxy.set_delay(self._rng.uniform(0.003, 0.04))
        self._wait(0.3)
        self._proxy.set_delay(0)

    def outage(self):
        self._proxy.silence(new_too=True)
        self._wait(self._rng.uniform(1.1, 1.6) * LEASE)
        self._proxy.heal(deliver=self._rng.random() < 0.5)


class Postgres(BehindAProxy):
    """It is the checkpoints' server too."""

    weights = _OF_THE_NETWORK | {"lock": 3, "server crash": 3}

    def start(self, stack, checkpoints):
        self._put_behind(stack, checkpoints)

    def lock(self):
        with psycopg.connect(self._server.url) as connection:
            connection.execute("SET lock_timeout = '200ms'")  # a frozen worker may be in a transaction
            try:
                connection.execute("LOCK TABLE guardednodes_entries_v2 IN EXCLUSIVE MODE")
            except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
                return False
            self._wait(1.2 * LEASE)

    def server_crash(self):
        self.crashes.append(time.monotonic() + 0.1 * LEASE)  # only here can one lose an unsynced write
        self._restart(self._server)


class Redis(BehindAProxy):
    weights = _OF_THE_NETWORK | {"server crash": 4, "server freeze": 4}

    def start(self, stack, checkpoints):
        self._put_behind(stack, stack.enter_context(servers.redis()))

    def server_crash(self):
        self._restart(self._server)

    def server_freeze(self):
        self._freeze(self._server)


class MongoDB(Store):
    """Three members. Each ends a dead worker's transaction after 5 s, or its job would sit out most of the run."""

    weights = {"server crash": 3, "server freeze": 4, "election": 4}  # noqa: RUF012

    def start(self, stack, checkpoints):
        self._members = stack.enter_context(servers.mongodb(3, "--setParameter", "transactionLifetimeLimitSeconds=5"))
        self.url = self.own_url = self._members[0].url

    def _primary(self):
        return eventually(lambda: self._wait(0.05) or next(filter(servers.MongoServer.is_primary, self._members), None))

    def server_crash(self):
        self._restart(self._primary())

    def server_freeze(self):
        self._freeze(self._primary())

    def election(self):
        old = self._primary()
        try:
            old.command("replSetStepDown", 3, force=True, secondaryCatchUpPeriodSecs=0)
        except pymongo.errors.PyMongoError:
            return False
        return self._primary() is not old


STORES = {"postgres": Postgres, "redis": Redis, "mongodb": MongoDB}
