"""All that `examples/celery_worker.py` runs on: Redis, real workers, and an API that keeps its own books."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sysconfig
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import redis
from celery import Celery
from langgraph.checkpoint.postgres import PostgresSaver
from support import ROOT, servers
from support.processes import eventually

PATIENCE = 200  # seconds, for a machine that is very busy


def order(id):
    return {"order_id": id, "cents": 4900, "address": f"{id}@example.com"}


class Api(ThreadingHTTPServer):
    """It deduplicates nothing, so only the guard stands between a second delivery and a second charge."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.books = {"charges": [], "emails": []}
        self.faults = {}  # by (book, order id): `fault(record, pid)` may call `record()`, and gives a status or None
        self.look_ups_fail = False
        self.lock = threading.Lock()

    def orders_in(self, book):
        return sorted(row["order_id"] for row in self.books[book])


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        api, book = self.server, self.path.strip("/")
        row = json.loads(self.rfile.read(int(self.headers["Content-Length"])))

        def record():
            with api.lock:
                row["id"] = f"{book}-{len(api.books[book]) + 1}"
                api.books[book].append(row)
            return 201

        fault = api.faults.pop((book, row["order_id"]), None)
        if status := fault(record, int(self.headers.get("X-Pid", 0))) if fault else record():
            self.reply(status, row)

    def do_GET(self):
        api, wanted = self.server, dict(parse_qsl(urlsplit(self.path).query))
        if api.look_ups_fail:
            return self.reply(503, {})
        self.reply(200, [row for row in api.books["charges"] if row["reference"] == wanted["reference"]])

    def reply(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


def times_out(*, lands):
    """A gateway's timeout, which says nothing about whether the request got through."""

    def fault(record, pid):
        if lands:
            record()
        return 504

    return fault


class Shop:
    def __init__(self, folder, database_url, redis_url, api):
        self.folder, self.database_url, self.api = folder, database_url, api
        self.redis = redis.Redis.from_url(redis_url, decode_responses=True)
        self.queue = Celery(broker=redis_url, set_as_current=False)
        self.processes, self.jobs, self.kills = [], [], []
        self.env = {
            **os.environ,
            "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
            "DATABASE_URL": database_url,
            "REDIS_URL": redis_url,
            "CELERY_BROKER_URL": redis_url,  # Celery puts this before its own settings, and the shell may have one
            "SHOP_API_URL": f"http://127.0.0.1:{api.server_port}",
            "IN_FLIGHT_SECONDS": "0.5",  # true of this API, where nothing lands after its caller has gone
            "no_proxy": "127.0.0.1",
        }
        self.env.pop("CELERY_RESULT_BACKEND", None)
        shutil.copy(ROOT / "examples/celery_worker.py", folder)
        shutil.copy(Path(__file__).with_name("watched_worker.py"), folder)

    def sh(self, command, status=0):
        done = subprocess.run(["sh", "-ec", command], cwd=self.folder, env=self.env, capture_output=True, text=True)
        assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout

    def start(self, command):
        """In a process group of its own, which stands for a machine."""
        with (self.folder / "log").open("a") as log:
            options = {"cwd": self.folder, "env": self.env, "stdout": log, "stderr": log, "start_new_session": True}
            self.processes.append(subprocess.Popen(["sh", "-c", f"exec {command}"], **options))

    def start_workers(self, count):
        """Each runs one job at a time, so a kill hits only the job that it is aimed at."""
        if not self.processes:
            with PostgresSaver.from_conn_string(self.database_url) as saver:
                saver.setup()
        for _ in range(count):
            name = f"worker{len(self.processes)}@shop"
            self.start(f"celery -A watched_worker worker -n {name} -c 1 --without-mingle --without-gossip")

    def submit(self, id):
        self.jobs.append(self.queue.send_task("shop.fulfil", [order(id)]).id)

    def ends(self):
        """How each delivery ended: (job, Celery's state, the error's class)."""
        return [tuple(line.split()) for line in self.redis.lrange("ends", 0, -1)]

    def wait_for(self, condition):
        try:
            return eventually(condition, PATIENCE)
        except AssertionError:
            tail = (self.folder / "log").read_text()[-5000:]
            raise AssertionError(f"The wait never ended. The log ends:\n{tail}") from None

    def wait_for_the_jobs(self):
        self.wait_for(lambda: {job for job, state, _ in self.ends() if state != "RETRY"} == set(self.jobs))

    def kills_the_process(self, *, lands):
        """The process that is sending dies, and its worker lives."""

        def fault(record, pid):
            if lands:
                record()
            os.kill(pid, signal.SIGKILL)
            self.kills.append(pid)

        return fault

    def kills_the_worker(self, id, *, lands):
        """The whole worker dies and is replaced. Its job is then made older than the visibility timeout."""

        def fault(record, pid):
            if lands:
                record()
            (worker,) = [process for process in self.processes if process.pid == os.getpgid(pid)]
            os.killpg(worker.pid, signal.SIGKILL)
            worker.wait()
            self.kills.append(pid)
            self.start_workers(1)
            (tag,) = [tag for tag, message in self.redis.hgetall("unacked").items() if f"'{id}'" in message]
            self.redis.zadd("unacked_index", {tag: 1})

        return fault

    def finished(self):
        """The orders whose threads have run to their end, with their receipts, by the checkpointer's account."""
        latest = {}
        with PostgresSaver.from_conn_string(self.database_url) as saver:
            for saved in saver.list(None):  # newest first
                latest.setdefault(saved.config["configurable"]["thread_id"], saved.checkpoint["channel_values"])
        return {state["order_id"]: state["receipt"] for state in latest.values() if state.get("emailed")}

    def close(self):
        for process in self.processes:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        self.queue.close()
        self.redis.close()


@contextlib.contextmanager
def open_shop(folder, database_url):
    with servers.redis(settings={}) as broker, Api() as api:
        redis_url = broker.url
        threading.Thread(target=api.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with contextlib.closing(Shop(folder, database_url, redis_url, api)) as shop:
                yield shop
        finally:
            api.shutdown()
