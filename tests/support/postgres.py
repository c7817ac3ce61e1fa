"""A throwaway Postgres, and a PgBouncer before it, on loopback."""

import contextlib
import glob
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict

from .processes import eventually, free_port

PASSWORD = "s3cret-horse"
AS_USER = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}  # both refuse to run as root


def find(program):
    folders = [*sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True), "/usr/sbin"]
    return shutil.which(program, path=os.pathsep.join([os.environ.get("PATH", ""), *folders]))


@contextlib.contextmanager
def _folder():
    with tempfile.TemporaryDirectory(prefix="guardednodes-pg-") as folder:
        if AS_USER:
            shutil.chown(folder, AS_USER["user"])
        yield Path(folder)


def answers(url):
    try:
        psycopg.connect(url, connect_timeout=2).close()
    except psycopg.OperationalError:
        return False
    return True


class Server:
    def __init__(self, folder, primary=None):
        """With a `primary`, it is a streaming standby of that."""
        self._folder, self.port = folder, free_port()
        self.url = f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        if primary:
            self._run("pg_basebackup", "-D", "data", "-d", primary.url, "-R", "-N", "-c", "fast")
            return
        (folder / "password").write_text(PASSWORD)
        self._run(
            "initdb", "-D", "data", "-U", "tester", "-A", "md5", "--pwfile=password", "-E", "UTF8", "--no-locale", "-N"
        )

    def _run(self, program, *args, check=True):
        subprocess.run([find(program), *args], cwd=self._folder, check=check, stdout=subprocess.DEVNULL, **AS_USER)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k ''"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-w", "-o", options)

    def promote(self):
        self._run("pg_ctl", "promote", "-D", "data", "-w", "-s")

    def set(self, **settings):
        """For every session, the open ones too."""
        with psycopg.connect(self.url, autocommit=True) as admin:
            for name, value in settings.items():
                admin.execute(f"ALTER SYSTEM SET {name} = '{value}'")
            admin.execute("SELECT pg_reload_conf()")
        time.sleep(0.5)

    def crash(self):
        """With no shutdown checkpoint, so whatever was not synced is lost."""
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate", "-w", "-s", check=False)


@contextlib.contextmanager
def server(primary=None):
    with _folder() as folder:
        running = Server(folder, primary)
        running.start()
        try:
            yield running
        finally:
            running.crash()


@contextlib.contextmanager
def pgbouncer(url):
    """In transaction mode, with fewer server connections than a ledger has."""
    target, port = conninfo_to_dict(url), free_port()
    with _folder() as folder:
        upstream = " ".join(
            f"{k}={v}" for k, v in target.items() if k in ("host", "port", "dbname", "user", "password")
        )
        (folder / "bouncer.ini").write_text(
            f"[databases]\npooled = {upstream}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n"
            "unix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n"
            "server_round_robin = 1\nmax_client_conn = 300\n"
        )
        process = subprocess.Popen([find("pgbouncer"), "-q", "bouncer.ini"], cwd=folder, **AS_USER)
        try:
            pooled = f"postgresql://anyone@127.0.0.1:{port}/pooled"
            eventually(lambda: answers(pooled))
            yield pooled
        finally:
            process.kill()
            process.wait()
